package amqp

import (
	"maps"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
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
	harness.Equal(t, "body", string(d.Body), body)
	harness.Equal(t, "headers", slices.Sorted(maps.Keys(d.Headers)), names)
}

func TestHeadersThatTheBrokerAddsGiveWayToThePublishers(t *testing.T) {
	harness.OnlyCairnMQ(t, omitsHeaders)
	c := harness.Connect(t)
	dead := c.Queue()
	dying := c.DyingQueue(dead, amqp.Table{"x-delivery-limit": 5})
	c.MustPublish("", dying, withPadding(130_900))
	c.MustPublish("", dying, withPadding(fillsAFrame))
	c.Send(dying, "behind")

	c.RejectNext(dying)
	letter := c.MustGet(dead)
	harness.Equal(t, "padding", letter.Headers["pad"], withPadding(130_900).Headers["pad"])
	harness.Equal(t, "is marked", letter.Headers["x-omitted-headers"] != nil, true)

	c.Must(c.MustGet(dying).Reject(true))
	retried := c.MustGet(dying)
	wantHeaders(t, retried, "large", "pad")
	harness.Equal(t, "redelivered", retried.Redelivered, true)
	c.WantQueue(dying, "behind")
}

func TestAStreamsMessageKeepsItsPlaceInAFullFrame(t *testing.T) {
	harness.OnlyCairnMQ(t, omitsHeaders)
	c := harness.Connect(t)
	stream := c.Stream()
	c.MustPublish("", stream, withPadding(fillsAFrame))
	c.Send(stream, "behind")
	reader := c.ReadFrom(stream, "first")
	wantHeaders(t, harness.Receive(t, reader.Deliveries), "large", "x-omitted-headers", "x-stream-offset", "x-stream-partition")
	wantHeaders(t, harness.Receive(t, reader.Deliveries), "behind", "x-stream-offset", "x-stream-partition")
}

func TestAConsumerWithASmallFrameGetsWhatFitsAndTheQueueKeepsAll(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	queue, large := c.Queue(), withPadding(5000)
	large.Headers["small"] = "kept"
	c.MustPublish("", queue, large)
	c.Send(queue, "behind")

	conn, err := amqp.DialConfig(b.URL, amqp.Config{FrameSize: 4096})
	harness.Must(t, err)
	small, err := conn.Channel()
	harness.Must(t, err)
	got, _, err := small.Get(queue, false)
	harness.Must(t, err)
	wantHeaders(t, got, "large", "small", "x-omitted-headers")
	harness.Must(t, got.Reject(true))
	deliveries, err := small.Consume(queue, "", false, false, false, false, nil)
	harness.Must(t, err)
	harness.Equal(t, "headers", harness.Receive(t, deliveries).Headers, amqp.Table{"small": "kept", "x-omitted-headers": int32(1)})
	wantHeaders(t, harness.Receive(t, deliveries), "behind")
	b.WantLogged(t, "without the headers that do not fit")
	harness.Must(t, conn.Close())

	harness.Equal(t, "headers", c.MustGet(queue).Headers, large.Headers)
}

// The broker takes a frame that is up to 8 bytes too large, as RabbitMQ does.
func TestAReturnFitsItsFrame(t *testing.T) {
	harness.OnlyCairnMQ(t, omitsHeaders)
	c := harness.Connect(t)
	harness.Equal(t, "returned", c.ComesBack("", c.Name(), withPadding(fillsAFrame+8)), true)
}
