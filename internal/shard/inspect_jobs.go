package shard

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// This file reports a queue's keys, limits and de-duplication, and checks nobody's rights.

// JobInfo is a queue's keys, limits and de-duplication at one moment. A stream has only the last.
type JobInfo struct {
	queue.JobStatus
	// IDs counts those that are remembered to drop repeats.
	IDs int64
	// IDsFull says that new ids are refused, because their share of memory is full.
	IDsFull bool
}

func (q *Queue) jobInfo() (info JobInfo) {
	switch engine := q.engine.(type) {
	case *queueEngine:
		info = JobInfo{engine.JobStatus(), engine.IDs(), engine.IDsFull()}
	case *streamEngine:
		info = JobInfo{IDs: engine.IDs(), IDsFull: engine.IDsFull()}
	}
	return info
}

// HasJobs reports whether the queue has keys, a limit or de-duplication, or has had some work of theirs to show.
func (i *QueueInfo) HasJobs() bool {
	return i.HasKeys || i.Totals.Repeats > 0 || i.Totals.Limited != queue.Limited{} || hasJobSetting(i.Arguments) || hasJobSetting(i.Definition)
}

func hasJobSetting(settings message.Table) bool {
	for name := range settings.All() {
		if queue.IsJobSetting(name) {
			return true
		}
	}
	return false
}

// TopKeys returns the keys of a queue that have the most messages waiting. It costs more than a QueueInfo, so no list has them.
func (v *VHost) TopKeys(name string) (keys []queue.KeyStatus, err error) {
	err = v.inspectQueue(name, func(q *Queue) error {
		if engine, isQueue := q.engine.(*queueEngine); isQueue {
			keys = engine.TopKeys(v.shard.now())
		}
		return nil
	})
	return keys, err
}

func (q *Queue) isUnbound(c *queue.Consumer) bool {
	engine, isQueue := q.engine.(*queueEngine)
	return isQueue && engine.Unbound(c)
}

// AutoAckConsumers counts those that no limit on concurrency can bind. It is for a function that InspectQueues calls.
func (q *Queue) AutoAckConsumers() (count int) {
	for sub := range q.subscriptions {
		if sub.consumer.AutoAck {
			count++
		}
	}
	return count
}
