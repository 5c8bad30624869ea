package amqp

import (
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// Every test here also proves that another connection is unharmed: see harness.Client.Dial.

func TestProtocolViolationsCloseTheConnection(t *testing.T) {
	type row struct {
		code   int
		detail string
		frames [][]byte
	}
	violation := func(code int, frames ...[]byte) row { return row{code, "...", frames} }
	qos := harness.BasicQos.On(1, uint32(0), 0, harness.Bits())
	publish := harness.PublishFrame(1, "nowhere")
	harness.Each(t, map[string]row{
		"wrong end octet":         violation(501, qos[:len(qos)-1], []byte{0}),
		"unknown frame type":      violation(501, harness.Frame(9, 1, nil)),
		"size over frame-max":     violation(501, harness.Pack(byte(harness.FrameBody), 1, uint32(131072+1))),
		"size of gigabytes":       violation(501, harness.Pack(byte(harness.FrameMethod), 1, uint32(1<<32-1))),
		"short arguments":         violation(501, harness.BasicQos.On(1, uint32(0))),
		"overlong arguments":      violation(501, harness.BasicQos.On(1, uint32(0), 0, harness.Bits(), "extra")),
		"table overruns frame":    violation(501, harness.QueueDeclare.On(1, 0, "", harness.Bits(), uint32(1000))),
		"queue name is not UTF-8": violation(501, harness.QueueDeclare.On(1, 0, "\xff\xfe", harness.Bits(), harness.Long())),

		"method that only servers send":   violation(503, harness.BasicQosOk.On(1)),
		"connection method off channel 0": violation(503, harness.ConnectionOpen.On(1, "/", "", harness.Bits())),

		"method on an unopened channel": violation(504, harness.BasicQos.On(2, uint32(0), 0, harness.Bits())),
		"second channel.open":           violation(504, harness.ChannelOpen.On(1, "")),
		"channel method on channel 0":   violation(504, harness.ChannelOpen.On(0, "")),

		"header without publish":    violation(505, harness.HeaderFrame(1, 1)),
		"body without publish":      violation(505, harness.BodyFrame(1, "a")),
		"method in place of header": violation(505, publish, qos),
		"body in place of header":   violation(505, publish, harness.BodyFrame(1, "a")),
		"method in place of body":   violation(505, publish, harness.HeaderFrame(1, 1), qos),
		"header in place of body":   violation(505, publish, harness.HeaderFrame(1, 1), harness.HeaderFrame(1, 1)),
		"header of another class":   violation(505, publish, harness.Frame(harness.FrameHeader, 1, harness.Pack(50, 0, uint64(0), 0))),
		"heartbeat off channel 0":   violation(505, harness.Frame(harness.FrameHeartbeat, 1, nil)),

		"immediate": {540, "immediate=true", [][]byte{harness.BasicPublish.On(1, 0, "", "nowhere", harness.Bits(0, 1)), harness.HeaderFrame(1, 0)}},

		"recover without requeue": violation(540, harness.BasicRecover.On(1, harness.Bits(0))),
		"flow switched off":       violation(540, harness.ChannelFlow.On(1, harness.Bits(0))),
	}, func(t *testing.T, r row) {
		w := harness.Connect(t).Wire()
		w.Send(r.frames...)
		w.WantConnectionClose(r.code, r.detail)
	})
}

func TestReusingAConsumerTagOnOneChannelClosesTheConnection(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Queue()
	w.OpenChannel(2)
	for _, channel := range []int{1, 2} {
		w.Send(harness.BasicConsume.On(channel, 0, queue, "twice", harness.Bits(), harness.Long()))
		w.Want(channel, harness.BasicConsumeOk)
	}
	w.Send(harness.BasicConsume.On(1, 0, queue, "twice", harness.Bits(), harness.Long()))
	harness.Equal(t, "blamed method", w.WantConnectionClose(530, "attempt to reuse consumer tag 'twice'"), harness.BasicConsume)
}

func TestFrameMaxToleratesEightBytesOfExcess(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.TunedWire(harness.Tuning{ChannelMax: 1, FrameMax: 8192}), c.Queue()
	body := strings.Repeat("a", 8192)
	w.Send(harness.MessageFrames(1, queue, body))
	c.WantQueue(queue, body)
	w.Send(harness.MessageFrames(1, queue, body+"a"))
	w.WantConnectionClose(501, "...")
}

func TestUndecodableMethodsEndTheConnection(t *testing.T) {
	harness.Each(t, map[string][]byte{
		"unknown class":     harness.Method{Class: 99, ID: 10}.On(1),
		"unknown method":    harness.Method{Class: harness.ClassBasic, ID: 999}.On(1),
		"unknown field tag": harness.QueueDeclare.On(1, 0, "", harness.Bits(0, 0, 1), harness.Long(harness.Field("n", 'U', int16(1)))),
	}, func(t *testing.T, bad []byte) {
		w := harness.Connect(t).Wire()
		w.Send(bad)
		w.WantEnd()
	})
}

func TestMalformedContentEndsTheConnectionAndIsNotQueued(t *testing.T) {
	harness.Each(t, map[string][]byte{
		"truncated properties":       harness.HeaderFrame(1, 0, 1<<15, byte(200)),
		"body longer than announced": slices.Concat(harness.HeaderFrame(1, 1), harness.BodyFrame(1, "too long")),
	}, func(t *testing.T, bad []byte) {
		c := harness.Connect(t)
		w, queue := c.Wire(), c.Queue()
		// A broker may notice only at the frame that follows.
		w.Send(harness.PublishFrame(1, queue), bad, harness.BasicQos.On(1, uint32(0), 0, harness.Bits()))
		w.WantEnd()
		c.Send(queue, "marker")
		c.WantQueue(queue, "marker")
	})
}

func TestHalfReceivedMessageIsDiscarded(t *testing.T) {
	c := harness.Connect(t)
	w, queue, witness := c.Wire(), c.Queue(), c.Name()
	// The exclusive queue's end shows that the broker has seen the hang-up.
	w.Send(harness.QueueDeclare.On(1, 0, witness, harness.Bits(0, 0, 1), harness.Long()))
	w.Want(1, harness.QueueDeclareOk)
	w.Send(harness.PublishFrame(1, queue), harness.HeaderFrame(1, 10), harness.BodyFrame(1, "half"))
	harness.Must(t, w.Socket.Close())
	c.WantGone((*harness.Client).FindQueue, witness)
	c.Send(queue, "marker")
	c.WantQueue(queue, "marker")
}

func TestOversizeMessageIsRefusedFromItsHeaderAlone(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ waits for the body first")
	w := harness.Connect(t).Wire()
	w.Send(harness.PublishFrame(1, "nowhere"), harness.HeaderFrame(1, 1<<40))
	w.WantChannelClose(1, 406, "message size 1099511627776 is larger than configured max size 16777216")
	w.Send(harness.BodyFrame(1, "already on its way"), harness.ChannelCloseOk.On(1))
	w.OpenChannel(1)
}

// nested returns a table that is depth levels deep, itself included. The levels
// below it are tables (F) or arrays (A).
func nested(tag byte, depth int) []byte {
	inner := harness.Long()
	for range depth - 2 {
		if tag == 'A' {
			inner = harness.Long(harness.Pack(tag, inner))
		} else {
			inner = harness.Long(harness.Field("n", tag, inner))
		}
	}
	return harness.Long(harness.Field("n", tag, inner))
}

func TestTablesNestSixtyFourLevelsDeep(t *testing.T) {
	headers := harness.Pack(harness.FlagHeaders, nested('F', 64))
	harness.Equal(t, "properties", echo(harness.Connect(t), headers), headers)
}

func TestDeeperNestingClosesTheConnection(t *testing.T) {
	harness.OnlyCairnMQ(t, "the nesting limit is CairnMQ's own")
	arguments := func(table []byte) []byte { return harness.QueueDeclare.On(1, 0, "", harness.Bits(0, 0, 1), table) }
	headers := func(table []byte) []byte {
		return slices.Concat(harness.PublishFrame(1, "nowhere"), harness.HeaderFrame(1, 0, harness.FlagHeaders, table))
	}
	harness.Each(t, map[string][]byte{
		"one level too many in arguments": arguments(nested('F', 65)),
		"one level too many in headers":   headers(nested('F', 65)),
		"thousands of tables":             arguments(nested('F', 2000)),
		"thousands of arrays":             headers(nested('A', 2000)),
	}, func(t *testing.T, bad []byte) {
		w := harness.Connect(t).Wire()
		w.Send(bad)
		w.WantConnectionClose(501, "...")
	})
}
