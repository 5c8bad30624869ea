package stream

import (
	"cmp"
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

const (
	// One Advance delivers at most so much, counting messageCost for each message.
	sliceBytes, messageCost = 1 << 20, 64
	// A reader goes on to its next partition after so many messages, and the stream to its next reader.
	turnLength = 256
	// maxWants is how many readers one read from the disk is for.
	maxWants = 32
)

// reader is a consumer of the stream. One without a group has a nameless group to itself.
type reader struct {
	// link is in runnable, starved or beingServed, or in none while the reader has no room or nothing to read.
	link[reader]
	consumer *queue.Consumer
	group    *group
	// ready has the cursors that it owns and that may have something for it.
	ready ring[cursor]
	owned int

	// slots are its unsettled deliveries, but for those listed in free. A queue.Ref holds an index.
	slots []slot
	free  []uint16

	subscribed, stalled bool
}

type slot struct {
	// cursor is nil unless the delivery keeps a partition from other members.
	cursor *cursor
	offset uint64
	// void is set when the group is moved: the outcome no longer bears on its position.
	void bool
}

func (r *reader) unsettled() int { return len(r.slots) - len(r.free) }

func (r *reader) hasRoom() bool {
	return r.subscribed && !r.stalled && r.unsettled() < min(r.consumer.Prefetch, math.MaxUint16)
}

// cursor is a group's place in one partition.
type cursor struct {
	// link is in its owner's ready, in atEnd or in handovers, or in none while it has no owner.
	link[cursor]
	partition int
	next      uint64
	// returned go before next. They are sorted, the lowest last, unless jumbled.
	returned []uint64
	jumbled  bool
	run      int // deliveries in this turn

	// Invariant: only holder has deliveries that are tied to this cursor, held of
	// them, and no other reader is given any until held is 0.
	owner, holder *reader
	held          int
	waitingSince  int64 // for a handover, or 0
}

// peek returns the offset to deliver next. What retention has taken is counted as missed.
func (c *cursor) peek(g *group, first uint64) uint64 {
	if c.jumbled {
		slices.SortFunc(c.returned, func(a, b uint64) int { return cmp.Compare(b, a) })
		c.jumbled = false
	}
	if c.next < first {
		g.missed, c.next = g.missed+first-c.next, first
	}
	for ; len(c.returned) > 0; c.returned, g.missed = c.returned[:len(c.returned)-1], g.missed+1 {
		if lowest := c.returned[len(c.returned)-1]; lowest >= first {
			return lowest
		}
	}
	c.returned = nil
	return c.next
}

func (c *cursor) putBack(offset uint64) { c.returned, c.jumbled = append(c.returned, offset), true }

func (s *Stream) reader(consumer *queue.Consumer) *reader {
	if s.recent == nil || s.recent.consumer != consumer {
		s.recent = s.readers[consumer]
	}
	return s.recent
}

func (s *Stream) wake(r *reader) {
	if !r.listed() && r.hasRoom() && r.ready.first() != nil {
		s.runnable.toBack(&r.link)
	}
}

func (s *Stream) offer(c *cursor) {
	c.owner.ready.toBack(&c.link)
	s.wake(c.owner)
}

func (s *Stream) wakeAtEnd(partition int) {
	for c := s.atEnd[partition].first(); c != nil; c = s.atEnd[partition].first() {
		s.offer(c)
	}
}

// Resume tells the stream that a sink which refused a delivery has room again.
func (s *Stream) Resume(consumer *queue.Consumer) {
	if r := s.reader(consumer); r != nil {
		r.stalled = false
		s.wake(r)
	}
}

func (s *Stream) deliver(effects *queue.Effects) {
	for budget := sliceBytes; budget > 0 && !s.paused && s.runnable.first() != nil; {
		r := s.runnable.first()
		r.leave()
		if cost := s.serve(r); cost > 0 {
			budget, effects.Sinks = budget-cost, append(effects.Sinks, r.consumer.Sink)
		}
		s.wake(r)
	}
}

// due returns the cursor that a reader is to be served from next, or nil.
func (s *Stream) due(r *reader) (c *cursor, offset uint64) {
	for c = r.ready.first(); c != nil; c = r.ready.first() {
		if offset = c.peek(r.group, s.log.First(c.partition)); offset < s.log.Readable(c.partition) {
			return c, offset
		}
		s.atEnd[c.partition].toBack(&c.link)
	}
	return nil, 0
}

func (s *Stream) serve(r *reader) (cost int) {
	for count := 0; count < turnLength && cost < sliceBytes && r.hasRoom(); {
		c, offset := s.due(r)
		if c == nil {
			break
		}
		run := s.log.From(c.partition, offset)
		if len(run) == 0 {
			s.starved.toBack(&r.link)
			break
		}
		if len(c.returned) > 0 {
			run = run[:1]
		}
		for i := 0; i < len(run) && count < turnLength && cost < sliceBytes && r.hasRoom() && s.hand(r, c, run[i], offset+uint64(i)); i++ {
			count, cost = count+1, cost+run[i].Size()+messageCost
		}
		// A small prefetch is the sign of a slow reader, whose other partitions should not wait for a whole turn.
		if c.run >= min(turnLength, r.consumer.Prefetch) {
			c.run = 0
			r.ready.toBack(&c.link)
		}
	}
	return cost
}

func (s *Stream) hand(r *reader, c *cursor, m message.Message, offset uint64) (taken bool) {
	if len(r.free) == 0 {
		r.free, r.slots = append(r.free, uint16(len(r.slots))), append(r.slots, slot{})
	}
	index, again := r.free[len(r.free)-1], len(c.returned) > 0
	if !r.consumer.Sink.Deliver(queue.Delivery{
		Message: m, Ref: store.Ref{Slot: index}, Redelivered: again, Timeout: cmp.Or(r.consumer.Timeout(), s.settings.consumerTimeout),
		FromStream: true, Partition: uint16(c.partition), Offset: offset,
	}) {
		r.stalled = true
		return false
	}
	if r.free = r.free[:len(r.free)-1]; r.group.name != "" {
		r.slots[index], c.holder, c.held = slot{cursor: c, offset: offset}, r, c.held+1
	}
	if again {
		c.returned = c.returned[:len(c.returned)-1]
		s.totals.Redelivered++
	} else {
		c.next++
	}
	c.run++
	s.totals.Delivered++
	return true
}

// Settle ends a delivery. Outside a group that only frees its place under the prefetch limit.
func (s *Stream) Settle(consumer *queue.Consumer, ref queue.Ref, outcome queue.Outcome, now int64) {
	r := s.reader(consumer)
	if r == nil {
		return
	}
	if outcome == queue.Acked {
		s.totals.Acked++
	}
	if held := &r.slots[ref.Slot]; held.cursor != nil {
		s.release(r.group, held, outcome, now)
	}
	r.free = append(r.free, ref.Slot)
	s.wake(r)
	s.forgetIfDone(r)
}

// release unties a delivery from its cursor.
func (s *Stream) release(g *group, held *slot, outcome queue.Outcome, now int64) {
	c, returned := held.cursor, !held.void && outcome != queue.Acked && outcome != queue.Discarded
	if returned {
		c.putBack(held.offset)
	} else if s.markUnsaved(g); outcome == queue.Discarded {
		s.totals.Dropped.Rejected++
	}
	if *held, c.held = (slot{}), c.held-1; returned && c.owner == c.holder || c.held == 0 && c.waitingSince != 0 {
		s.review(c, now)
	}
}

// read brings in the pages that some starved readers wait for.
type read struct {
	*store.LogRead
	stream *Stream
}

// StartRead returns the read that the stream needs, or nil.
func (s *Stream) StartRead(int64) queue.Read {
	if s.deleted || s.starved.first() == nil {
		return nil
	}
	wanted := s.log.NewRead()
	for wants := 0; wants < maxWants && s.starved.first() != nil; {
		r := s.starved.first()
		s.beingServed.toBack(&r.link)
		if c, offset := s.due(r); c != nil && len(s.log.From(c.partition, offset)) == 0 {
			wanted.Want(c.partition, offset)
			wants++
		}
	}
	return read{wanted, s}
}

// Finish puts its readers first, so that they are served before their pages can be evicted.
func (r read) Finish(int64) error {
	for s := r.stream; s.beingServed.last() != nil; {
		s.runnable.toFront(&s.beingServed.last().link)
	}
	return r.Install()
}
