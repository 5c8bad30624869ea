package api

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	hole "github.com/michaelklishin/rabbit-hole/v3"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
)

// driver is rabbit-hole on a rig with the vhost a/b.
type driver struct {
	*hole.Client
	rig *rig
}

const slashed = "a/b"

func newDriver(t *testing.T) driver {
	r := newRig(t)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	d := driver{ok(hole.NewClient(server.URL, "guest", "guest")), r}
	d.answers(201)(d.PutVhost(slashed, hole.VhostSettings{Description: "first", Tags: hole.VhostTags{"x", "y"}}))
	return d
}

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (d driver) answers(status int) func(*http.Response, error) {
	return func(response *http.Response, err error) {
		d.rig.t.Helper()
		must(d.rig.t, err)
		must(d.rig.t, response.Body.Close())
		equal(d.rig.t, response.StatusCode, status)
	}
}

func TestRabbitHoleDrivesAccounts(t *testing.T) {
	d := newDriver(t)
	equal(t, ok(d.GetVhost(slashed)).Tags, hole.VhostTags{"x", "y"})
	equal(t, len(ok(d.ListVhosts())), 2)
	equal(t, ok(d.GetPermissionsIn(slashed, "guest")).Configure, ".*")

	d.answers(201)(d.PutUser("ann", hole.UserSettings{Password: "secret", Tags: hole.UserTags{"management"}}))
	d.answers(204)(d.PutUser("ann", hole.UserSettings{Tags: hole.UserTags{"monitoring"}}))
	equal(t, ok(ok(hole.NewClient(d.Endpoint, "ann", "secret")).Whoami()).Tags, hole.UserTags{"monitoring"})
	d.answers(201)(d.PutUser("bob", hole.UserSettings{PasswordHash: hole.Base64EncodedSaltedPasswordHashSHA256("pw"), Tags: hole.UserTags{"management"}}))
	equal(t, ok(ok(hole.NewClient(d.Endpoint, "bob", "pw")).Whoami()).Name, "bob")
	d.answers(204)(d.PutUserWithoutPassword("bob", hole.UserSettings{}))
	equal(t, ok(d.GetUser("bob")).PasswordHash, "")
	equal(t, len(ok(d.ListUsersWithoutPermissions())), 2)

	d.answers(201)(d.UpdatePermissionsIn(slashed, "ann", hole.Permissions{Read: "^(?!x)"}))
	equal(t, ok(d.ListPermissionsOf("ann")), []hole.PermissionInfo{{User: "ann", Vhost: slashed, Read: "^(?!x)"}})
	equal(t, len(ok(d.ListPermissions())), 3)
	d.answers(201)(d.UpdateTopicPermissionsIn(slashed, "ann", hole.TopicPermissions{Exchange: "amq.topic", Write: "^a"}))
	equal(t, ok(d.GetTopicPermissionsIn(slashed, "ann"))[0].Write, "^a")
	d.answers(204)(d.ClearTopicPermissionsIn(slashed, "ann"))
	equal(t, len(ok(d.ListTopicPermissions())), 0)
	d.answers(204)(d.ClearPermissionsIn(slashed, "ann"))

	d.answers(204)(d.PutUserLimits("ann", hole.UserLimitsValues{"max-channels": 3}))
	equal(t, ok(d.GetAllUserLimits())[0].Value, hole.UserLimitsValues{"max-channels": 3})
	d.answers(204)(d.DeleteUserLimits("ann", hole.UserLimits{"max-channels", "max-connections"}))
	equal(t, len(ok(d.GetUserLimits("ann"))), 0)
	d.answers(204)(d.PutVhostLimits(slashed, hole.VhostLimitsValues{"max-queues": 7}))
	equal(t, ok(d.GetVhostLimits(slashed))[0].Value, hole.VhostLimitsValues{"max-queues": 7})
	d.answers(204)(d.DeleteVhostLimits(slashed, hole.VhostLimits{"max-queues"}))

	d.answers(204)(d.DeleteUser("ann"))
	d.answers(204)(d.BulkDeleteUsers([]string{"ann", "bob"}))
	d.answers(204)(d.DeleteVhost(slashed))
	equal(t, len(ok(d.ListUsers())), 1)
}

