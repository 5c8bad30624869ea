package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/queue"
)

// The methods in this file report vhosts and the broker as a whole, and check nobody's rights.

// VHostInfo is a vhost at one moment.
type VHostInfo struct {
	VHost
	// Counts sums the vhost's queues.
	queue.Counts
	// InStreams is the part of Ready that streams keep.
	InStreams                    int64
	Scheduled                    int64
	Queues, Exchanges, Consumers int
	// Sessions are MQTT's, and InSessions the messages that they hold.
	Sessions   int
	InSessions int64
	Totals     Totals
}

// VHostSettings returns a vhost's record. Unlike VHost, it visits no queue.
func (b *Broker) VHostSettings(name string) (_ VHost, exists bool) {
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	return lookup[VHost](b.records, Key{Kind: KindVHost, VHost: name})
}

// VHost returns one vhost, with sums over its queues.
func (b *Broker) VHost(name string) (info VHostInfo, err error) {
	var queues []*Queue
	err = b.inspect(name, func(v *vhost) error {
		info, queues = v.info()
		return nil
	})
	b.addQueues(&info, queues)
	return info, err
}

// info leaves the sums over the queues and sessions that it returns to addQueues.
func (v *vhost) info() (VHostInfo, []*Queue) {
	queues := v.allQueues()
	info := VHostInfo{VHost: v.described(), Queues: len(queues), Exchanges: v.exchanges.Len(), Sessions: len(v.subscribers), Totals: v.counters.totals()}
	for _, sub := range v.subscribers {
		queues = append(queues, sub.Queue)
	}
	for sub := range v.ending {
		queues = append(queues, sub.Queue)
	}
	for _, count := range v.scheduler.counts() {
		info.Scheduled += count
	}
	return info, queues
}

func (b *Broker) addQueues(info *VHostInfo, queues []*Queue) {
	// A queue that is deleted meanwhile keeps its totals, so the sums never fall.
	b.visitQueues(queues, func(q *Queue) {
		if q.subscriber != nil {
			info.Totals.Queues.Add(q.subscriber.mailbox.Totals())
			info.InSessions += q.subscriber.mailbox.Backlog()
			return
		}
		counts := q.engine.Counts()
		if info.Add(counts); q.stream != nil {
			info.InStreams += counts.Ready
		}
		info.Totals.Queues.Add(q.engine.Totals())
		info.Consumers += q.engine.ConsumerCount()
	})
}

// Footprint is what the broker takes, in bytes.
type Footprint struct {
	// Paged is the messages in memory.
	Paged int64
	// DiskFree is negative if it cannot be told.
	Disk, DiskFree int64
}

// Footprint returns what the broker takes now.
func (b *Broker) Footprint() Footprint {
	used, free := b.store.DiskUsage()
	return Footprint{b.store.Resident(), used, free}
}

// StartedAt returns when the broker was opened, by the real clock.
func (b *Broker) StartedAt() time.Time { return b.startedAt }

// DeletedVHosts returns the totals of the vhosts that have gone, for sums that must never fall.
func (b *Broker) DeletedVHosts() Totals {
	var info VHostInfo
	var queues []*Queue
	b.store.Gate.RLock()
	if b.emptying != nil {
		info, queues = b.emptying.info()
	}
	info.Totals.Add(b.deletedVHosts)
	b.store.Gate.RUnlock()
	b.addQueues(&info, queues)
	return info.Totals
}
