package store

import "cmp"

// This file is what a lane writes at a seal, and what it recovers from that.
//
// After a crash, a message that may have been delivered must be flagged as
// redelivered. A write for each delivery would cost too much, so the lane stores a
// mark that runs well ahead of the cursor, and delivers no stored message beyond
// the committed mark. Some messages are then flagged in vain, which AMQP allows.

// markAhead is how far the delivery mark runs ahead of the cursor. It trades
// syncs during a drain against messages flagged in vain after a crash.
const markAhead = 4096

// deliveryMark is a sequence that is on disk before any stored message at or
// after it is delivered. After a crash, all before it may have been delivered.
type deliveryMark struct {
	recovered uint64
	sealed    uint64 // as of the lane's last seal
	previous  uint64 // as of the seal before, so certainly committed
	raise     bool   // deliveries have come near sealed
	exact     bool   // deliveries have ended, so the cursor itself is the mark

	// While takesAhead is set, the mark goes by these two, and not by the cursor.
	takesAhead       bool
	delivered, asked uint64
}

// laneChanges is what a lane has to tell the next seal.
type laneChanges struct {
	touched   bool
	dirty     []*chunk
	discarded []sweep
	dropped   bool
	// countsChanged is set when a persistent message left the gap, or the
	// gap's dead letters have been counted. Neither touches a chunk.
	countsChanged bool

	recorded bool // the store has a record of the lane
	sealedIn Epoch
}

func (l *Lane) touch() {
	if !l.touched {
		l.touched = true
		l.store.touch(l)
	}
}

func (l *Lane) touchChunk(c *chunk) {
	if !c.dirty {
		c.dirty = true
		l.dirty = append(l.dirty, c)
		l.touch()
	}
}

// MayDeliver reports whether the message that Head has just returned may go to
// a consumer. If not, the owner is woken when it may.
func (l *Lane) MayDeliver() bool { return l.mayDeliver(l.current, l.cursor) }

// MayDeliverTaken is MayDeliver for a lane that takes ahead. The message may be its head, or have been taken.
func (l *Lane) MayDeliverTaken(ref Ref) bool {
	l.mark.asked = max(l.mark.asked, ref.Sequence())
	return l.mayDeliver(ref.chunk, ref.Sequence())
}

// TakeAhead says whether the owner takes messages long before it delivers them. It
// must then call NoteDelivered, since the cursor no longer says what was delivered.
func (l *Lane) TakeAhead(does bool) {
	if does && !l.mark.takesAhead {
		l.mark.delivered = l.cursor
	}
	l.mark.takesAhead = does
}

// NoteDelivered follows the delivery of a message that MayDeliverTaken has allowed.
func (l *Lane) NoteDelivered(ref Ref) { l.mark.delivered = max(l.mark.delivered, ref.Sequence()+1) }

// deliveredUpTo returns a sequence from which on this run has delivered nothing.
func (l *Lane) deliveredUpTo() uint64 {
	if l.mark.takesAhead {
		return l.mark.delivered
	}
	return l.cursor
}

func (l *Lane) markAhead() uint64 {
	if l.line != nil {
		return lineMarkAhead
	}
	return markAhead
}

func (l *Lane) mayDeliver(c *chunk, sequence uint64) bool {
	mark := &l.mark
	if !c.persistent {
		return true
	}
	if sequence+l.markAhead()/2 > mark.sealed && !mark.raise {
		mark.raise = true
		l.touch()
		if c.written != 0 {
			l.store.request(l.store.Epoch())
		}
	}
	switch {
	case (l.storesFirst || l.store.Replicated()) && !l.passed(cmp.Or(c.written, l.store.Epoch())):
		// A leader that has been cut off must not deliver what no other node will know of.
		return false
	case l.line != nil && !c.stored() && !l.passed(l.line.movedIn):
		return false
	case c.written == 0, sequence < mark.previous:
		return true
	case sequence < mark.sealed:
		// A chunk and a mark of one epoch reach the disk together or not at all.
		return c.written == l.sealedIn || l.passed(l.sealedIn)
	default:
		return l.passed(l.store.Epoch())
	}
}

// IsStored reports whether a persistent message is on disk. If not, the owner is woken when it is.
func (l *Lane) IsStored(ref Ref) bool { return l.passed(cmp.Or(ref.chunk.written, l.store.Epoch())) }

// EndDeliveries lets the lane record exactly what was delivered, for a clean stop.
func (l *Lane) EndDeliveries() {
	if l.mark.sealed > max(l.deliveredUpTo(), l.mark.recovered) || l.mark.raise {
		l.mark.exact = true
		l.touch()
	}
}

