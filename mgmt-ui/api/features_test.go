package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
)

func TestToolsFindTheRoutesThatTheyProbe(t *testing.T) {
	r := newRig(t)
	r.send(request("GET version", "")).is(200).exactly(`"4.2.0"`)
	r.do(204, "PUT feature-flags/quorum_queue/enable").warns()
	r.do(204, "PUT feature-flags/khepri_db/enable").warns("ignored the feature flag 'khepri_db', which has no effect")
	r.do(400, "PUT feature-flags/other/enable").says("unsupported")
	r.do(400, "POST vhosts/%2F/start/other").says("Unknown node")
	r.get("healthchecks/node").exactly(`{"status":"ok"}`)
	r.do(404, "GET healthchecks/node/other")
	r.get("health/checks/quorum-queues-without-elected-leaders/all-vhosts/")
	r.do(404, "GET federation-links").says("no federation")
	r.do(404, "GET queues/quorum/%2F/q/status").says("every node")

	r.do(201, "PUT queues/%2F/lasting", `{"durable":true}`)
	r.get("deprecated-features/used").exactly(`[]`)
	r.do(201, "PUT queues/%2F/brief", "undefined")
	r.get("deprecated-features/used").has(`[{"name":"transient_nonexcl_queues","deprecation_phase":"permitted_by_default"}]`)

	hash := r.get("auth/hash_password/guest").text("ok")
	r.do(201, "PUT users/u", fmt.Sprintf(`{"tags":"management","password_hash":%q,"hashing_algorithm":%q}`, hash, access.SHA256))
	r.as("u", "GET whoami").is(200)
}

func TestANodesMemoryAddsUp(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.publish("q", strings.Repeat("x", 50_000), "{}")
	r.get("nodes").has(`[{"partitions":[]}]`)
	r.do(404, "GET nodes/other/memory")
	for _, path := range []string{"nodes/cairnmq@test/memory", "nodes/cairnmq@test?memory=true"} {
		var got nodeMemory
		must(t, json.Unmarshal(r.get(path).Body.Bytes(), &got))
		if use := got.Memory; use.Messages < 50_000 || use.Other <= 0 || use.Messages+use.Other != use.Total.Resident {
			t.Errorf("%s: %+v", path, use)
		}
	}
}

func TestAListIsNarrowedByAHeaderOrByAVHostNamedDetailed(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/a")
	r.do(201, "PUT vhosts/v")
	narrowed := func(line, body string) reply {
		asked := requestAs(access.Guest, line, body)
		asked.Header.Set("X-Vhost", "v")
		return r.send(asked)
	}
	narrowed("POST definitions", `{"queues":[{"name":"b"}]}`).is(204)
	narrowed("GET queues", "").has(`[{"name":"b","vhost":"v"}]`)
	r.get("queues/detailed").has(`[{"name":"a"},{"name":"b"}]`)

	r.do(201, "PUT vhosts/detailed")
	r.get("queues/detailed").exactly(`[]`)
	r.addUser("stranger", access.Management)
	r.as("stranger", "GET queues/detailed").is(401)
}

func TestOperatorPoliciesAndLimitsAreParametersToo(t *testing.T) {
	r := newRig(t)
	const policy, limits = "parameters/operator_policy/%2F/p", "parameters/vhost-limits/%2F/limits"
	r.do(400, "PUT "+policy, `{"value":{"definition":{"max-length":9}}}`).says("'pattern' is missing")
	r.do(201, "PUT "+policy, `{"value":{"pattern":"q","definition":{"max-length":9}}}`)
	r.get("operator-policies/%2F/p").has(`{"definition":{"max-length":9}}`)
	r.do(201, "PUT "+limits, `{"value":{"max-queues":5,"max-connections":6}}`)
	r.do(204, "PUT "+limits, `{"value":{"max-queues":7}}`)
	r.get(limits).exactly(`{"vhost":"/","component":"vhost-limits","name":"limits","value":{"max-queues":7}}`)
	for _, path := range []string{policy, limits} {
		r.do(204, "DELETE "+path)
		r.do(404, "GET "+path)
	}
	r.do(400, "PUT parameters/shovel/%2F/s", `{"value":{}}`).says("src-uri")
	r.do(400, "PUT parameters/federation-upstream/%2F/u", `{"value":{"uri":null}}`).says("needs a uri")
}

func TestClusterTagsAreEmptyUntilTheyAreSet(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT global-parameters/cluster_tags", `{"value":{"region":"north"}}`)
	r.get("global-parameters").exactly(`[{"name":"cluster_tags","value":{"region":"north"}}]`)
	for range 2 {
		r.do(204, "DELETE global-parameters/cluster_tags")
		r.get("global-parameters").exactly(`[{"name":"cluster_tags","value":[]}]`)
	}
}

func TestAQueuesBytesAndUtilisationFollowItsConsumer(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", `{"arguments":{"x-delayed-retry-type":"all","x-delayed-retry-min":3600000}}`)
	r.publish("q", "one", "{}")
	r.publish("q", "three", "{}")
	r.get("queues/%2F/q").has(`{"message_bytes":8,"message_bytes_ready":8,"message_bytes_unacknowledged":0,"consumer_utilisation":0}`)

	channel := ok(r.dial(access.Guest, "/").Channel())
	must(t, channel.Qos(1, 0, false))
	deliveries := ok(channel.Consume("q", "", false, false, false, false, nil))
	first := receive(t, deliveries)
	r.get("queues").has(`[{"message_bytes":8,"message_bytes_ready":5,"message_bytes_unacknowledged":3,"consumer_utilisation":1}]`)
	r.advance(5 * time.Second)
	r.get("queues").has(`[{"consumer_utilisation":0.368,"consumer_capacity":0.368}]`)
	r.advance(time.Minute)
	r.get("queues").has(`[{"consumer_utilisation":0}]`)

	// Nothing is ready now, so nothing waits for the consumer, although it is at its prefetch count.
	must(t, first.Nack(false, true))
	receive(t, deliveries)
	r.advance(time.Minute)
	r.get("queues").has(`[{"messages_delayed":1,"message_bytes":5,"message_bytes_unacknowledged":5,"consumer_utilisation":1}]`)
}

func TestListsHaveSamplesUpToALimit(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	for range 6 {
		r.publish("q", "", "{}")
		r.sampleNext()
	}
	for _, list := range []string{"queues", "queues/%2F", "queues/detailed", "vhosts"} {
		r.get(list + "?lengths_age=1800&lengths_incr=30").has(`[{"messages_details":{"samples":[{"sample":6},{"sample":0}]}}]`).
			warns("lengths_age is 1800, and samples are kept for 600 seconds")
	}
	equal(t, len(r.get("exchanges?msg_rates_age=60").warnings()), 1)

	var many []string
	for i := range 600 {
		many = append(many, fmt.Sprintf(`{"name":"q%d"}`, i))
	}
	r.do(204, "POST definitions/%2F", `{"queues":[`+strings.Join(many, ",")+"]}")
	r.do(400, "GET queues?lengths_age=600&msg_rates_age=600").says("ask for a page")
	r.get("queues?lengths_age=600&msg_rates_age=600&page=1&page_size=2")
}
