package api

import (
	"encoding/base64"
	"net/http"
	"regexp"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// This file answers the tools that ask what a broker can do, or that prepare a RabbitMQ for what CairnMQ always does.

// featureFlags are RabbitMQ's names for features that are always on here.
var featureFlags = []string{
	"quorum_queue", "stream_queue", "user_limits", "virtual_host_metadata",
	"detailed_queues_endpoint", "drop_unroutable_metric", "empty_basic_get_metric", "implicit_default_bindings", "mqtt_v5",
}

// foreignFeatureFlags are the rest of RabbitMQ 4.2's. Most are about its insides.
var foreignFeatureFlags = []string{
	"classic_mirrored_queue_version", "classic_queue_type_delivery_support", "delete_ra_cluster_mqtt_node", "direct_exchange_routing_v2",
	"feature_flags_v2", "khepri_db", "listener_records_in_ets", "maintenance_mode_status", "message_containers",
	"message_containers_deaths_v2", "quorum_queue_non_voters", "rabbit_exchange_type_local_random", "rabbit_mqtt_qos0_queue",
	"rabbitmq_4.0.0", "rabbitmq_4.1.0", "rabbitmq_4.2.0", "restart_streams", "stream_filtering", "stream_sac_coordinator_unblock_group",
	"stream_single_active_consumer", "stream_update_config_command", "tracking_records_in_ets",
}

// provenance is what typed clients require of a feature, beside its name and state.
type provenance struct {
	Description string `json:"desc"`
	DocURL      string `json:"doc_url"`
	ProvidedBy  string `json:"provided_by"`
}

type featureFlag struct {
	Name      string `json:"name"`
	State     string `json:"state"`
	Stability string `json:"stability"`
	provenance
}

func listFeatureFlags(*call) ([]featureFlag, error) {
	return convert(featureFlags, func(name string) featureFlag {
		return featureFlag{name, "enabled", "required", provenance{Description: "Always on", ProvidedBy: "cairnmq"}}
	}), nil
}

func enableFeatureFlag(c *call) (done, error) {
	switch name := c.path("name"); {
	case slices.Contains(foreignFeatureFlags, name):
		c.warn("ignored the feature flag '" + name + "', which has no effect")
	case !slices.Contains(featureFlags, name):
		return done{}, invalid("unsupported") // RabbitMQ's word
	}
	return done{}, nil
}

type deprecatedFeature struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Phase string `json:"deprecation_phase"`
	provenance
}

func stillPermitted(name, description string) deprecatedFeature {
	return deprecatedFeature{name, "permitted", "permitted_by_default", provenance{Description: description, ProvidedBy: "cairnmq"}}
}

var transientQueues = stillPermitted("transient_nonexcl_queues", "Queues that are neither durable nor exclusive")

// listDeprecatedFeatures has those that RabbitMQ is retiring and CairnMQ supports.
func listDeprecatedFeatures(*call) ([]deprecatedFeature, error) {
	return []deprecatedFeature{
		stillPermitted("global_qos", "A prefetch count that a channel's consumers share"),
		stillPermitted("management_metrics_collection", "Counts and rates in this API"),
		transientQueues,
	}, nil
}

// listUsedDeprecatedFeatures looks only for the one deprecated feature whose use RabbitMQ detects too.
func listUsedDeprecatedFeatures(c *call) ([]deprecatedFeature, error) {
	if slices.ContainsFunc(gather(c.vhosts(member), c.broker.Queues), func(q broker.QueueInfo) bool { return !q.Durable && !q.Exclusive }) {
		return []deprecatedFeature{transientQueues}, nil
	}
	return []deprecatedFeature{}, nil
}

func getVersion(*call) (string, error) { return rabbitMQVersion, nil }

// listExtensions has none, since the web UI takes no plugins.
func listExtensions(*call) ([]object, error) { return []object{}, nil }

type authSettings struct {
	OAuth bool `json:"oauth_enabled"`
}

func getAuthSettings(c *call) (authSettings, error) { return authSettings{c.options.TakesTokens}, nil }

type passwordHash struct {
	Hash string `json:"ok"`
}

// hashPassword uses RabbitMQ's algorithm, which its callers name beside the hash.
func hashPassword(c *call) (passwordHash, error) {
	return passwordHash{base64.StdEncoding.EncodeToString([]byte(access.NewRabbitMQPassword(c.path("password")).Hash))}, nil
}

// startVHost has nothing to do: a vhost runs for as long as it exists.
func startVHost(c *call) (done, error) {
	if len(nodes(c)) == 0 {
		return done{}, invalid("Unknown node: %s", c.path("name"))
	}
	return done{}, nil
}

func rebalanceQueues(c *call) (done, error) {
	c.warn("there is nothing to rebalance: one node leads every queue")
	return done{}, nil
}

// absentRoutes are RabbitMQ's and its plugins', with why they are not here.
var absentRoutes = []struct {
	path   *regexp.Regexp
	reason string
}{
	{regexp.MustCompile(`^/api/federation-links\b`), "CairnMQ has no federation, but it has shovels"},
	{regexp.MustCompile(`^/api/(traces|trace-files)\b`), "CairnMQ has no tracing, but an exchange can be watched with tail"},
	{regexp.MustCompile(`^/api/queues/quorum/.+/(replicas/\w+|status|grow|shrink)$`), "CairnMQ replicates every queue to every node: see /api/nodes"},
	{regexp.MustCompile(`^/api/queues/[^/]+/[^/]+/actions$`), "CairnMQ has no mirrored queues"},
	{regexp.MustCompile(`^/api/connections/[^/]+/sessions$`), "CairnMQ has no AMQP 1.0"},
	{regexp.MustCompile(`^/api/stream/`), "CairnMQ serves streams over AMQP 0-9-1 only"},
	{regexp.MustCompile(`^/api/(nodes/[^/]+/memory/ets|config/effective)\b`), "CairnMQ does not run on Erlang"},
	{regexp.MustCompile(`^/api/auth/attempts\b`), "CairnMQ logs failed logins, and does not count them here"},
	{regexp.MustCompile(`^/api/reset\b`), "CairnMQ's counters start again only with the process"},
}

// serveUnknown answers a path that no route has.
func (a *API) serveUnknown(w http.ResponseWriter, r *http.Request) {
	why := errNotFound
	for _, absent := range absentRoutes {
		if absent.path.MatchString(r.URL.EscapedPath()) {
			why.Reason = absent.reason
		}
	}
	a.newCall(w, r).fail(why)
}
