package api

import (
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

type connectionDetail struct {
	connectionView
	Unacked int64            `json:"messages_unacknowledged"`
	Stats   channelStats     `json:"message_stats" jsonschema:"of an MQTT connection, or summed over the open channels"`
	Session *mqttSessionView `json:"mqtt_session,omitempty"`
}

type mqttSessionView struct {
	Expiry  int64 `json:"expiry" jsonschema:"the seconds that it outlasts the connection"`
	HasWill bool  `json:"has_will"`
	Ready   int64 `json:"messages_ready"`
}

// onConnection makes a handler of a function that needs the connection which the path names.
func onConnection[Reply any](serve func(*call, *connection) (Reply, error)) func(*call) (Reply, error) {
	return func(c *call) (none Reply, _ error) {
		found, err := c.namedConnection(c.path("connection"))
		if err != nil {
			return none, err
		}
		return serve(c, &found[0])
	}
}

func getConnection(c *call, one *connection) (connectionDetail, error) {
	detail := connectionDetail{connectionView: c.viewConnection(one)}
	flows := []observation{observeMQTTFlow(&one.ConnectionInfo)}
	for _, ch := range one.client.Channels() {
		detail.Unacked += ch.Unacked
		flows = append(flows, observeChannel(one.Name, ch))
	}
	trend := c.sampler.trend(charts{}, flows...)
	detail.Stats = trend.channelStats()
	// AMQP has no session, and neither has an MQTT connection in its first moment and its last.
	if session, err := c.broker.MQTTSession(one.client); err == nil {
		detail.Unacked, detail.Session = session.Unacked, &mqttSessionView{int64(session.Expiry.Seconds()), session.HasWill, session.Ready}
	}
	return detail, nil
}

func listConnectionConsumers(c *call, one *connection) (listing[consumerView], error) {
	return c.listOfConsumers(func() ([]broker.ConsumerInfo, error) {
		all, _ := c.broker.Consumers(one.VHost) // a vhost that has just gone has none
		return slices.Clone(keep(all, func(consumer broker.ConsumerInfo) bool { return consumer.Connection == one.Name })), nil
	})
}

type subscriptionView struct {
	Filter string `json:"filter" jsonschema:"as the client gave it"`
	QoS    int    `json:"qos"`
}

func (s subscriptionView) label() label { return label{name: s.Filter} }

// asTopic turns a routing key back into MQTT's topic.
var asTopic = strings.NewReplacer(".", "/", "/", ".")

func listSubscriptions(c *call, one *connection) (listing[subscriptionView], error) {
	return listViews(c, func(c *call) []subscriptionView {
		all, _ := c.broker.MQTTSubscriptions(one.client) // a connection without a session has none
		return convert(all, viewSubscription)
	})
}

func viewSubscription(s *mailbox.Subscription) subscriptionView {
	view := subscriptionView{asTopic.Replace(s.Filter), int(s.QoS)}
	if s.Share != "" {
		view.Filter = "$share/" + s.Share + "/" + view.Filter
	}
	return view
}

func listTemporaryQueues(c *call, one *connection) (listing[queueView], error) {
	return list(c, func() ([]broker.QueueInfo, error) { return c.temporaryQueues(one), nil },
		func(q *broker.QueueInfo) label { return label{q.VHost, q.Name} },
		func(q *broker.QueueInfo) queueView { return c.viewQueue(q, charts{}) })
}

// temporaryQueues returns the queues that would go if the connection closed now: its exclusive
// ones, and the auto-delete ones that only it consumes.
func (c *call) temporaryQueues(one *connection) (temporary []broker.QueueInfo) {
	vhosts := keep([]string{one.VHost}, c.sees(member))
	consumedHere, consumedElsewhere := map[string]bool{}, map[string]bool{}
	for _, consumer := range gather(vhosts, c.broker.Consumers) {
		if consumer.Connection == one.Name {
			consumedHere[consumer.Queue] = true
		} else {
			consumedElsewhere[consumer.Queue] = true
		}
	}
	for q := range eachQueue(c.broker, vhosts) {
		if q.Owner == one.Name || q.AutoDelete && consumedHere[q.Name] && !consumedElsewhere[q.Name] {
			temporary = append(temporary, *q)
		}
	}
	return temporary
}
