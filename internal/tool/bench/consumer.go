package bench

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

const defaultPrefetch = 1000

// consumer receives and verifies one producer's messages, from each of the
// flow's queues on a channel of its own.
type consumer struct {
	conn          *conn
	source        *producer
	subscriptions []subscription // by channel, from mainChannel on
	acks          []byte         // held back until the next read

	subscribedAt, lastAt time.Duration
	latency              histogram
	received             atomic.Uint64   // latency.count, as of the last read
	arrivals             []time.Duration // of a timed flow
	keys                 *keyOrder       // of a flow with keys, which has one queue
}

type subscription struct {
	verifier
	// A read may end between a delivery's tag and its body, and then these differ.
	deliveryTag, checkedTag uint64
	unacked                 uint64
	fragments               []byte // of a body that the broker split over frames
}

func newConsumer(conn *conn, source *producer) (*consumer, error) {
	c, err := prepareConsumer(conn, source)
	if err != nil {
		return nil, err
	}
	return c, c.subscribeAll()
}

func prepareConsumer(conn *conn, source *producer) (*consumer, error) {
	c := &consumer{conn: conn, source: source}
	if source.keys > 0 {
		c.keys = &keyOrder{last: make([]keyDelivery, source.keys)}
	}
	for i := range source.queues {
		v := verifier{payload: source.payload, stride: 1, anyOrder: source.maxDelay > 0 || source.keys > 0}
		if source.partitioned {
			v.first, v.stride = uint64(i), uint64(len(source.queues))
		}
		c.subscriptions = append(c.subscriptions, subscription{verifier: v})
		if err := c.prepare(uint16(mainChannel + i)); err != nil {
			return nil, fmt.Errorf("open a consumer's channel: %w", err)
		}
	}
	return c, nil
}

func (c *consumer) subscribeAll() error {
	for i, queue := range c.source.queues {
		if err := c.subscribe(uint16(mainChannel+i), queue); err != nil {
			return fmt.Errorf("consume from %s: %w", queue, err)
		}
	}
	return nil
}

func (c *consumer) prepare(channel uint16) error {
	if channel != mainChannel {
		if err := c.conn.openChannel(channel); err != nil {
			return err
		}
	}
	if !c.source.durable {
		return nil
	}
	prefetch := cmp.Or(c.source.prefetch, defaultPrefetch)
	return c.conn.call(wire.Begin(nil, channel, wire.BasicQos).Long(0).Short(prefetch).Bits().End(), wire.BasicQosOk)
}

func (c *consumer) subscribe(channel uint16, queue string) error {
	var arguments message.Table
	if c.source.arguments != nil {
		arguments = c.source.arguments()
	}
	noLocal, noAck := false, !c.source.durable
	consume := request(channel, wire.BasicConsume, queue).ShortString("bench").Bits(noLocal, noAck).Table(arguments)
	c.subscribedAt = clock()
	if c.source.finished.Load() {
		// Waiting for the reply would drop what another channel is being sent of the backlog.
		c.conn.send(consume.End())
		return nil
	}
	return c.conn.call(consume.End(), wire.BasicConsumeOk)
}

// expected returns the deliveries that the messages sent so far should make.
func (c *consumer) expected() uint64 {
	if c.source.partitioned {
		return c.source.sent.Load()
	}
	return c.source.sent.Load() * uint64(len(c.subscriptions))
}

func (c *consumer) done() bool {
	return c.source.finished.Load() && c.received.Load() == c.expected()
}

func (c *consumer) listen(context.Context) error {
	for {
		frame, err := c.conn.next(c.endBatch)
		if err == nil {
			err = c.handleFrame(frame)
		}
		if err != nil {
			return fmt.Errorf("consumer: %w", err)
		}
	}
}

func (c *consumer) endBatch() {
	if c.keys != nil {
		// The next message may wait behind one of these, so no ack can be kept for it.
		s := &c.subscriptions[0]
		if s.unacked > 0 {
			c.ack(s, mainChannel)
		}
		c.keys.acked = s.checkedTag
	}
	c.conn.send(c.acks)
	c.acks = c.acks[:0]
	c.received.Store(c.latency.count)
	if !c.source.durable {
		c.source.settle(c.latency.count)
	}
}

func (c *consumer) handleFrame(frame wire.Frame) error {
	args := &c.conn.args
	if frame.Type == wire.FrameHeartbeat {
		return nil
	}
	if frame.Type == wire.FrameMethod {
		if method := args.Reset(frame.Payload); method != wire.BasicDeliver {
			return c.conn.handleNotice(method)
		}
	}
	index := int(frame.Channel - mainChannel)
	if index >= len(c.subscriptions) {
		return fmt.Errorf("a delivery came on channel %d, which is not open", frame.Channel)
	}
	s := &c.subscriptions[index]
	switch frame.Type {
	case wire.FrameMethod:
		args.ShortBytes() // the consumer tag
		s.deliveryTag = args.LongLong()
		return nil
	case wire.FrameHeader:
		header, err := wire.ParseContentHeader(frame.Payload)
		if err == nil && header.BodySize != uint64(s.payload.size) {
			return s.wrongSize(header.BodySize)
		}
		return err
	default:
		return c.handleBody(s, frame.Channel, frame.Payload)
	}
}

func (c *consumer) handleBody(s *subscription, channel uint16, body []byte) error {
	if len(s.fragments) > 0 || len(body) < s.payload.size {
		s.fragments = append(s.fragments, body...)
		if len(s.fragments) < s.payload.size {
			return nil
		}
		body, s.fragments = s.fragments, s.fragments[:0]
	}
	c.lastAt = c.conn.readAt
	latency, err := s.check(body, c.lastAt, c.source.sent.Load())
	if err == nil && c.keys != nil {
		err = c.keys.check(s.last, s.deliveryTag)
	}
	if err != nil {
		return err
	}
	if c.source.timed {
		c.arrivals = append(c.arrivals, c.lastAt)
	}
	c.latency.record(latency)
	s.unacked, s.checkedTag = s.unacked+1, s.deliveryTag
	if s.unacked == c.source.ackEvery {
		c.ack(s, channel)
	}
	return nil
}

func (c *consumer) ack(s *subscription, channel uint16) {
	c.acks = wire.Begin(c.acks, channel, wire.BasicAck).LongLong(s.checkedTag).Bits(s.unacked > 1).End()
	s.unacked = 0
}

// checkComplete fails if the producer has done its part and a message has not come.
func (c *consumer) checkComplete() error {
	if !c.source.finished.Load() || (c.source.durable && !c.source.done()) {
		return nil
	}
	for i := range c.subscriptions {
		if err := c.subscriptions[i].checkComplete(c.source.sent.Load()); err != nil {
			return err
		}
	}
	return nil
}
