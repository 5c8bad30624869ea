package tests

import (
	"maps"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// amqp091-go ends a connection on which a frame is above the agreed size, so
// whatever reaches these tests' clients has come in frames that fit.

const omitsHeaders = "RabbitMQ sends a frame above the agreed size"

// withPadding returns a message whose one header, named pad, has a value of that size.
func withPadding(size int) amqp.Publishing {
	return amqp.Publishing{Headers: amqp.Table{"pad": strings.Repeat("p", size)}, Body: []byte("large")}
}

// fillsAFrame is the padding with which the properties take all of a frame of 128 KiB.
const fillsAFrame = 128<<10 - 35

func wantHeaders(t *testing.T, d amqp.Delivery, body string, names ...string) {
	t.Helper()
	equal(t, "body", string(d.Body), body)
	equal(t, "headers", slices.Sorted(maps.Keys(d.Headers)), names)
}

func TestHeadersThatTheBrokerAddsGiveWayToThePublishers(t *testing.T) {
	onlyCairnMQ(t, omitsHeaders)
	c := connect(t)
	dead := c.queue()
	dying := c.dyingQueue(dead, amqp.Table{"x-delivery-limit": 5})
	c.publish("", dying, withPadding(130_900))
	c.publish("", dying, withPadding(fillsAFrame))
	c.send(dying, "behind")

	c.rejectNext(dying)
	letter := c.get(dead)
	equal(t, "padding", letter.Headers["pad"], withPadding(130_900).Headers["pad"])
	equal(t, "is marked", letter.Headers["x-omitted-headers"] != nil, true)

	c.must(c.get(dying).Reject(true))
	retried := c.get(dying)
	wantHeaders(t, retried, "large", "pad")
	equal(t, "redelivered", retried.Redelivered, true)
	c.wantQueue(dying, "behind")
}

func TestAStreamsMessageKeepsItsPlaceInAFullFrame(t *testing.T) {
	onlyCairnMQ(t, omitsHeaders)
	c := connect(t)
	stream := c.stream()
	c.publish("", stream, withPadding(fillsAFrame))
	c.send(stream, "behind")
	reader := c.readFrom(stream, "first")
	wantHeaders(t, receive(t, reader.deliveries), "large", "x-omitted-headers", "x-stream-offset", "x-stream-partition")
	wantHeaders(t, receive(t, reader.deliveries), "behind", "x-stream-offset", "x-stream-partition")
}

func TestAConsumerWithASmallFrameGetsWhatFitsAndTheQueueKeepsAll(t *testing.T) {
	b := private(t)
	c := b.connect(t)
	queue, large := c.queue(), withPadding(5000)
	large.Headers["small"] = "kept"
	c.publish("", queue, large)
	c.send(queue, "behind")

	conn, err := amqp.DialConfig(b.url, amqp.Config{FrameSize: 4096})
	must(t, err)
	small, err := conn.Channel()
	must(t, err)
	got, _, err := small.Get(queue, false)
	must(t, err)
	wantHeaders(t, got, "large", "small", "x-omitted-headers")
	must(t, got.Reject(true))
	deliveries, err := small.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	equal(t, "headers", receive(t, deliveries).Headers, amqp.Table{"small": "kept", "x-omitted-headers": int32(1)})
	wantHeaders(t, receive(t, deliveries), "behind")
	b.wantLogged(t, "without the headers that do not fit")
	must(t, conn.Close())

	equal(t, "headers", c.get(queue).Headers, large.Headers)
}

// The broker takes a frame that is up to 8 bytes too large, as RabbitMQ does.
func TestAReturnFitsItsFrame(t *testing.T) {
	onlyCairnMQ(t, omitsHeaders)
	c := connect(t)
	equal(t, "returned", c.comesBack("", c.name(), withPadding(fillsAFrame+8)), true)
}
