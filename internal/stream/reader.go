package stream

import (
	"cmp"
	"math"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// A stream may have a million cursors, so nothing here walks them. Each cursor and each reader is
// in at most one list, which says what it waits for, and an event moves only those that it concerns:
//
//	cursor:  atEnd --a commit--> behind --deliver--> its owner's ready --nothing left to read--> atEnd
//	reader:  runnable --its page is on disk--> starved --StartRead--> beingServed --Finish--> runnable
//
// A reader that has no room, or no ready cursor, is in no list until an ack, Resume or offer wakes it.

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
	// link is in runnable, starved, beingServed or its group's standby, or in none while the reader has no room or nothing to read.
	link[reader]
	consumer *queue.Consumer
	group    *group
	// ready has the cursors that it owns and that may have something for it.
	ready ring[cursor]
	owned int

	// slots are its unsettled deliveries, but for those listed in free. A queue.Ref holds an index.
	slots []slot
	free  []uint16

	subscribed bool
	// stalled is set while its sink has no room, and outOfSlots while there is no memory for another slot.
	stalled, outOfSlots bool
}

// slot is an unsettled delivery.
type slot struct {
	// cursor is nil unless the delivery keeps a partition from other members.
	cursor *cursor
	offset uint64
	// attempts is how often the group had given the message back before this delivery.
	attempts uint32
	// void is set when the group is moved: the outcome no longer bears on its position.
	void bool
}

func (r *reader) unsettled() int { return len(r.slots) - len(r.free) }

func (r *reader) hasRoom() bool {
	return r.subscribed && !r.stalled && !r.outOfSlots && r.unsettled() < min(r.consumer.Prefetch, math.MaxUint16)
}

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

// grown notes that a partition has more to read. Its cursors may be very many, and deliver wakes them.
func (s *Stream) grown(partition int) { s.behind.takeAll(&s.atEnd[partition]) }

// Resume tells the stream that a sink which refused a delivery has room again.
func (s *Stream) Resume(consumer *queue.Consumer) {
	if r := s.reader(consumer); r != nil {
		r.stalled = false
		s.wake(r)
	}
}

func (s *Stream) deliver(effects *queue.Effects) {
	s.steps = 0
	for ; s.steps < maxSteps && !s.behind.empty(); s.steps++ {
		s.offer(s.behind.first())
	}
	s.steps = 0
	for budget := sliceBytes; budget > 0 && s.steps < maxSteps && !s.paused && !s.runnable.empty(); s.steps++ {
		r := s.runnable.first()
		r.leave()
		if cost := s.serve(r); cost > 0 {
			budget -= cost
			effects.Sinks = append(effects.Sinks, r.consumer.Sink)
		}
		s.wake(r)
	}
}

// due returns the cursor that a reader is to be served from next, or nil.
func (s *Stream) due(r *reader) (*cursor, uint64) {
	for c := r.ready.first(); c != nil; c = r.ready.first() {
		switch offset := s.peek(r.group, c); {
		case c.inDelays.Listed():
			c.leave() // endDelays offers it again
		case offset < s.log.Readable(c.partition):
			return c, offset
		default:
			s.atEnd[c.partition].toBack(&c.link)
		}
		s.steps++
	}
	return nil, 0
}

// serve gives a reader its turn, and returns the cost of what it got.
func (s *Stream) serve(r *reader) (cost int) {
	for count := 0; count < turnLength && cost < sliceBytes && r.hasRoom(); {
		c, offset := s.due(r)
		if c == nil {
			s.shrinkSlots(r)
			break
		}
		messages := s.log.From(c.partition, offset)
		if len(messages) == 0 {
			s.starved.toBack(&r.link)
			break
		}
		if len(c.returned) > 0 {
			messages = messages[:1]
		}
		for i := 0; i < len(messages) && count < turnLength && cost < sliceBytes && r.hasRoom(); i++ {
			if !s.deliverOne(r, c, messages[i], offset+uint64(i)) {
				break
			}
			count++
			cost += messages[i].Size() + messageCost
		}
		// A small prefetch is the sign of a slow reader, whose other partitions should not wait for a whole turn.
		if c.inTurn >= min(turnLength, r.consumer.Prefetch) {
			c.inTurn = 0
			r.ready.toBack(&c.link)
		}
	}
	return cost
}

func (s *Stream) deliverOne(r *reader, c *cursor, m message.Message, offset uint64) (taken bool) {
	if len(r.free) == 0 && !s.addSlot(r) {
		r.outOfSlots = true
		return false
	}
	index, again := r.free[len(r.free)-1], len(c.returned) > 0
	var attempts uint32
	if again {
		attempts = c.returned[len(c.returned)-1].attempts
	}
	if attempts > 0 || again && c.returned[len(c.returned)-1].deferred {
		m = m.WithHeaders(message.Field{Name: "x-delivery-count", Value: message.Int(int64(attempts))})
	}
	taken = r.consumer.Sink.Deliver(queue.Delivery{
		Message: m, Ref: store.Ref{Slot: index}, Redelivered: again, Timeout: cmp.Or(r.consumer.Timeout(), s.settings.consumerTimeout),
		FromStream: true, Partition: uint16(c.partition), Offset: offset,
	})
	if !taken {
		r.stalled = true
		return false
	}
	r.free = r.free[:len(r.free)-1]
	if r.group.name != "" {
		r.slots[index] = slot{cursor: c, offset: offset, attempts: attempts}
		c.holder = r
		c.held++
	}
	if again {
		c.returned = c.returned[:len(c.returned)-1]
		s.totals.Redelivered++
	} else {
		c.next++
	}
	c.inTurn++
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
		s.untie(r.group, held, outcome, now)
	}
	s.freeSlot(r, ref.Slot)
	s.wake(r)
	s.forgetIfDone(r)
}

// untie ends a delivery as far as its group is concerned. Its slot stays taken until the reader settles it.
func (s *Stream) untie(g *group, held *slot, outcome queue.Outcome, now int64) {
	c, comesBack := held.cursor, !held.void && outcome != queue.Acked && outcome != queue.Discarded
	if comesBack {
		attempts := held.attempts
		if outcome == queue.Returned || outcome == queue.Failed {
			attempts++
		}
		s.setReturned(c, append(c.returned, returned{held.offset, attempts, outcome == queue.Deferred}))
		c.unsorted = true
	} else {
		s.markUnsaved(g)
	}
	if outcome == queue.Discarded {
		s.totals.Dropped.Rejected++
	}
	*held = slot{}
	c.held--
	if c.held == 0 {
		s.rewindIfShort(g, c)
	}
	if comesBack && c.owner == c.holder || c.held == 0 && c.waitingSince != 0 {
		s.relist(c, now)
	}
	if c.held == 0 {
		c.holder = nil // or an idle group would keep its last consumer in memory
	}
}

// read brings in the pages that some starved readers wait for.
type read struct {
	*store.LogRead
	stream *Stream
}

// StartRead returns the read that the stream needs, or nil.
func (s *Stream) StartRead(int64) queue.Read {
	if s.deleted || s.starved.empty() {
		return nil
	}
	wanted := s.log.NewRead()
	s.steps = 0
	for wants := 0; wants < maxWants && s.steps < maxSteps && !s.starved.empty(); s.steps++ {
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
