package mqtt

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMQTT5UserPropertiesWithAMQPsNamesAreOnlyText(t *testing.T) {
	f := harness.FleetOf5(t)
	c, d := f.Connect(t), f.Guest().Subscribe(1, "#")
	queue, copied := c.BoundQueue("amq.topic", "t"), c.BoundQueue("amq.topic", "other")
	var sent paho.UserProperties
	headers := amqp.Table{}
	for name := range strings.FieldsSeq("CC BCC x-death x-delay x-correlation-id x-reply-to-topic x-mqtt-routing-key x-mqtt-content-type x-mqtt-user-property") {
		sent.Add(name, "other")
		headers[name] = "other"
	}
	for qos := range byte(3) {
		d.Accepted(&paho.Publish{Topic: "t", QoS: qos, Payload: []byte("a"), Properties: &paho.PublishProperties{User: sent}})
		harness.Equal(t, "properties", *d.Want(fmt.Sprint("t a ", min(qos, 1))).Properties, paho.PublishProperties{User: sent})
		harness.Equal(t, "headers", c.MustGet(queue).Headers, headers)
	}
	f.Join(harness.MQTTLogin{Will: &paho.WillMessage{Topic: "t", Payload: []byte("will")}, More: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{User: sent}
	}}).Vanish()
	harness.Equal(t, "properties of a will", d.Want("t will 0").Properties.User, sent)
	c.WantQueue(copied)
}

func TestMQTT5TakesRabbitMQsHeadersForAReply(t *testing.T) {
	f := harness.FleetOf5(t)
	c, d := f.Connect(t), f.Guest().Subscribe(1, "t")
	c.MustPublish("amq.topic", "t", amqp.Publishing{Body: []byte("a"), Headers: amqp.Table{"x-reply-to-topic": "replies.a", "x-correlation-id": "42"}})
	got := d.Want("t a 0").Properties
	harness.Equal(t, "properties", []any{got.ResponseTopic, string(got.CorrelationData), len(got.User)}, []any{"replies/a", "42", 2})
}

func TestMQTT5PropertiesMayBeLongerThanAMQPs(t *testing.T) {
	f, long := harness.FleetOf5(t), strings.Repeat("a/b.", 75)
	c, d := f.Connect(t), f.Guest().Subscribe(1, "#")
	queue := c.BoundQueue("amq.topic", "t")
	sent := paho.PublishProperties{
		ContentType: long, ResponseTopic: long,
		User: paho.UserProperties{{Key: "x-mqtt-routing-key", Value: "1"}, {Key: long, Value: "2"}, {Key: "z", Value: "3"}},
	}
	for _, topic := range []string{"t", long} {
		d.Accepted(&paho.Publish{Topic: topic, QoS: 1, Payload: []byte("a"), Properties: &sent})
		harness.Equal(t, "properties", *d.Want(topic + " a 1").Properties, sent)
	}
	harness.Equal(t, "headers", c.MustGet(queue).Headers, amqp.Table{
		"x-mqtt-content-type": []byte(long), "x-reply-to-topic": []byte(strings.Repeat("a.b/", 75)),
		"x-mqtt-routing-key": "1", "x-mqtt-user-property": []any{long, "2"}, "z": "3",
	})
}

// The topics differ only in their last byte, far beyond what a routing key holds.
func TestMQTTLongTopicsAreMatchedRetainedAndKeptWhole(t *testing.T) {
	harness.EachPaho(t, func(_ *testing.T, f harness.Fleet) {
		stems := []string{strings.Repeat("é/", 99) + "a/", strings.Repeat("b/", math.MaxUint16/2)}
		login, share := harness.MQTTLogin{ID: "a", Persistent: true}, "$share/"+strings.Repeat("g", 300)+"/"
		f.Join(login).Subscribe(1, stems[0]+"1", stems[1]+"1", share+stems[0]+"w").Leave()
		f.WantConnections(0)
		for _, stem := range stems {
			watcher := f.Guest().Subscribe(0, stem+"w")
			d := f.Join(harness.MQTTLogin{Will: &paho.WillMessage{Topic: stem + "w", Payload: []byte("will"), QoS: 1}})
			for _, last := range []string{"1", "2", "3"} {
				d.Retain(1, stem+last, last)
			}
			d.Retain(1, stem+"2", "")
			d.Vanish()
			watcher.Want(stem + "w will 0")
		}
		f.Restart(f.T, syscall.SIGTERM)
		f.Join(login).Want(stems[0]+"1 1 1", stems[0]+"w will 1", stems[1]+"1 1 1")
		for _, stem := range stems {
			f.Guest().Subscribe(1, stem+"+", stem+"3").Want(stem+"1 1 1 retained", stem+"3 3 1 retained", stem+"3 3 1 retained")
		}
	})
}

func TestMQTTALongTopicReachesAMQPAbbreviatedAndComesBackWhole(t *testing.T) {
	f, long := harness.FleetOf5(t), strings.Repeat("x", 296)
	c, d := f.Connect(t), f.Guest().Subscribe(1, "+/end")
	queue := c.BoundQueue("amq.topic", "*.end")
	for _, topic := range []string{long + "/end", ""} {
		d.Accepted(&paho.Publish{Topic: topic, QoS: 1, Payload: []byte("a"), Properties: &paho.PublishProperties{TopicAlias: new(uint16(1))}})
		d.Want(long + "/end a 1")
	}
	got := c.MustGet(queue)
	harness.Equal(t, "key and headers", []any{got.RoutingKey, got.Headers}, []any{long[:252] + "…", amqp.Table{"x-mqtt-routing-key": []byte(long + ".end")}})
	c.MustPublish("amq.topic", got.RoutingKey, amqp.Publishing{Body: []byte("b"), Headers: got.Headers})
	d.Want(long + "/end b 0")
}
