package store

import (
	"iter"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A lane is the one structure that holds queued messages. A queue has one for
// each priority in use, and an MQTT session has one.
//
// Each message gets the next number of the lane, its sequence. A cursor runs along
// the sequences and never goes back. The messages ahead of it are waiting. Head
// shows the first, and Take moves the cursor past it. A taken message is known by a
// Ref until Settle removes it, and they may be settled in any order. To requeue a
// message, the owner keeps its Ref and offers it again: the lane is not told.
//
//	lowWater          cursor                                  next
//	|                 |                                       |
//	[ x . x ] [ . x x m m ] [ m m m ] ( on disk only ) [ m m ]
//	`------- taken -------' `-window' `----- gap ----' `spill'
//
//	[ ] a chunk     . settled     x taken     m waiting
//
// No call waits for the disk. A change marks its chunk, and the next seal collects
// what is marked (lane_commit.go). What is not in memory is asked for (read.go).
// paging.go decides what stays in memory, lane_memory.go counts it, and
// lane_expiry.go and lane_oldest.go find what has expired and what is oldest without reading the gap.

// Lane is a first-in, first-out sequence of messages, of any length, in bounded
// memory. In order of sequence its chunks are
//
//	taken   the cursor has entered them, and some entry is not yet settled
//	window  in memory, next in line
//	gap     on disk only, and known only as a range
//	spill   in memory until they are written, then added to the gap
//
// Its owner serialises all calls, and holds the gate for each.
type Lane struct {
	commitWatch
	series  Series
	durable bool
	// keepsAll makes every message persistent, whatever its delivery mode.
	keepsAll bool
	// storesFirst keeps a persistent message from consumers until it is committed.
	storesFirst bool
	odds        packingOdds
	// fence is nil unless FenceEnd has been called lately.
	fence *commitFence
	// line is nil unless the lane is one. See line.go.
	line *lineFacts

	oldest, newest *chunk // the ends of the taken list
	current        *chunk // the taken chunk that the cursor is in, or nil
	window, spill  []*chunk
	gap            gap
	tail           *chunk // open for appends, or nil

	cursor uint64 // all before it is taken or settled
	next   uint64 // the sequence of the next append
	// Transient entries before firstOfRun were spilled by an earlier run, and are dropped when read.
	firstOfRun uint64

	waiting, taken tally
	mark           deliveryMark
	ceiling        ceiling
	// early holds the messages that expire before one ahead of them, with their
	// bodies, so that expiring them reads no chunk. See lane_expiry.go.
	early *dueSet

	entryTimes
	deadLetters
	paging
	laneChanges
}

// NewLane returns an empty lane. The owner is woken whenever a commit lets the
// lane go on with something that it had to refuse.
func (s *Store) NewLane(series Series, durable bool, owner Waiter) *Lane {
	s.shares.Lanes.Charge(laneBytes)
	return &Lane{commitWatch: commitWatch{store: s, owner: owner}, series: series, durable: durable}
}

// StartAt gives a new lane its first sequence. That must lie beyond any that an earlier lane of its number had: see Lane.Free.
func (l *Lane) StartAt(sequence uint64) { l.cursor, l.next = sequence, sequence }

func (l *Lane) adopt(owner Waiter) {
	l.owner = owner
	if l.early != nil {
		l.early.owner = owner
	}
}

// Number returns the lane's number among its owner's.
func (l *Lane) Number() uint16 { return l.series.Number }

// Count returns how many messages are waiting to be taken.
func (l *Lane) Count() int64 { return l.waiting.count }

// Bytes returns the body bytes of the messages that are waiting to be taken.
func (l *Lane) Bytes() int64 { return l.waiting.bytes }

// Unsettled returns how many messages were taken and are not settled.
func (l *Lane) Unsettled() int64 { return l.taken.count }

// UnsettledBytes returns the body bytes of those messages.
func (l *Lane) UnsettledBytes() int64 { return l.taken.bytes }

// Append adds a message at the end, for an owner that does not care when messages came.
func (l *Lane) Append(entry Entry, attempts uint32) { l.AppendAt(entry, attempts, 0) }

// AppendAt adds a message at the end, with the time that it entered its queue.
func (l *Lane) AppendAt(entry Entry, attempts uint32, entered Stamp) {
	early := l.admitDeadline(entry.Deadline)
	size := entry.footprint()
	c := l.tail
	if c == nil || c.count == maxChunkEntries || c.size+size > maxChunkBytes {
		c = l.startChunk()
	}
	if entry.SharedID != 0 {
		c.shared = true
		c.cached += l.store.bodies.hold(&entry)
	}
	index := c.count
	c.entries = append(c.entries, entry)
	c.count++
	c.live++
	c.size += size
	if c.place == inWindow {
		l.windowBytes += size
	}
	if attempts > 0 {
		c.attempts = withAt(c.attempts, index, attempts)
	}
	if early {
		c.earlyDue = withAt(c.earlyDue, index, entry.Deadline)
		l.earlySet().expect(Moment{entry.Deadline, l.next})
		if entry.Deadline <= l.expiredUpTo {
			// The clock has stepped back. Browsing skips what is due before expiredUpTo, and must not skip this message.
			l.expiredUpTo = entry.Deadline - 1
			l.gapVersion++
		}
	}
	traits := l.traitsOf(entry.Message)
	persistent := traits&isPersistent != 0
	if entered != l.latest || c.times.last() != newEntryTime(entered, 0) { // Most messages come in the same millisecond as the last.
		c.times.add(index, l.admitTime(entered, persistent))
	}
	l.account(c)
	c.persistent = c.persistent || persistent
	if traits&isDeadLetter != 0 {
		l.noteLetter(l.next)
	}
	l.waiting.add(1, int64(len(entry.Message.Body())), traits)
	l.next++
	if c.dirty {
		l.store.addPending(size)
	} else if persistent || early || c.place == inSpill {
		l.store.addPending(c.size)
		l.touchChunk(c)
	}
}

// KeepAll makes the lane treat transient messages as persistent. It must be
// called before any other use of the lane, in every run.
func (l *Lane) KeepAll() { l.keepsAll = true }

// KeepNone makes a recovered lane that of an owner who is not durable. It must be called before any other use of the lane.
func (l *Lane) KeepNone() { l.durable = false }

// StoreFirst says whether a persistent message must be committed before it is delivered. In a cluster it always must.
func (l *Lane) StoreFirst(must bool) { l.storesFirst = must }

func (l *Lane) persists(m message.Message) bool { return l.durable && (l.keepsAll || m.Persistent()) }

// lowWater returns a sequence before which the lane has no chunk.
func (l *Lane) lowWater() uint64 {
	if l.oldest != nil {
		return l.oldest.first
	}
	return l.cursor
}

// Span returns a sequence before which all is settled, and that of the next append.
func (l *Lane) Span() (low, next uint64) { return l.lowWater(), l.next }

// Head returns the first waiting message. It reports false if there is none, or
// if it has to be read first; NeedsRead then says so. See also FenceEnd.
func (l *Lane) Head() (message.Message, Ref, bool) {
	if !l.seekHead() {
		l.wantsPage = l.wantsPage || l.waiting.count > 0
		return message.Message{}, Ref{}, false
	}
	c := l.current
	if c.entries == nil {
		l.want(c)
		return message.Message{}, Ref{}, false
	}
	if l.fence != nil && l.headFenced() {
		return message.Message{}, Ref{}, false
	}
	index := l.cursor - c.first
	m := c.entries[index].Message
	return m, Ref{c, c.entries[index].Deadline, entryFacts{uint32(len(m.Body())), uint8(index), l.traitsOf(m)}, 0}, true
}

// seekHead moves the cursor to the first waiting entry, unless that is in the gap.
func (l *Lane) seekHead() bool {
	for l.waiting.count > 0 {
		if c := l.current; c != nil {
			for ; l.cursor < c.end(); l.cursor++ {
				if !c.settled.has(int(l.cursor - c.first)) {
					return true
				}
			}
		}
		if !l.enterNextChunk() {
			break
		}
	}
	return false
}

// Take removes the message that Head has just returned from the waiting ones.
func (l *Lane) Take(ref Ref) {
	l.cursor++
	l.waiting.add(-1, ref.BodySize(), ref.traits)
	l.taken.add(1, ref.BodySize(), ref.traits)
}

// Message returns a taken message. It reports false if it has to be read first.
func (l *Lane) Message(ref Ref) (message.Message, bool) {
	if ref.chunk.entries == nil {
		l.want(ref.chunk)
		return message.Message{}, false
	}
	return ref.chunk.entries[ref.index].Message, true
}

// Taken yields the places of the messages that were taken and are not settled.
func (l *Lane) Taken() iter.Seq[Place] {
	return func(yield func(Place) bool) {
		for c := l.oldest; c != nil; c = c.next {
			for i := 0; i < c.count && c.first+uint64(i) < l.cursor; i++ {
				if !c.settled.has(i) && !yield(Place{c, i}) {
					return
				}
			}
		}
	}
}

// SetAttempts records how often a taken message was delivered and came back.
func (l *Lane) SetAttempts(ref Ref, attempts uint32) {
	c := ref.chunk
	c.attempts = withAt(c.attempts, int(ref.index), attempts)
	l.account(c)
	if ref.traits&isPersistent != 0 {
		l.touchChunk(c)
	}
}

// Settle removes a taken message for good.
func (l *Lane) Settle(ref Ref) {
	l.taken.add(-1, ref.BodySize(), ref.traits)
	if l.stragglers.histogram != nil {
		l.forgetStraggler(ref.entryTime())
	}
	l.settleEntry(ref.chunk, int(ref.index), ref.BodySize())
}

func (l *Lane) settleEntry(c *chunk, index int, bodySize int64) {
	c.settled.set(index)
	c.live--
	if c.written != 0 {
		if due := c.earlyDueAt(index); due != 0 {
			l.early.remove(Moment{due, c.first + uint64(index)}, int(bodySize))
		}
		if c.persistent || c.live == 0 {
			l.touchChunk(c)
		}
	}
	if c.live == 0 {
		l.retire(c)
	}
}

// settleFrom settles what is live in a chunk from an index on, leaving the tallies to the caller.
func (l *Lane) settleFrom(c *chunk, index int) {
	for ; index < c.count; index++ {
		if !c.settled.has(index) {
			l.settleEntry(c, index, 0)
		}
	}
}
