package broker

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// The methods in this file report queues and consumers, and check nobody's rights.

// inspectionSlice is how many queues or exchanges are looked at in one hold of the gate, which a commit has to wait for.
const inspectionSlice = 128

// QueueInfo is a queue at one moment.
type QueueInfo struct {
	// ID tells the queue from an earlier one of the same name.
	ID    uint64
	VHost string
	queue.Spec
	Governance
	// Owner names the connection of an exclusive queue.
	Owner string
	queue.Counts
	ReadyBytes, UnackedBytes int64
	// DeadLetters are among the Ready. While CountingDeadLetters, there may be more.
	DeadLetters         int64
	CountingDeadLetters bool
	// DeadLetterTo means nothing without HasDeadLetterTarget.
	DeadLetterTo        dlx.Target
	HasDeadLetterTarget bool
	Consumers           int
	// LongPollWorkers are the Receives that wait, which are also among the Consumers, and those that still have a lease.
	LongPollWorkers int
	// StalledFor is queue.Queue's, and 0 for a stream.
	StalledFor time.Duration
	// Utilisation is queue.Queue's, and 0 for a stream.
	Utilisation float64
	Paused      bool
	// DeliveryLimit is -1 for none.
	DeliveryLimit int64
	Totals        queue.Totals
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
}

func byName(vhostA, nameA, vhostB, nameB string) int {
	return cmp.Or(cmp.Compare(vhostA, vhostB), cmp.Compare(nameA, nameB))
}

// inspect runs a function on a vhost, inside the gate.
func (b *Broker) inspect(vhostName string, look func(*vhost) error) error {
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	v, err := b.vhost(vhostName)
	if err != nil {
		return err
	}
	return look(v)
}

// VHostNames returns the vhosts in order: all, or if user is not empty those that the user has a permission in.
func (b *Broker) VHostNames(user string) []string {
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b.vhosts)), func(name string) bool {
		return user != "" && b.vhosts[name].grants[user] == nil
	})
}

// visitQueues calls a function on each of some queues, with its lock held. It may have been deleted since.
func (b *Broker) visitQueues(queues []*Queue, visit func(*Queue)) {
	for slice := range slices.Chunk(queues, inspectionSlice) {
		b.store.Gate.RLock()
		for _, q := range slice {
			q.mu.Lock()
			visit(q)
			q.mu.Unlock()
		}
		b.store.Gate.RUnlock()
	}
}

func (v *vhost) allQueues() []*Queue {
	return slices.AppendSeq(make([]*Queue, 0, len(v.queues)), maps.Values(v.queues))
}

func (q *Queue) info() QueueInfo {
	info := QueueInfo{
		ID: q.id, VHost: q.vhost.name, Spec: q.spec, Governance: q.governance, Counts: q.engine.Counts(),
		Consumers: q.engine.ConsumerCount(), Paused: q.engine.Paused(), DeliveryLimit: -1,
		Totals: q.engine.Totals(),
	}
	if q.state != nil {
		info.DeliveryLimit, info.UnackedBytes = q.state.DeliveryLimit(), q.state.UnackedBytes()
		now := q.vhost.now()
		info.Utilisation, info.StalledFor = q.state.Utilisation(now), q.state.StalledFor(now)
		info.LongPollWorkers = info.Consumers - len(q.subscriptions) + q.state.Holders()
		info.DeadLetterTo, info.HasDeadLetterTarget = q.state.DeadLetterTarget(), q.state.HasDeadLetterTarget()
		letters, complete := q.state.DeadLetters()
		info.DeadLetters, info.CountingDeadLetters = letters, !complete
	}
	if _, info.ReadyBytes = q.engine.Ready(); q.owner != nil {
		info.Owner = q.owner.connectionName()
	}
	return info
}

func (s *Session) connectionName() string {
	if s.client == nil {
		return ""
	}
	return s.client.Name()
}

// Queues returns a vhost's queues, in no order.
func (b *Broker) Queues(vhostName string) ([]QueueInfo, error) {
	var queues []*Queue
	err := b.inspect(vhostName, func(v *vhost) error {
		queues = v.allQueues()
		return nil
	})
	infos := make([]QueueInfo, 0, len(queues))
	b.visitQueues(queues, func(q *Queue) {
		if !q.engine.Deleted() {
			infos = append(infos, q.info())
		}
	})
	return infos, err
}

// EachQueue yields the queues that a vhost has now, in order of name, less those that are deleted
// before they are reached. It holds one pointer for each queue and reads them a slice at a time.
// It yields outside the gate, so the caller may be as slow as it likes.
func (b *Broker) EachQueue(vhostName string) (iter.Seq[QueueInfo], error) {
	var queues []*Queue
	err := b.inspect(vhostName, func(v *vhost) error {
		queues = v.allQueues()
		return nil
	})
	if err != nil {
		return nil, err
	}
	// A queue's name never changes, so it is read without a lock.
	slices.SortFunc(queues, func(a, b *Queue) int { return cmp.Compare(a.spec.Name, b.spec.Name) })
	return func(yield func(QueueInfo) bool) {
		infos := make([]QueueInfo, 0, min(len(queues), inspectionSlice))
		for slice := range slices.Chunk(queues, inspectionSlice) {
			infos = infos[:0]
			b.visitQueues(slice, func(q *Queue) {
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
	}, nil
}

func (v *vhost) queue(name string) (*Queue, error) {
	if q := v.queues[name]; q != nil {
		return q, nil
	}
	return nil, fault.NotFound.Errorf("no %s", fault.Object("queue", name, v.name))
}

// Queue returns one queue, and its consumers in order of tag.
func (b *Broker) Queue(vhostName, name string) (info QueueInfo, consumers []ConsumerInfo, err error) {
	err = b.inspect(vhostName, func(v *vhost) error {
		q, err := v.queue(name)
		if err != nil {
			return err
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		info, consumers = q.info(), q.appendConsumers(nil)
		return nil
	})
	slices.SortFunc(consumers, compareConsumers)
	return info, consumers, err
}

func compareConsumers(a, b ConsumerInfo) int {
	return cmp.Or(byName(a.Queue, a.Tag, b.Queue, b.Tag), cmp.Compare(a.Connection, b.Connection), cmp.Compare(a.Channel, b.Channel))
}

func (sub *Subscription) info() ConsumerInfo {
	q, c := sub.queue, sub.consumer
	return ConsumerInfo{
		q.vhost.name, q.spec.Name, sub.session.connectionName(), sub.session.user, c.Channel, c.Tag, c.Arguments(),
		c.Prefetch, q.engine.Unsettled(c), c.AutoAck, c.Exclusive, q.engine.Active(c),
	}
}

func (q *Queue) appendConsumers(consumers []ConsumerInfo) []ConsumerInfo {
	for sub := range q.subscriptions {
		consumers = append(consumers, sub.info())
	}
	return consumers
}

// Consumers returns a vhost's consumers, in order of queue and tag.
func (b *Broker) Consumers(vhostName string) (consumers []ConsumerInfo, err error) {
	var queues []*Queue
	err = b.inspect(vhostName, func(v *vhost) error {
		queues = v.allQueues()
		return nil
	})
	b.visitQueues(queues, func(q *Queue) { consumers = q.appendConsumers(consumers) })
	slices.SortFunc(consumers, compareConsumers)
	return consumers, err
}
