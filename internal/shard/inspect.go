package shard

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

// The methods in this file report queues and consumers, and check nobody's rights.

// InspectionSlice is how many queues or exchanges are looked at in one hold of the gate, which a commit has to wait for.
const InspectionSlice = 128

// QueueInfo is a queue at one moment.
type QueueInfo struct {
	// ID tells the queue from an earlier one of the same name.
	ID    uint64
	VHost string
	// Spec has the Rules of the Attributes.
	queue.Spec
	Attributes attribute.Set
	Governance
	// Owner names the connection of an exclusive queue.
	Owner string
	queue.Counts
	ReadyBytes, UnackedBytes int64
	// NewDelayed are those of the Delayed that await their first delivery.
	NewDelayed int64
	// Scheduled counts the messages that wait for the queue at the default exchange. They are not in it.
	Scheduled int64
	// DeadLetters are among the Ready. While CountingDeadLetters, there may be more.
	DeadLetters         int64
	CountingDeadLetters bool
	// DeadLetterTo means nothing without HasDeadLetterTarget.
	DeadLetterTo        dlx.Target
	HasDeadLetterTarget bool
	Consumers           int
	// LongPollWorkers are the Receives that wait, which are also among the Consumers, and those that still have a lease.
	LongPollWorkers int
	// OldestAge and HeadTimestamp are queue.Queue's, and 0 for a stream.
	OldestAge     time.Duration
	HeadTimestamp int64
	// StalledFor is queue.Queue's, and 0 for a stream.
	StalledFor time.Duration
	// Utilisation is queue.Queue's, and 0 for a stream.
	Utilisation float64
	Paused      bool
	// DeliveryLimit is -1 for none.
	DeliveryLimit int64
	Totals        queue.Totals
	JobInfo
}

// ConsumerInfo is a subscription at one moment.
type ConsumerInfo struct {
	VHost, Queue string
	// Connection names a Client, and Channel is the number of one of its channels.
	Connection, User   string
	Channel            int
	Tag                string
	Arguments          message.Table
	Prefetch, Unacked  int
	AutoAck, Exclusive bool
	// Active is false while it stands by for a single active consumer, or for a partition.
	Active bool
	// Unbound says that the queue limits concurrency, and that this consumer escapes the limit because it needs no acks.
	Unbound bool
}

// InspectQueues calls a function on each of some queues, with its lock held, a slice
// in each hold of the gate. A queue may have been deleted since it was listed.
func (v *VHost) InspectQueues(queues []*Queue, visit func(*Queue)) {
	for slice := range slices.Chunk(queues, InspectionSlice) {
		v.shard.View(func() {
			for _, q := range slice {
				q.driver.Lock()
				visit(q)
				q.driver.Unlock()
			}
		})
	}
}

// inspectQueue is InspectQueues for the one queue of a name.
func (v *VHost) inspectQueue(name string, visit func(*Queue) error) (err error) {
	v.shard.View(func() {
		q, missing := v.Queue(name)
		if missing != nil {
			err = missing
			return
		}
		q.driver.Lock()
		defer q.driver.Unlock()
		err = visit(q)
	})
	return err
}

// listQueues is AllQueues for a caller outside the gate.
func (v *VHost) listQueues() (queues []*Queue) {
	v.shard.View(func() { queues = v.AllQueues() })
	return queues
}

func (q *Queue) info() QueueInfo {
	info := QueueInfo{
		ID: q.id, VHost: q.vhost.name, Spec: q.SpecInForce(), Attributes: q.Attributes(), Governance: q.governance, Counts: q.engine.Counts(),
		Consumers: q.engine.ConsumerCount(), Paused: q.engine.Paused(), Totals: q.engine.Totals(), JobInfo: q.jobInfo(),
	}
	info.Scheduled = q.vhost.schedule.CountFor(q.spec.Name)
	_, info.ReadyBytes = q.engine.Ready()
	if q.owner != nil {
		info.Owner = q.owner.connection
	}
	return q.engine.describe(info, q.vhost.shard.now())
}

