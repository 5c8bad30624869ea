package shard

import (
	"sync/atomic"

	"github.com/cairnmq/cairnmq/queue"
)

// Totals counts what a vhost has done since the broker started.
type Totals struct {
	// Queues sums the vhost's queues, the deleted ones too.
	Queues queue.Totals
	// Received is all that was published, and Confirmed what its publisher was told is safe.
	Received, Confirmed int64
	// Unroutable messages are dropped, or returned if they are mandatory.
	UnroutableDropped, UnroutableReturned int64
	// A scheduled message is in the end released, cancelled or replaced, or is a series that ends.
	// ReleasedUnroutable are among the Released.
	Scheduled, Released, ReleasedUnroutable, Cancelled int64
	// DeadLettersDropped found no queue, or only full ones, under the at-most-once strategy.
	DeadLettersDropped int64
	ConnectionsOpened  int64
	// TapsMissed were for a Tap that had no room for them.
	TapsMissed int64
	Names      NameTotals
	// QueuesDeleted counts those that have gone in any way.
	QueuesDeleted int64
}

// NameTotals counts what has been done with named and recurring messages.
type NameTotals struct {
	// Replaced and Kept count the publishes that found a message waiting under their name, by what became of that.
	Replaced, Kept int64
	// RunsUnroutable are among the Runs. None of those is among the Released.
	Runs, RunsUnroutable int64
	// Missed counts the times that a series passed over one or more runs.
	Missed int64
}

func (t *NameTotals) add(other NameTotals) {
	t.Replaced += other.Replaced
	t.Kept += other.Kept
	t.Runs += other.Runs
	t.RunsUnroutable += other.RunsUnroutable
	t.Missed += other.Missed
}

type nameCounters struct{ replaced, kept, runs, runsUnroutable, missed atomic.Int64 }

func (c *nameCounters) totals() NameTotals {
	return NameTotals{c.replaced.Load(), c.kept.Load(), c.runs.Load(), c.runsUnroutable.Load(), c.missed.Load()}
}

// Add includes another vhost's totals.
func (t *Totals) Add(other Totals) {
	t.Queues.Add(other.Queues)
	t.Received += other.Received
	t.Confirmed += other.Confirmed
	t.UnroutableDropped += other.UnroutableDropped
	t.UnroutableReturned += other.UnroutableReturned
	t.Scheduled += other.Scheduled
	t.Released += other.Released
	t.ReleasedUnroutable += other.ReleasedUnroutable
	t.Cancelled += other.Cancelled
	t.DeadLettersDropped += other.DeadLettersDropped
	t.ConnectionsOpened += other.ConnectionsOpened
	t.TapsMissed += other.TapsMissed
	t.Names.add(other.Names)
	t.QueuesDeleted += other.QueuesDeleted
}

type counters struct {
	received, confirmed                                atomic.Int64
	unroutableDropped, unroutableReturned              atomic.Int64
	scheduled, released, releasedUnroutable, cancelled atomic.Int64
	deadLettersDropped, connectionsOpened, tapsMissed  atomic.Int64
	names                                              nameCounters
	// The gate guards the sum of the deleted queues, and their number.
	deletedQueues queue.Totals
	queuesDeleted int64
}

func (c *counters) totals() Totals {
	return Totals{
		c.deletedQueues, c.received.Load(), c.confirmed.Load(), c.unroutableDropped.Load(), c.unroutableReturned.Load(),
		c.scheduled.Load(), c.released.Load(), c.releasedUnroutable.Load(), c.cancelled.Load(),
		c.deadLettersDropped.Load(), c.connectionsOpened.Load(), c.tapsMissed.Load(), c.names.totals(), c.queuesDeleted,
	}
}

// traffic sums a Batch's run of publishes to one exchange, so that publishers
// do not contend for its counters at every message.
type traffic struct {
	exchange *Exchange
	in, out  int64
}

func (b *Batch) countPublish(x *Exchange, routed bool, copies int, mandatory bool) {
	if b.traffic.exchange != x {
		b.flushTraffic()
		b.traffic.exchange = x
	}
	b.traffic.in++
	b.traffic.out += int64(copies)
	switch {
	case routed:
	case mandatory:
		b.vhost.counters.unroutableReturned.Add(1)
	default:
		b.vhost.counters.unroutableDropped.Add(1)
	}
}

func (b *Batch) flushTraffic() {
	if t := b.traffic; t.exchange != nil {
		t.exchange.PublishedIn.Add(t.in)
		t.exchange.PublishedOut.Add(t.out)
		b.vhost.counters.received.Add(t.in)
		b.traffic = traffic{}
	}
}
