// Package stream is the state of one stream: a partitioned log, its readers and
// their groups. Like package queue it takes no lock and reads no clock, and a
// caller changes it with any number of calls, then calls Advance once.
package stream

import (
	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// A stream stores its own copy of a message, so a wide fan-out of a large one
// could outgrow a commit. Past the first limit a message is refused. One that has
// no publisher to refuse it to, such as a dead letter, is taken up to the second.
const maxCommitBytes, maxInsistedCommitBytes = 256 << 20, 2 << 30

const (
	// A loop over groups, readers or cursors stops after maxSteps, and the next call goes on with it,
	// since the caller holds the gate. A step is about the work of moving a cursor to another list.
	maxSteps = 16 << 10
	// These weigh other work against a step.
	stepsPerGroup, stepsPerDelay, slotsPerStep = 16, 8, 8
)

// Stream is one stream.
type Stream struct {
	store    *store.Store
	id       uint64
	log      *store.Log
	settings settings
	ids      queue.Window
	// unkeyed is the partition for the next message without a key.
	unkeyed int

	groups map[string]*group
	// readers has those who are subscribed, and those who have left with deliveries to settle.
	readers               map[*queue.Consumer]*reader
	subscribed, ungrouped int
	exclusive             bool
	recent                *reader // the last one looked up
	runnable              ring[reader]
	starved, beingServed  ring[reader]   // wait for a read to start, and to end
	atEnd                 []ring[cursor] // by partition
	behind                ring[cursor]   // were at an end that has moved since
	handovers             ring[cursor]   // the longest wait first
	delays                heap.Heap[*cursor]

	saver     saver
	retention pacer
	memory    accounts
	// steps counts the work of the loop that is running. See maxSteps.
	steps int

	totals          queue.Totals
	paused, deleted bool
}

// New returns a stream, which claims its part of what was recovered, if that is
// not nil. The owner is woken whenever a commit lets the stream go on.
func New(st *store.Store, id uint64, spec queue.Spec, policy message.Table, recovered *store.Recovered, owner store.Waiter, now int64) *Stream {
	s := &Stream{store: st, id: id, settings: newSettings(spec, policy).within(st.Format()), groups: map[string]*group{}, readers: map[*queue.Consumer]*reader{}}
	s.atEnd = make([]ring[cursor], s.settings.partitions)
	s.memory, s.delays = newAccounts(st.Shares()), newDelays()
	s.ids = queue.NewWindow(st, id, s.settings.deduplicationWindow, recovered)
	s.log = recovered.ClaimLog(id, owner)
	if s.log == nil {
		s.log = st.NewLog(id, s.settings.partitions, owner, now)
	}
	for _, b := range recovered.Bookmarks(id) {
		s.keepGroup(newGroup(b.Name, b.Numbers[0], b.Numbers[1:]))
	}
	return s
}

// Configure applies a change of policy, and reports whether it made a difference.
func (s *Stream) Configure(spec queue.Spec, policy message.Table, now int64) (changed bool) {
	before := s.settings
	s.settings = newSettings(spec, policy).within(s.store.Format())
	s.ids.SetLength(s.settings.deduplicationWindow, now)
	return s.settings != before
}

// Persists is true of every message.
func (s *Stream) Persists(message.Message) bool { return true }

// IDs returns how many ids the stream remembers.
func (s *Stream) IDs() int64 { return s.ids.Count() }

// IDsFull reports whether the stream refuses messages with new ids, for want of memory.
func (s *Stream) IDsFull() bool { return s.settings.deduplicationWindow > 0 && s.ids.Full() }

// Enqueue appends a message, unless it is a repeat, or there is no room for its id or in the commit.
func (s *Stream) Enqueue(a queue.Arrival, now int64, _ *queue.Effects) queue.Admission {
	id, admission := s.ids.Check(a, now)
	if admission != queue.Admitted {
		return s.totals.TurnAway(admission)
	}
	if pending := s.store.Pending(); pending > maxInsistedCommitBytes || pending > maxCommitBytes && !a.Insist {
		return s.totals.TurnAway(queue.NoRoom)
	}
	s.ids.Take(id, now, true)
	s.Append(a.Message, now)
	return queue.Admitted
}

// Fits reports whether the open commit has room for so many more bytes of messages that are given to Append.
func (s *Stream) Fits(bytes int64) bool { return s.store.Pending()+bytes <= maxInsistedCommitBytes }

// Append adds a message without any check.
func (s *Stream) Append(arrived message.Message, now int64) {
	m := arrived
	var key message.Value
	for name, value := range arrived.Headers().All() {
		if name == queue.PartitionKeyHeader && !key.Present() {
			key = value
		} else if (name == OffsetHeader || name == PartitionHeader) && m == arrived {
			// It was read from a stream, and will be delivered with its place in this one.
			m = m.WithHeaders(message.Field{Name: OffsetHeader}, message.Field{Name: PartitionHeader})
		}
	}
	s.rollIfDue(now)
	s.log.Append(s.choosePartition(m, key), m, now)
	s.totals.Published++
}

func (s *Stream) choosePartition(m message.Message, header message.Value) int {
	count := s.settings.partitions
	if count == 1 {
		return 0
	}
	if s.settings.byRoutingKey {
		return partitionOf(m.Key(), count)
	}
	if key, found := queue.KeyText(header); found {
		return partitionOf(key, count)
	}
	chosen := s.unkeyed
	s.unkeyed = (chosen + 1) % count
	return chosen
}

// Advance does all that the stream's state and the time call for, up to a bound.
func (s *Stream) Advance(now int64, effects *queue.Effects) {
	*effects = queue.Effects{Sinks: effects.Sinks, WakeAt: store.Never}
	if s.deleted {
		return
	}
	s.log.Refresh(s.subscribed > 0, s.grown)
	nextDeadline := min(s.forceHandovers(now), s.endDelays(now))
	s.deliver(effects)
	effects.WakeAt = min(nextDeadline, s.retain(now), s.savePositions(now), s.ids.Advance(now))
	effects.Unfinished = nextDeadline <= now || !s.behind.empty() || !s.saver.inRound.empty() ||
		!s.starved.empty() || !s.paused && !s.runnable.empty()
	if s.subscribed == 0 {
		s.log.Evict(0, 0)
	}
	effects.Resident = s.log.Tidy()
}

// Shed frees the pages in memory, and returns what they took.
func (s *Stream) Shed() (resident int) {
	defer s.log.Evict(0, 0)
	return s.log.Tidy()
}

// Ready returns how many messages the stream has, and their bytes.
func (s *Stream) Ready() (count, bytes int64) {
	if s.deleted {
		return 0, 0
	}
	for p := range s.settings.partitions {
		count += int64(s.log.Next(p) - s.log.First(p))
	}
	return count, s.log.Bytes()
}

// Counts calls every message ready: reading one does not change its state.
func (s *Stream) Counts() queue.Counts {
	ready, _ := s.Ready()
	return queue.Counts{Ready: ready}
}

// Totals returns what the stream has done.
func (s *Stream) Totals() queue.Totals { return s.totals }

// Pause stops or resumes deliveries.
func (s *Stream) Pause(paused bool) { s.paused = paused }

// Paused reports whether deliveries are stopped.
func (s *Stream) Paused() bool { return s.paused }

// Deleted reports whether Delete was called.
func (s *Stream) Deleted() bool { return s.deleted }

// Delete removes the log and the groups, and returns the consumers that there were.
// Its cost does not depend on the number of groups. Later calls do nothing.
func (s *Stream) Delete() (consumers []*queue.Consumer) {
	for consumer, r := range s.readers {
		if r.subscribed {
			consumers = append(consumers, consumer)
		}
	}
	if len(s.groups) > 0 {
		s.store.DropBookmarks(s.id)
	}
	s.log.Drop()
	s.ids.Drop()
	s.memory.refundAll()
	s.groups, s.readers, s.recent, s.saver = nil, nil, nil, saver{}
	s.delays, s.subscribed, s.deleted = newDelays(), 0, true
	return consumers
}