func TestRabbitHoleDrivesTopology(t *testing.T) {
	d := newDriver(t)
	const name = "jobs #1: é"
	d.answers(201)(d.DeclareQueue(slashed, name, hole.QueueSettings{Type: "quorum", Durable: true}))
	d.answers(204)(d.DeclareQueue(slashed, name, hole.QueueSettings{Type: "quorum", Durable: true}))
	d.answers(201)(d.DeclareExchange(slashed, "x", hole.ExchangeSettings{Type: "topic", Durable: true}))
	equal(t, ok(d.GetExchange(slashed, "x")).Type, "topic")
	equal(t, len(ok(d.ListExchangesIn(slashed))), 7)

	toQueue := hole.BindingInfo{Source: "x", Destination: name, DestinationType: "queue", RoutingKey: "a.#", Arguments: object{"n": 1}}
	d.answers(201)(d.DeclareBinding(slashed, toQueue))
	d.answers(201)(d.DeclareBinding(slashed, hole.BindingInfo{Source: "amq.fanout", Destination: "x", DestinationType: "exchange"}))
	equal(t, len(ok(d.ListQueueBindings(slashed, name))), 2)
	equal(t, ok(d.ListExchangeBindingsWithDestination(slashed, "x"))[0].PropertiesKey, "~")
	equal(t, ok(d.PublishToExchange(slashed, "amq.fanout", hole.PublishOptions{RoutingKey: "a.b", PayloadEncoding: "string", Properties: object{"priority": 1}})).Routed, true)

	d.answers(201)(d.PutPolicy(slashed, "p", hole.Policy{Pattern: "^jobs", Definition: hole.PolicyDefinition{"max-length": 5}}))
	d.answers(201)(d.PutOperatorPolicy(slashed, "o", hole.OperatorPolicy{Pattern: "^jobs", ApplyTo: "queues", Definition: hole.PolicyDefinition{"message-ttl": 5000}}))
	equal(t, ok(d.GetPolicy(slashed, "p")).ApplyTo, "all")
	equal(t, len(ok(d.ListOperatorPolicies())), 1)
	q := ok(d.GetQueue(slashed, name))
	equal(t, []any{q.Type, q.Policy, q.Messages, q.MessageStats.Publish}, []any{"quorum", "p", 1, int64(1)})
	equal(t, ok(d.PagedListQueuesWithParameters(url.Values{"page": {"1"}})).TotalCount, 1)

	equal(t, len(*ok(d.ListDefinitions()).Vhosts), 2)
	d.answers(204)(d.UploadVhostDefinitions(ok(d.ListVhostDefinitions(slashed)), "/"))
	equal(t, len(ok(d.ListQueues())), 2)

	d.answers(204)(d.DeleteBinding(slashed, ok(d.ListQueueBindingsBetween(slashed, "x", name))[0]))
	equal(t, len(ok(d.ListBindingsIn(slashed))), 2)
	d.answers(204)(d.PurgeQueue(slashed, name))
	d.answers(204)(d.DeleteQueue(slashed, name, hole.QueueDeleteOptions{IfEmpty: true}))
	d.answers(204)(d.DeleteExchange(slashed, "x"))
	d.answers(204)(d.DeletePolicy(slashed, "p"))
	d.answers(204)(d.DeleteOperatorPolicy(slashed, "o"))
}

func TestRabbitHoleDrivesClients(t *testing.T) {
	d := newDriver(t)
	connection := d.rig.dial("guest", slashed)
	closed := connection.NotifyClose(make(chan *amqp091.Error, 1))
	ch := ok(connection.Channel())
	must(t, ch.Qos(3, 0, false))
	ok(ch.QueueDeclare("q", false, false, true, false, nil))
	deliveries := ok(ch.Consume("q", "worker", false, false, false, false, nil))
	must(t, ch.Publish("", "q", false, false, amqp091.Publishing{}))
	receive(t, deliveries)

	listed := ok(d.ListConnections())[0]
	equal(t, []any{listed.Vhost, listed.Channels, listed.Protocol}, []any{slashed, 1, "AMQP 0-9-1"})
	equal(t, ok(d.GetConnection(listed.Name)).User, "guest")
	equal(t, len(ok(d.ListConnectionsOfUser("guest")))+len(ok(d.ListVhostConnections(slashed)))+len(ok(d.ListVhostChannels("/"))), 2)
	channel := ok(d.GetChannel(ok(d.ListChannels())[0].Name))
	equal(t, []int{channel.PrefetchCount, channel.ConsumerCount, channel.UnacknowledgedMessageCount}, []int{3, 1, 1})
	consumer := ok(d.ListConsumersIn(slashed))[0]
	equal(t, []string{consumer.ConsumerTag, consumer.Queue.Name, consumer.ChannelDetails.Name}, []string{"worker", "q", channel.Name})
	q := ok(d.GetQueue(slashed, "q"))
	equal(t, []any{len(*q.ConsumerDetails), q.MessagesUnacknowledged, q.OwnerPidDetails.Name}, []any{1, 1, listed.Name})
	equal(t, ok(d.Overview()).ObjectTotals, hole.ObjectTotals{Consumers: 1, Queues: 1, Exchanges: 12, Connections: 1, Channels: 1})
	d.rig.get("consumers")
	d.rig.get("channels/" + url.PathEscape(channel.Name)).has(`{"consumer_details":[{"consumer_tag":"worker"}]}`)

	d.answers(204)(d.CloseConnection(listed.Name))
	equal(t, receive(t, closed).Code, 320)
}

func TestRabbitHoleDrivesTheNode(t *testing.T) {
	d := newDriver(t)
	equal(t, ok(d.GetNode(ok(d.ListNodes())[0].Name)).MemLimit, 1<<30)
	d.answers(204)(d.SetClusterName(hole.ClusterName{Name: "east"}))
	equal(t, ok(d.GetClusterName()).Name, "east")
	d.answers(201)(d.PutGlobalParameter("g", []string{"a"}))
	equal[any](t, ok(d.GetGlobalParameter("g")).Value, []any{"a"})
	d.answers(204)(d.DeleteGlobalParameter("g"))
	equal(t, convert(ok(d.ListGlobalParameters()), func(p hole.GlobalRuntimeParameter) string { return p.Name }), []string{"cluster_name", "cluster_tags"})
	equal(t, len(ok(d.ListShovels())), 0)
	equal(t, ok(d.ListDeprecatedFeatures())[0].Phase, hole.DeprecationPermittedByDefault)
	equal(t, ok(d.ListFeatureFlags())[1].Name, "stream_queue")

	equal(t, ok(d.HealthCheckPortListener(5672)).Status, "ok")
	equal(t, ok(d.HealthCheckProtocolListener(hole.STOMP)).Status, "failed")
	equal(t, ok(d.HealthCheckAlarms()).Status, "ok")
	d.rig.alarm.Set(alarm.Disk, true)
	equal(t, ok(d.HealthCheckAlarms()).Status, "failed")
}