func (l *Lane) seal(e *sealedEpoch) {
	l.touched, l.sealedIn = false, e.epoch
	if l.tail != nil && l.tail.dirty {
		l.closeTail()
	}
	changesBefore := len(e.chunks) + e.changes.Len()
	for _, c := range l.dirty {
		c.seal(e)
	}
	l.dirty = emptiedIfSmall(l.dirty)
	for _, w := range l.discarded {
		if w.resume[0] != kindChunk {
			e.deleteRange(l.series.key(kindChunk, w.from), l.series.key(kindChunk, w.to))
		}
		e.put(w.key(), appendNumbers(nil, w.to))
		e.sweeps = append(e.sweeps, w)
	}
	changed := len(e.chunks)+e.changes.Len() > changesBefore
	mustSync := l.sealMark() || l.countsChanged || len(l.discarded) > 0
	l.discarded, l.countsChanged = nil, false
	e.durable = e.durable || mustSync && l.durable

	switch {
	case l.dropped && l.recorded:
		l.recorded = false
		e.delete(l.series.key(kindLane), 0)
		if l.line != nil {
			e.delete(l.lineRecordKey(), 0)
		}
	case !l.dropped && (changed || mustSync):
		if l.line != nil && !l.recorded {
			e.put(l.lineRecordKey(), l.line.record())
		}
		l.recorded = true
		e.put(l.series.key(kindLane), l.appendRecord(make([]byte, 0, 112)))
	}
	if l.spillsMuch() {
		// This wakes the owner after the commit, whose Tidy then frees the spill.
		l.passed(e.epoch)
	}
}

func (l *Lane) sealMark() (moved bool) {
	mark := &l.mark
	before := mark.sealed
	mark.previous = before
	if mark.exact {
		// Deliveries go on after all if a move of the vhost is given up. They then wait for a new mark.
		mark.sealed = max(l.deliveredUpTo(), mark.recovered)
		mark.previous, mark.exact = min(mark.previous, mark.sealed), false
	} else if mark.raise {
		mark.sealed = max(mark.sealed, max(l.deliveredUpTo(), mark.asked)+l.markAhead())
	}
	mark.raise = false
	return mark.sealed != before
}

// The flags of a lane's record.
const (
	recordHasDeadlines = 1 << iota
	recordHasTimes
	recordHasExpiry
)

func (l *Lane) appendRecord(dst []byte) []byte {
	var flags uint64
	if l.ceiling.timed {
		flags |= recordHasDeadlines
	}
	if l.latest != 0 && l.waiting.persistentCount+l.taken.persistentCount > 0 {
		flags |= recordHasTimes
	}
	if l.lastExpiry != 0 {
		flags |= recordHasExpiry
	}
	dst = appendNumbers(dst, l.lowWater(), l.next, l.mark.sealed,
		uint64(l.waiting.persistentCount+l.taken.persistentCount),
		uint64(l.waiting.persistentBytes+l.taken.persistentBytes),
		uint64(l.ceiling.deadline), flags)
	if flags&recordHasTimes != 0 {
		dst = l.appendTimes(dst)
	}
	if flags&recordHasExpiry != 0 {
		dst = appendNumbers(dst, uint64(l.lastExpiry))
	}
	return l.appendLetters(dst)
}

// recoverLane makes a lane whose whole content is its gap. Lanes of queues that
// were not durable come back too, to be dropped.
func (s *Store) recoverLane(series Series, record string) (*Lane, error) {
	d := decoder{rest: record}
	l := s.NewLane(series, true, nil)
	l.cursor, l.next = d.number(), d.number()
	mark := min(d.number(), l.next)
	count, bytes := int64(d.number()), int64(d.number())
	deadline, flags := int64(d.number()), d.number()
	l.ceiling = ceiling{deadline: deadline, holder: l.next - 1, timed: flags&recordHasDeadlines != 0}

	l.recorded, l.firstOfRun = true, l.next
	l.gap = gap{from: l.cursor, to: l.next, deadline: Never, front: gapFront{from: l.cursor}}
	if count == 0 {
		l.gap.front.from = l.next
	}
	if flags&recordHasTimes != 0 {
		l.recoverTimes(&d)
	}
	if flags&recordHasExpiry != 0 {
		l.lastExpiry = int64(d.number())
	}
	l.mark = deliveryMark{recovered: mark, sealed: mark, previous: mark}
	l.waiting = tally{count: count, bytes: bytes, persistentCount: count, persistentBytes: bytes}
	l.recoverLetters(&d)
	if l.ceiling.timed {
		l.gap.deadline = 0
		l.earlySet().from = Moment{}
	}
	return l, d.err
}
