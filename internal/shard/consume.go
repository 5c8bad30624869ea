package shard

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Consumers is how an actor has messages delivered, or gets them one by one. A Batch settles them.
type Consumers struct{ actor *Actor }

// Consumers returns the actor's calls of that kind.
func (a *Actor) Consumers() Consumers { return Consumers{a} }

// Subscription is a consumer and its queue. Deliveries made by Get have one with no consumer.
type Subscription struct {
	queue    *Queue
	consumer *queue.Consumer
	actor    *Actor
}

// New returns a consumer of the named queue, with the arguments of its subscription applied.
func (c Consumers) New(name string, options queue.Consumer, arguments message.Table) (*queue.Consumer, error) {
	return &options, options.SetArguments(arguments, fault.Object("queue", name, c.actor.vhost.name))
}

// Consume subscribes a consumer to a queue. If that succeeds it calls started,
// which must not block, before anything is delivered.
func (c Consumers) Consume(name string, consumer *queue.Consumer, started func(*Subscription)) error {
	if err := c.actor.vhost.shard.CheckClientRoom(); err != nil {
		return err
	}
	return c.actor.readWithLookup(name, func(lookup *streamLookup, q *Queue, now int64) error {
		err := q.engine.subscribe(consumer, lookup, now)
		if err == nil && lookup.search == nil {
			started(q.register(c.actor, consumer))
		}
		return err
	})
}

// register lists a consumer that the engine has taken, and charges for it.
func (q *Queue) register(a *Actor, consumer *queue.Consumer) *Subscription {
	if q.subscriptions == nil {
		q.subscriptions = map[*Subscription]struct{}{}
	}
	sub := &Subscription{q, consumer, a}
	q.subscriptions[sub] = struct{}{}
	q.vhost.shard.shares.Clients.Charge(consumerWeight(consumer))
	return sub
}

// unregister undoes register, once.
func (q *Queue) unregister(sub *Subscription) {
	if _, registered := q.subscriptions[sub]; registered {
		delete(q.subscriptions, sub)
		q.vhost.shard.shares.Clients.Refund(consumerWeight(sub.consumer))
	}
}

func (q *Queue) unsubscribe(sub *Subscription, now int64) {
	q.unregister(sub)
	q.engine.RemoveConsumer(sub.consumer, now)
}

// abandoned reports, once a consumer has left, whether that ends the queue. A waiting Receive does not hold it.
// A stored queue is spared if it was the broker that sent its consumers away, since they will come back for its messages.
func (q *Queue) abandoned() bool {
	isSpared := q.vhost.shard.stopping.Load() || q.Stored() && q.vhost.Closed()
	return q.spec.AutoDelete && len(q.subscriptions) == 0 && !isSpared
}

// Cancel ends a subscription. Its deliveries can still be settled.
func (c Consumers) Cancel(sub *Subscription) error {
	q, batch := sub.queue, c.actor.NewBatch()
	batch.Lock(&q.driver)
	q.unsubscribe(sub, batch.now)
	abandoned := q.abandoned()
	q.driver.Unlock()
	batch.End()
	if !abandoned {
		return nil
	}
	q.awaitPostponed()
	return q.vhost.shard.Change(func(change *Change) error {
		// Another consumer may have come while the gate was free.
		if q.abandoned() {
			change.RemoveQueue(q)
		}
		return nil
	})
}

// CancelBarredConsumers cancels those whose users may no longer read their queues.
func (v *VHost) CancelBarredConsumers() error {
	var all, barred []*Subscription
	v.InspectQueues(v.listQueues(), func(q *Queue) {
		for sub := range q.subscriptions {
			all = append(all, sub)
		}
	})
	for _, sub := range all {
		if !sub.actor.account.Principal().Allows(access.Read, sub.queue.spec.Name) {
			barred = append(barred, sub)
		}
	}
	if len(barred) == 0 {
		return nil
	}
	return v.shard.Change(func(c *Change) error {
		for _, sub := range barred {
			c.cancel(sub)
			c.Pace(StepCost)
		}
		return nil
	})
}

// cancel ends a subscription, unless it has ended, and tells its client.
func (c *Change) cancel(sub *Subscription) {
	q := sub.queue
	if _, registered := q.subscriptions[sub]; !registered {
		return
	}
	q.unsubscribe(sub, c.Now())
	sub.consumer.Sink.Cancelled()
	if q.abandoned() {
		c.RemoveQueue(q)
	} else {
		q.driver.Wake()
	}
}

// Got is the answer to a Get.
type Got struct {
	queue.Delivery
	// From settles the delivery. It is nil if the queue was empty.
	From      *Subscription
	Remaining int64
}

// Get takes one message from a queue, waiting for the disk if it has to.
func (c Consumers) Get(name string, autoAck bool) (got Got, err error) {
	for previous := (diskWait{}); ; {
		var next diskWait
		err = c.actor.readMessages(name, streamIsNotRead, func(e *queueEngine, now int64) error {
			switch delivery, progress := e.Get(now, autoAck); progress {
			case queue.GoOn:
				got.Delivery, got.From = delivery, &Subscription{queue: e.of, actor: c.actor}
			case queue.AwaitDisk:
				next = e.of.driver.waitForDisk()
			}
			got.Remaining, _ = e.Ready()
			return nil
		})
		previous.end()
		if next.driver == nil {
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
	if outcome == queue.Failed && b.vhost.stopping() {
		outcome = queue.Interrupted
	}
	q := sub.queue
	b.Lock(&q.driver)
	for _, ref := range refs {
		q.engine.Settle(sub.consumer, ref, outcome, b.now)
	}
	q.driver.Unlock()
	b.work += len(refs)
}

// Resume tells a queue that a sink which refused a delivery has room again.
func (b *Batch) Resume(sub *Subscription) {
	q := sub.queue
	b.Lock(&q.driver)
	q.engine.Resume(sub.consumer)
	q.driver.Unlock()
}
