package queue

import (
	"container/list"
	"errors"
	"math"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// ErrExclusiveUse refuses a consumer beside an exclusive one, or an exclusive one beside any.
var ErrExclusiveUse = errors.New("in exclusive use")

// ErrNeedsAcks refuses a consumer that would not say when it is done, on a queue that has to know.
var ErrNeedsAcks = errors.New("limits how many messages are out at once, so its consumers must ack: turn automatic acks off")

// Sink is where a consumer's deliveries go. No method may block.
type Sink interface {
	// Deliver hands over a message, with the queue locked. If it reports false
	// the consumer is passed over until Resume.
	Deliver(Delivery) bool
	Flusher
	// Cancelled says that the broker has ended the subscription.
	Cancelled()
}

// Flusher sends what it has been handed.
type Flusher interface {
	// Flush follows a run of deliveries, once no lock is held.
	Flush()
}

// Consumer is a subscription to a queue. Its exported fields are fixed when it is added.
type Consumer struct {
	Sink Sink
	// Prefetch limits the unsettled deliveries; 0 is no limit.
	Prefetch  int
	AutoAck   bool
	Exclusive bool
	// Tag and Channel are what the client calls it, and where.
	Tag     string
	Channel int
	// Receive is set for a call that takes messages by SQS's rules. It then has no other option.
	Receive *Receive

	arguments message.Table
	priority  int64
	timeout   time.Duration // 0 for the queue's

	unsettled int
	stalled   bool
	turn      uint64
	flushedIn uint64 // the last round of deliveries that listed Sink
	member    *list.Element
	position  heap.Position
}

const consumerTimeoutArgument = "x-consumer-timeout"

var checkConsumerTimeout = integer(1, message.MaxMillis)

var consumerArguments = []argument{
	{"x-priority", integer(math.MinInt64, unlimited), anyType, noPolicy},
	{consumerTimeoutArgument, checkConsumerTimeout, anyType, noPolicy},
}

// SetArguments checks the arguments of a subscription to the named queue, and applies them.
func (c *Consumer) SetArguments(arguments message.Table, queueObject string) error {
	for _, known := range consumerArguments {
		if value := arguments.Get(known.name); value.Present() {
			if problem := known.check(value); problem != "" {
				return fault.InvalidArgument(queueObject, known.name, problem)
			}
		}
	}
	c.arguments = arguments
	c.priority, _ = arguments.Get("x-priority").Int()
	millis, _ := arguments.Get(consumerTimeoutArgument).Int()
	c.timeout = time.Duration(millis) * time.Millisecond
	return nil
}

// Arguments returns those of the subscription.
func (c *Consumer) Arguments() message.Table { return c.arguments }

// Timeout returns the subscription's own limit on settling a delivery, or 0.
func (c *Consumer) Timeout() time.Duration { return c.timeout }

type consumers struct {
	members list.List // in order of arrival
	// willing holds the consumers that can take a message now: the highest
	// priority first, and of those the one that has waited longest.
	willing heap.Heap[*Consumer]
	turns   uint64
	rounds  uint64
}

func (s *consumers) initConsumers() {
	s.willing = heap.New(
		func(a, b *Consumer) bool {
			return a.priority > b.priority || a.priority == b.priority && a.turn < b.turn
		},
		func(c *Consumer) *heap.Position { return &c.position })
}

func (s *consumers) oldest() *Consumer {
	if front := s.members.Front(); front != nil {
		return front.Value.(*Consumer)
	}
	return nil
}

// ConsumerCount returns how many consumers the queue has.
func (q *Queue) ConsumerCount() int { return q.members.Len() }

// Active reports whether a consumer is served, and is not standing by for a single active one.
func (q *Queue) Active(c *Consumer) bool { return !q.settings.singleActive || c == q.oldest() }

// Unsettled returns how many of its deliveries a consumer has not settled.
func (q *Queue) Unsettled(c *Consumer) int { return c.unsettled }

// AddConsumer subscribes a consumer.
func (q *Queue) AddConsumer(c *Consumer) error {
	oldest := q.oldest()
	if oldest != nil && (oldest.Exclusive || c.Exclusive) || c.Exclusive && q.settings.singleActive {
		return ErrExclusiveUse
	}
	if q.Unbound(c) {
		return ErrNeedsAcks
	}
	c.member = q.members.PushBack(c)
	q.reconsider(c)
	return nil
}

// RemoveConsumer ends a subscription. What it was given can still be settled.
func (q *Queue) RemoveConsumer(c *Consumer, now int64) {
	if c.member == nil {
		return
	}
	q.members.Remove(c.member)
	c.member = nil
	q.reconsider(c)
	if next := q.oldest(); next != nil {
		q.reconsider(next)
	}
	q.Renew(now)
}

func (q *Queue) removeAllConsumers() (removed []*Consumer) {
	for c := q.oldest(); c != nil; c = q.oldest() {
		q.RemoveConsumer(c, 0)
		removed = append(removed, c)
	}
	return removed
}

// Resume tells the queue that a sink which refused a delivery has room again.
func (q *Queue) Resume(c *Consumer) {
	c.stalled = false
	q.reconsider(c)
}

// reconsider puts a consumer among the willing, or takes it out.
func (q *Queue) reconsider(c *Consumer) {
	willing := c.member != nil && !c.stalled && (c.Prefetch == 0 || c.unsettled < c.Prefetch) && q.Active(c)
	switch {
	case willing == c.position.Listed():
	case willing:
		q.sendToBack(c)
	default:
		q.willing.Remove(c)
	}
}

func (q *Queue) sendToBack(c *Consumer) {
	q.turns++
	c.turn = q.turns
	q.willing.Put(c)
}
