package shard

import (
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/queue"
)

// Attributes returns the queue's SQS attributes and tags. It needs no lock, though outside the gate they may change at any time.
func (q *Queue) Attributes() attribute.Set {
	if set := q.attributes.Load(); set != nil {
		return *set
	}
	return attribute.Set{}
}

// SpecInForce is Spec with the Rules of those attributes. Settings must be taken from this one.
func (q *Queue) SpecInForce() queue.Spec { return q.spec.WithRules(q.Attributes().Rules()) }

// CanHaveAttributes reports whether a queue answers over SQS, which takes a classic or a quorum queue that outlasts a restart.
func CanHaveAttributes(spec queue.Spec) bool {
	return IsStored(spec) && spec.Type() != queue.TypeStream
}

// SetAttributes puts attributes in force on a queue that has not been deleted. Storing them is left to the caller.
func (c *Change) SetAttributes(q *Queue, set attribute.Set) {
	share := &c.shard.shares.Topology
	share.Refund(q.Attributes().Weight())
	share.Charge(set.Weight())
	q.attributes.Store(&set)
	c.Govern(q, q.governance)
}

// Paused reports whether the queue delivers nothing for now.
func (c *Change) Paused(q *Queue) bool { return q.engine.Paused() }

// Describe returns a queue that is up to date, if the actor has some right. After a
// restart it waits until the queue knows which of its messages are in flight.
func (a *Actor) Describe(name string, allowed access.Verdict) (info QueueInfo, err error) {
	err = a.withRevived(name, allowed, func(q *Queue, _ int64) error {
		info = q.info()
		return nil
	})
	return info, err
}
