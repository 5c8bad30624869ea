package bench

import (
	"bytes"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// workload is how a producer and its consumer treat their messages.
type workload struct {
	bodySize int
	// orders makes the bodies of JSON. Otherwise they are random, and cannot be compressed.
	orders bool
	// durable messages are persistent, confirmed and acknowledged; others are none of these.
	durable bool
	// window bounds the messages that are not confirmed yet or, without
	// confirms, not received yet.
	window uint64
	// ackEvery is the number of deliveries that one ack covers.
	ackEvery uint64
	prefetch uint16 // 0 for the default
}

var (
	transient    = workload{bodySize: smallBody, window: 50_000}
	durable      = workload{bodySize: largeBody, durable: true, window: 1000, ackEvery: 100}
	durableSmall = workload{bodySize: smallBody, durable: true, window: 1000, ackEvery: 100}
	serial       = workload{bodySize: largeBody, durable: true, window: 1, ackEvery: 1}
)

// flow is the way of one producer's messages to one consumer.
type flow struct {
	workload
	exchange, key string
	properties    message.Properties

	// vary, if set, overwrites the placeholder in each message's key or
	// properties, and returns the delay that it has thereby asked for.
	vary        func(placeholder []byte, seq uint64) time.Duration
	placeholder string

	count uint64 // how many messages to send, or 0 to send for the run's duration
	rate  uint64 // how many to send a second, or 0 for as many as the window allows
	// until, if set, ends a paced flow when it is closed.
	until <-chan struct{}
	// patience, if set, is how long the broker may answer nothing, even if it says why.
	patience time.Duration

	// arguments, if set, returns those of the next subscription.
	arguments func() message.Table

	queues      []string
	partitioned bool          // message n reaches queue n mod len(queues), instead of them all
	maxDelay    time.Duration // if set, messages may overtake each other
	keys        uint64        // if set, there are so many, by keyOf, and only a key's messages keep their order
	timed       bool          // consumers keep the time of each delivery
}

// toQueue returns a flow through the default exchange.
func (w workload) toQueue(queue string) flow {
	return flow{workload: w, key: queue, queues: []string{queue}}
}

// paced returns the flow as an open loop, which keeps its rate whatever the broker does.
func (f flow) paced(rate uint64, duration time.Duration) flow {
	f.rate, f.count = rate, max(uint64(float64(rate)*duration.Seconds()), 1)
	return f
}

// template encodes all that precedes a message's body frames, and finds the placeholder in it.
func (f flow) template() (frames []byte, placeholderOffset int) {
	properties := f.properties
	if f.durable {
		properties = properties.WithPersistence()
	}
	frames = appendPublishStart(nil, f.exchange, f.key, properties, f.bodySize)
	return frames, bytes.Index(frames, []byte(f.placeholder))
}
