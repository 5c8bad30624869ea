package amqp

import (
	"bytes"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestPropertiesArriveAsPublished(t *testing.T) {
	c := harness.Connect(t)
	queue, msg := c.Queue(), harness.FullMessage()
	msg.Expiration = "3600000"
	c.MustPublish("", queue, msg)
	harness.Equal(t, "message", harness.AsPublished(c.MustGet(queue)), msg)
}

// echo publishes an empty message and returns its properties as delivered.
func echo(c *harness.Client, properties []byte) []byte {
	c.T.Helper()
	w, queue := c.Wire(), c.Queue()
	w.Send(harness.PublishFrame(1, queue), harness.HeaderFrame(1, 0, properties))
	c.WantReady(queue, 1)
	return w.Get(queue).Properties
}

func TestAbsentPropertiesStayAbsentAndEmptyOnesPresent(t *testing.T) {
	harness.Each(t, map[string][]byte{
		"none":               harness.Pack(0),
		"empty content-type": harness.Pack(1<<15, ""),
		"empty headers":      harness.Pack(harness.FlagHeaders, harness.Long()),
		"zero priority":      harness.Pack(1<<11, byte(0)),
		"zero timestamp":     harness.Pack(1<<6, uint64(0)),
		"cluster-id":         harness.Pack(1<<2, "cluster"),
	}, func(t *testing.T, properties []byte) {
		harness.Equal(t, "properties", echo(harness.Connect(t), properties), properties)
	})
}

func TestEveryFieldKeepsItsTag(t *testing.T) {
	// In order of name, because a broker may sort a table.
	headers := harness.Pack(harness.FlagHeaders, harness.Long(
		harness.Field("a", 't', true),
		harness.Field("b", 'b', int8(-1)),
		harness.Field("c", 'B', uint8(255)),
		harness.Field("d", 's', int16(-2)),
		harness.Field("e", 'u', uint16(65535)),
		harness.Field("f", 'I', int32(-3)),
		harness.Field("g", 'i', uint32(1<<31)),
		harness.Field("h", 'l', int64(-4)),
		harness.Field("i", 'f', float32(1.5)),
		harness.Field("j", 'd', 2.25),
		harness.Field("k", 'D', byte(2), uint32(314)),
		harness.Field("l", 'S', harness.Long([]byte("text"))),
		harness.Field("m", 'x', harness.Long([]byte{0, 0xFF})),
		harness.Field("n", 'T', uint64(1_700_000_000)),
		harness.Field("o", 'A', harness.Long(harness.Pack(byte('b'), int8(1), byte('V')))),
		harness.Field("p", 'F', harness.Long(harness.Field("inner", 's', int16(5)))),
		harness.Field("q", 'V'),
	))
	harness.Equal(t, "properties", echo(harness.Connect(t), headers), headers)
}

// Celery sends L, which amqp091-go cannot decode.
func TestUpperCaseLIsDeliveredAsLowerCase(t *testing.T) {
	headers := func(tag byte) []byte {
		n := int64(134217728000)
		return harness.Pack(harness.FlagHeaders, harness.Long(
			harness.Field("array", 'A', harness.Long(harness.Pack(tag, n))),
			harness.Field("plain", tag, n),
			harness.Field("table", 'F', harness.Long(harness.Field("inner", tag, n))),
		))
	}
	harness.Equal(t, "properties", echo(harness.Connect(t), headers('L')), headers('l'))
}

func TestUpperCaseLIsAnIntegerInArguments(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Name()
	w.Send(harness.QueueDeclare.On(1, 0, queue, harness.Bits(0, 1), harness.Long(harness.Field("x-message-ttl", 'L', int64(134217728000)))))
	w.Want(1, harness.QueueDeclareOk)
	c.Must(c.DeclareQueue(queue, harness.Traits{Args: amqp.Table{"x-message-ttl": int64(134217728000)}}))
}

func TestEmptyBodyHasNoBodyFrame(t *testing.T) {
	c := harness.Connect(t)
	w := c.Wire()
	harness.Equal(t, "body", w.Get(c.QueueOf("")).Body(), "")
	w.Sync(1)
}

func TestBodiesOfAnySizeArriveWhole(t *testing.T) {
	harness.Each(t, map[string]int{
		"one byte":         1,
		"one full frame":   131072 - 8,
		"one byte more":    131072 - 7,
		"the largest size": 16 << 20,
	}, func(t *testing.T, size int) {
		c := harness.Connect(t)
		queue, body := c.Queue(), harness.Noise(size, size)
		c.MustPublish("", queue, amqp.Publishing{Body: body})
		harness.Equal(t, "body is whole", bytes.Equal(c.MustGet(queue).Body, body), true)
	})
}

func TestBodyIsSplitAtTheReceiversFrameMax(t *testing.T) {
	const frameMax = 8192
	c := harness.Connect(t)
	body := string(harness.Noise(1, 100_000))
	queue := c.QueueOf(body, body)
	w := c.TunedWire(harness.Tuning{ChannelMax: 1, FrameMax: frameMax})
	fetched := w.Get(queue)
	w.Send(harness.BasicConsume.On(1, 0, queue, "tag", harness.Bits(0, 1, 0, 1), harness.Long()))
	w.Want(1, harness.BasicDeliver)
	for _, got := range []harness.Content{fetched, w.WantContent(1)} {
		harness.Equal(t, "body is whole", got.Body() == body, true)
		for _, part := range got.Parts {
			if len(part) > frameMax-8 {
				t.Fatalf("a body frame carries %d bytes, want at most %d", len(part), frameMax-8)
			}
		}
	}
}

func TestContentOnTwoChannelsMayInterleave(t *testing.T) {
	c := harness.Connect(t)
	w, first, second := c.Wire(), c.Queue(), c.Queue()
	w.OpenChannel(2)
	w.Send(
		harness.PublishFrame(1, first), harness.PublishFrame(2, second),
		harness.HeaderFrame(2, 4), harness.HeaderFrame(1, 4),
		harness.BodyFrame(1, "ab"), harness.BodyFrame(2, "wx"),
		harness.Frame(harness.FrameHeartbeat, 0, nil),
		harness.BodyFrame(2, "yz"), harness.BodyFrame(1, "cd"),
	)
	c.WantQueue(first, "abcd")
	c.WantQueue(second, "wxyz")
}

func TestFramesMayArriveAByteAtATime(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Queue()
	for piece := range slices.Chunk(harness.MessageFrames(1, queue, "slowly"), 1) {
		w.Send(piece)
	}
	c.WantQueue(queue, "slowly")
}