// EachQueue yields the queues that the vhost has now, in order of name, less those that are deleted
// before they are reached. It holds one pointer for each queue and reads them a slice at a time.
// It yields outside the gate, so the caller may be as slow as it likes.
func (v *VHost) EachQueue() iter.Seq[QueueInfo] {
	queues := v.listQueues()
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.spec.Name, b.spec.Name) })
	return func(yield func(QueueInfo) bool) {
		infos := make([]QueueInfo, 0, min(len(queues), InspectionSlice))
		for slice := range slices.Chunk(queues, InspectionSlice) {
			infos = infos[:0]
			v.InspectQueues(slice, func(q *Queue) {
				if !q.engine.Deleted() {
					infos = append(infos, q.info())
				}
			})
			for _, info := range infos {
				if !yield(info) {
					return
				}
			}
		}
	}
}

// QueueInfo returns one queue, and its consumers in order of tag.
func (v *VHost) QueueInfo(name string) (info QueueInfo, consumers []ConsumerInfo, err error) {
	err = v.inspectQueue(name, func(q *Queue) error {
		info, consumers = q.info(), q.appendConsumers(nil)
		return nil
	})
	slices.SortFunc(consumers, compareConsumers)
	return info, consumers, err
}

func compareConsumers(a, b ConsumerInfo) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Tag, b.Tag), cmp.Compare(a.Connection, b.Connection), cmp.Compare(a.Channel, b.Channel))
}

func (sub *Subscription) info() ConsumerInfo {
	q, c := sub.queue, sub.consumer
	return ConsumerInfo{
		q.vhost.name, q.spec.Name, sub.actor.connection, sub.actor.User(), c.Channel, c.Tag, c.Arguments(),
		c.Prefetch, q.engine.Unsettled(c), c.AutoAck, c.Exclusive, q.engine.Active(c), q.isUnbound(c),
	}
}

func (q *Queue) appendConsumers(consumers []ConsumerInfo) []ConsumerInfo {
	for sub := range q.subscriptions {
		consumers = append(consumers, sub.info())
	}
	return consumers
}

// Consumers returns the vhost's consumers, in order of queue and tag.
func (v *VHost) Consumers() (consumers []ConsumerInfo) {
	v.InspectQueues(v.listQueues(), func(q *Queue) { consumers = q.appendConsumers(consumers) })
	slices.SortFunc(consumers, compareConsumers)
	return consumers
}

// Sums is a vhost at one moment, with sums over its queues.
type Sums struct {
	queue.Counts
	// InStreams is the part of Ready that streams keep.
	InStreams int64
	Scheduled int64
	// Census counts some of the Scheduled.
	Census                       schedule.Census
	Queues, Exchanges, Consumers int
	Totals                       Totals
}

// Sums looks at every queue.
func (v *VHost) Sums() (sums Sums) {
	var queues []*Queue
	v.shard.View(func() {
		queues = v.AllQueues()
		sums = Sums{Queues: len(queues), Exchanges: v.exchanges.Len(), Totals: v.counters.totals()}
	})
	for _, count := range v.ScheduledCounts() {
		sums.Scheduled += count
	}
	sums.Census = v.schedule.Census()
	// A queue that is deleted meanwhile keeps its totals, so the sums never fall.
	v.InspectQueues(queues, func(q *Queue) {
		counts := q.engine.Counts()
		sums.Add(counts)
		if _, isStream := q.engine.(*streamEngine); isStream {
			sums.InStreams += counts.Ready
		}
		sums.Totals.Queues.Add(q.engine.Totals())
		sums.Consumers += q.engine.ConsumerCount()
	})
	return sums
}

// ScheduledCounts returns how many messages wait at each exchange. The caller must not hold the gate.
func (v *VHost) ScheduledCounts() (counts map[string]int64) {
	v.shard.View(func() { counts = v.schedule.Counts() })
	return counts
}

// The methods below are for a function that InspectQueues calls.

// Deleted reports whether the queue has been deleted.
func (q *Queue) Deleted() bool { return q.engine.Deleted() }

// Governance returns what the queue's policies say.
func (q *Queue) Governance() Governance { return q.governance }

// ConsumerCount counts the consumers, and the Receives that wait.
func (q *Queue) ConsumerCount() int { return q.engine.ConsumerCount() }

// Excess returns what the queue would give up at once under another policy.
func (q *Queue) Excess(policy message.Table) queue.Excess {
	return q.engine.Excess(q.SpecInForce(), policy, q.vhost.shard.now())
}
