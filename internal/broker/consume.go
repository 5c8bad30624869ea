package broker

import (
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// Subscription is a consumer and its queue. Deliveries made by Get have one
// with no consumer.
type Subscription struct {
	queue    *Queue
	consumer *queue.Consumer
	session  *Session
}

func (q *Queue) addConsumer(s *Session, consumer *queue.Consumer) error {
	if err := q.state.AddConsumer(consumer); err != nil {
		return fault.AccessRefused.Errorf("%s %v", s.describe(q.spec.Name), err)
	}
	return nil
}

func (q *Queue) subscribe(s *Session, consumer *queue.Consumer, started func(*Subscription)) error {
	if err := stream.RefuseArguments(consumer.Arguments(), q.describe()); err != nil {
		return err
	}
	if err := q.addConsumer(s, consumer); err != nil {
		return err
	}
	q.enrol(s, consumer, started)
	return nil
}

func (q *Queue) enrol(s *Session, consumer *queue.Consumer, started func(*Subscription)) {
	if q.subscriptions == nil {
		q.subscriptions = map[*Subscription]struct{}{}
	}
	sub := &Subscription{q, consumer, s}
	q.subscriptions[sub] = struct{}{}
	q.vhost.clients.weight.Add(consumerWeight(consumer))
	started(sub)
}

func (q *Queue) unsubscribe(sub *Subscription, now int64) {
	q.engine.RemoveConsumer(sub.consumer, now)
	q.strikeOff(sub)
}

// strikeOff undoes enrol, once.
func (q *Queue) strikeOff(sub *Subscription) {
	if _, enrolled := q.subscriptions[sub]; enrolled {
		delete(q.subscriptions, sub)
		q.vhost.clients.weight.Add(-consumerWeight(sub.consumer))
	}
}

// abandoned reports, once a consumer has left, whether that ends the queue. A waiting Receive does not hold it.
func (q *Queue) abandoned() bool {
	return q.spec.AutoDelete && len(q.subscriptions) == 0 && !q.vhost.stopping.Load()
}

// NewConsumer returns a consumer of the named queue, with the arguments of its subscription applied.
func (s *Session) NewConsumer(name string, options queue.Consumer, arguments message.Table) (*queue.Consumer, error) {
	return &options, options.SetArguments(arguments, s.describe(name))
}

// Consume subscribes a consumer to a queue. If that succeeds it calls started,
// which must not block, before anything is delivered.
func (s *Session) Consume(name string, consumer *queue.Consumer, started func(*Subscription)) error {
	if err := s.vhost.checkClientRoom(); err != nil {
		return err
	}
	return s.changeStream(name, func(c *streamChange, q *Queue, now int64) error {
		if q.stream != nil {
			return c.subscribe(s, q, consumer, started, now)
		}
		return q.subscribe(s, consumer, started)
	})
}

// Cancel ends a subscription. Its deliveries can still be settled.
func (s *Session) Cancel(sub *Subscription) error {
	q, batch := sub.queue, s.NewBatch()
	batch.lock(q)
	q.unsubscribe(sub, batch.now)
	abandoned := q.abandoned()
	q.mu.Unlock()
	batch.End()
	if !abandoned {
		return nil
	}
	return s.vhost.removeQueueIf(q, q.abandoned)
}

// Got is the answer to a Get.
type Got struct {
	queue.Delivery
	// From settles the delivery. It is nil if the queue was empty.
	From      *Subscription
	Remaining int64
}

// Get takes one message from a queue, waiting for the disk if it has to.
func (s *Session) Get(name string, autoAck bool) (got Got, err error) {
	for previous := (turn{}); ; {
		var next turn
		err = s.withReadableQueue(name, func(q *Queue, now int64) error {
			switch delivery, progress := q.state.Get(now, autoAck); progress {
			case queue.GoOn:
				got.Delivery, got.From = delivery, &Subscription{queue: q}
			case queue.AwaitDisk:
				next = q.nextTurn()
			}
			got.Remaining, _ = q.engine.Ready()
			return nil
		})
		if previous.end(); next.queue == nil {
			return got, err
		}
		if err := next.await(); err != nil {
			return Got{}, err
		}
		previous = next
	}
}

// Settle ends deliveries of one subscription.
func (b *Batch) Settle(sub *Subscription, outcome queue.Outcome, refs ...queue.Ref) {
	if outcome == queue.Failed && b.vhost.stopping.Load() {
		outcome = queue.Interrupted
	}
	b.lock(sub.queue)
	for _, ref := range refs {
		sub.queue.engine.Settle(sub.consumer, ref, outcome, b.now)
	}
	sub.queue.mu.Unlock()
	b.operations += len(refs)
}

// Resume tells a queue that a sink which refused a delivery has room again.
func (b *Batch) Resume(sub *Subscription) {
	b.lock(sub.queue)
	sub.queue.engine.Resume(sub.consumer)
	sub.queue.mu.Unlock()
}
