package shard

import (
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// QueueSetup is what a queue is made from.
type QueueSetup struct {
	ID         uint64
	Spec       queue.Spec
	Governance Governance
	Attributes attribute.Set
	// Owner is the actor that an exclusive queue belongs to.
	Owner *Actor
	// Recovered, unless nil, is what the store found at the start. The queue claims its part.
	Recovered *store.Recovered
}

func (v *VHost) newQueue(setup QueueSetup) *Queue {
	s, spec, policy := v.shard, setup.Spec, setup.Governance.Definition
	q := &Queue{vhost: v, id: setup.ID, spec: spec, governance: setup.Governance}
	if !setup.Attributes.IsZero() {
		q.attributes.Store(new(setup.Attributes))
	}
	q.driver.Start(v, q, q.driver.Run, func(owner store.Waiter) Machine {
		if spec.Type() == queue.TypeStream {
			q.engine = &streamEngine{Stream: stream.New(s.store, q.id, spec, policy, setup.Recovered, owner, s.now()), of: q}
		} else {
			q.engine = &queueEngine{Queue: queue.New(s.store, q.id, q.Stored(), q.SpecInForce().Settings(policy), setup.Recovered, owner, s.now()), of: q}
		}
		return q.engine
	})
	q.endpoint.Destination = q.engine
	return q
}

// AddQueue makes a queue. Storing its definition, under its id, is left to the caller.
func (c *Change) AddQueue(v *VHost, setup QueueSetup) *Queue {
	q := v.newQueue(setup)
	v.list(q)
	if owner := setup.Owner; q.spec.Exclusive {
		if owner.exclusive == nil {
			owner.exclusive = map[*Queue]struct{}{}
		}
		q.owner, owner.exclusive[q] = owner, struct{}{}
	}
	if engine, ok := q.engine.(*queueEngine); ok && engine.RetryStranded() {
		v.stranding.add(engine)
	}
	if setup.Recovered != nil {
		q.driver.Wake()
	} else {
		q.driver.WakeAt(q.engine.UnusedAt())
		c.retryStranded(v)
	}
	c.work += QueueCost
	return q
}

// list lets clients find a queue, and charges for it.
func (v *VHost) list(q *Queue) {
	v.queues[q.spec.Name] = q
	v.shard.shares.Topology.Charge(queueWeight(q.spec) + q.Attributes().Weight())
}

// RemoveQueue deletes a queue, with its definition, its bindings and the auto-delete exchanges that they held.
func (c *Change) RemoveQueue(q *Queue) {
	v, shares := q.vhost, c.shard.shares
	switch name := q.spec.Name; q {
	case v.queues[name]:
		delete(v.queues, name)
		v.counters.queuesDeleted++
		shares.Topology.Refund(queueWeight(q.spec) + q.Attributes().Weight())
	case v.replyQueues[name]:
		delete(v.replyQueues, name)
		shares.Clients.Refund(queueWeight(q.spec))
	default:
		return // it has been deleted already
	}
	if engine, ok := q.engine.(*queueEngine); ok {
		delete(v.stranding.queues, engine)
	}
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	if q.Stored() {
		c.Undefine(q.id)
	}
	c.finishRemoval(v, v.exchanges.RemoveQueue(&q.endpoint))
	for _, consumer := range q.engine.Delete() {
		consumer.Sink.Cancelled()
	}
	if engine, ok := q.engine.(*queueEngine); ok && engine.DropSome() > 0 {
		c.FollowUp(func() {
			for work := engine.DropSome(); work > 0; work = engine.DropSome() {
				c.Pace(StepCost * work)
			}
		})
	}
	c.work += QueueCost + len(q.subscriptions)
	for sub := range q.subscriptions {
		q.unregister(sub)
	}
	v.counters.deletedQueues.Add(q.engine.Totals())
	c.Stop(&q.driver)
}

// DeleteQueue is RemoveQueue on a client's conditions. It returns how many messages were ready.
func (c *Change) DeleteQueue(q *Queue, ifUnused, ifEmpty bool) (ready int64, err error) {
	switch counts := q.engine.Counts(); {
	case ifEmpty && counts.Ready+counts.Delayed+counts.Held+counts.Stranded > 0:
		return counts.Ready, fault.Precondition.Errorf("%v not empty", q)
	case ifUnused && q.engine.ConsumerCount() > 0:
		return counts.Ready, fault.Precondition.Errorf("%v in use", q)
	default:
		c.RemoveQueue(q)
		return counts.Ready, nil
	}
}

// Pause stops or resumes a queue's deliveries.
func (c *Change) Pause(q *Queue, paused bool) {
	q.engine.Pause(paused)
	q.driver.Wake()
}

// Govern puts a queue under what its policies now say, unless it has been deleted.
func (c *Change) Govern(q *Queue, governance Governance) {
	c.work += StepCost
	if q.engine.Deleted() {
		return
	}
	q.governance = governance
	unboundBefore := q.unboundConsumers()
	if q.engine.Configure(q.SpecInForce(), governance.Definition, c.Now()) {
		q.driver.Wake()
		if unboundBefore == 0 {
			c.warnOfUnbound(q)
		}
	}
	c.retryStranded(q.vhost)
}
