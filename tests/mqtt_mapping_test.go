package tests

import (
	"fmt"
	"math"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
)

func TestMQTT5UserPropertiesWithAMQPsNamesAreOnlyText(t *testing.T) {
	f := fleetOf5(t)
	c, d := f.connect(t), f.guest().subscribe(1, "#")
	queue, copied := c.boundQueue("amq.topic", "t"), c.boundQueue("amq.topic", "other")
	var sent paho.UserProperties
	headers := amqp.Table{}
	for name := range strings.FieldsSeq("CC BCC x-death x-delay x-correlation-id x-reply-to-topic x-mqtt-routing-key x-mqtt-content-type x-mqtt-user-property") {
		sent.Add(name, "other")
		headers[name] = "other"
	}
	for qos := range byte(3) {
		d.accepted(&paho.Publish{Topic: "t", QoS: qos, Payload: []byte("a"), Properties: &paho.PublishProperties{User: sent}})
		equal(t, "properties", *d.want(fmt.Sprint("t a ", min(qos, 1))).Properties, paho.PublishProperties{User: sent})
		equal(t, "headers", c.get(queue).Headers, headers)
	}
	f.join(mqttLogin{will: &paho.WillMessage{Topic: "t", Payload: []byte("will")}, more: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{User: sent}
	}}).vanish()
	equal(t, "properties of a will", d.want("t will 0").Properties.User, sent)
	c.wantQueue(copied)
}

func TestMQTT5TakesRabbitMQsHeadersForAReply(t *testing.T) {
	f := fleetOf5(t)
	c, d := f.connect(t), f.guest().subscribe(1, "t")
	c.publish("amq.topic", "t", amqp.Publishing{Body: []byte("a"), Headers: amqp.Table{"x-reply-to-topic": "replies.a", "x-correlation-id": "42"}})
	got := d.want("t a 0").Properties
	equal(t, "properties", []any{got.ResponseTopic, string(got.CorrelationData), len(got.User)}, []any{"replies/a", "42", 2})
}

func TestMQTT5PropertiesMayBeLongerThanAMQPs(t *testing.T) {
	f, long := fleetOf5(t), strings.Repeat("a/b.", 75)
	c, d := f.connect(t), f.guest().subscribe(1, "#")
	queue := c.boundQueue("amq.topic", "t")
	sent := paho.PublishProperties{
		ContentType: long, ResponseTopic: long,
		User: paho.UserProperties{{Key: "x-mqtt-routing-key", Value: "1"}, {Key: long, Value: "2"}, {Key: "z", Value: "3"}},
	}
	for _, topic := range []string{"t", long} {
		d.accepted(&paho.Publish{Topic: topic, QoS: 1, Payload: []byte("a"), Properties: &sent})
		equal(t, "properties", *d.want(topic + " a 1").Properties, sent)
	}
	equal(t, "headers", c.get(queue).Headers, amqp.Table{
		"x-mqtt-content-type": []byte(long), "x-reply-to-topic": []byte(strings.Repeat("a.b/", 75)),
		"x-mqtt-routing-key": "1", "x-mqtt-user-property": []any{long, "2"}, "z": "3",
	})
}

// The topics differ only in their last byte, far beyond what a routing key holds.
func TestMQTTLongTopicsAreMatchedRetainedAndKeptWhole(t *testing.T) {
	eachPaho(t, func(_ *testing.T, f fleet) {
		stems := []string{strings.Repeat("é/", 99) + "a/", strings.Repeat("b/", math.MaxUint16/2)}
		login, share := mqttLogin{id: "a", persistent: true}, "$share/"+strings.Repeat("g", 300)+"/"
		f.join(login).subscribe(1, stems[0]+"1", stems[1]+"1", share+stems[0]+"w").leave()
		f.wantConnections(0)
		for _, stem := range stems {
			watcher := f.guest().subscribe(0, stem+"w")
			d := f.join(mqttLogin{will: &paho.WillMessage{Topic: stem + "w", Payload: []byte("will"), QoS: 1}})
			for _, last := range []string{"1", "2", "3"} {
				d.retain(1, stem+last, last)
			}
			d.retain(1, stem+"2", "")
			d.vanish()
			watcher.want(stem + "w will 0")
		}
		f.restart(f.t, syscall.SIGTERM)
		f.join(login).want(stems[0]+"1 1 1", stems[0]+"w will 1", stems[1]+"1 1 1")
		for _, stem := range stems {
			f.guest().subscribe(1, stem+"+", stem+"3").want(stem+"1 1 1 retained", stem+"3 3 1 retained", stem+"3 3 1 retained")
		}
	})
}

func TestMQTTALongTopicReachesAMQPAbbreviatedAndComesBackWhole(t *testing.T) {
	f, long := fleetOf5(t), strings.Repeat("x", 296)
	c, d := f.connect(t), f.guest().subscribe(1, "+/end")
	queue := c.boundQueue("amq.topic", "*.end")
	for _, topic := range []string{long + "/end", ""} {
		d.accepted(&paho.Publish{Topic: topic, QoS: 1, Payload: []byte("a"), Properties: &paho.PublishProperties{TopicAlias: new(uint16(1))}})
		d.want(long + "/end a 1")
	}
	got := c.get(queue)
	equal(t, "key and headers", []any{got.RoutingKey, got.Headers}, []any{long[:252] + "…", amqp.Table{"x-mqtt-routing-key": []byte(long + ".end")}})
	c.publish("amq.topic", got.RoutingKey, amqp.Publishing{Body: []byte("b"), Headers: got.Headers})
	d.want(long + "/end b 0")
}
