package queue

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// Presence is what Check has found of a message.
type Presence byte

// The presences.
const (
	// Present allows Remove or Hurry, before anything else changes the queue.
	Present Presence = iota
	// Gone says that the message has left its state, or has been delivered since.
	Gone
	// StepAgain says that the Iterator has gone back to the message. The caller drops the rest of the run.
	StepAgain
)

// Check finds a message of the Iterator's last run again, in a later hold. The caller checks a run in its order.
func (q *Queue) Check(t *Iterator, s *Seen, now int64) Presence {
	switch {
	case q.deleted:
		return Gone
	case s.retry == nil:
		return q.checkInLane(t, s, now)
	case t.retries.state != q.timelineState():
		t.retries.next, t.retries.atEnd = s.retry.Moment, false
		return StepAgain
	case q.retryStillWaits(s.retry, now):
		return Present
	default:
		return Gone
	}
}

func (q *Queue) checkInLane(t *Iterator, s *Seen, now int64) Presence {
	l := s.ref.Lane()
	var waits, known bool
	switch {
	case s.returned != nil:
		waits, known = s.returned.inSequence.Listed(), true
	case t.State == StateStranded && t.passes != q.passes:
	case t.State == StateReady && l.LineID() == 0 && s.ref.Sequence() < l.Cursor():
		// It has been taken, and with keys that may have been only to stage or to park it.
		known = q.keys == nil
	default:
		waits, known = l.Waits(s.ref, t.look)
	}
	switch {
	case !known:
		t.current.next = s.ref.Sequence()
		return StepAgain
	case waits && !q.isLeaving(t.State, s.ref, now):
		return Present
	default:
		return Gone
	}
}

// Remove deletes a message that is Present. It frees its id and its key, and makes no dead letter.
func (q *Queue) Remove(t *Iterator, s *Seen) {
	switch {
	case s.retry != nil:
		q.takeRetry(&t.retries, s.retry)
		q.leaveTimeline(s.retry)
		q.noteLeft(s.Message)
	case s.returned != nil:
		q.end(q.takeReturned(q.laneOf(s.ref), s.returned))
	default:
		q.removeWaiting(t, s)
	}
}

func (q *Queue) removeWaiting(t *Iterator, s *Seen) {
	l := s.ref.Lane()
	l.RemoveThrough(t.look, s.ref)
	switch t.State {
	case StateHeld:
		q.heldSize = 0
		q.noteUnheld(s.Message)
	case StateStranded:
		q.noteLetterLeft(s.ref)
	case StateRetrying:
		q.noteTimed(s.Message, false)
		q.noteLeft(s.Message)
	default:
		q.noteLeft(s.Message)
	}
	if ln := lineOf(l); ln != nil {
		q.lineChanged(ln)
	}
}

// Hurry ends the wait of a retry or a delayed message that is Present, as if it had fallen due.
func (q *Queue) Hurry(t *Iterator, s *Seen, now int64) {
	if s.retry == nil {
		s.ref.Lane().RemoveThrough(t.look, s.ref)
		q.noteTimed(s.Message, false)
		q.enterDelayed(s.Message, now)
		return
	}
	q.takeRetry(&t.retries, s.retry)
	q.readmit([]store.Timed{*s.retry}, now)
}

// HoldsUp reports whether the queue wants to read from the lane that an Iterator is removing from.
// It can only once those removals are committed, so the Iterator should pause for that.
func (q *Queue) HoldsUp(t *Iterator) bool {
	if t.current == nil {
		return false
	}
	l := q.laneOfStretch(t.current)
	return l != nil && l.AwaitsPage()
}

// Load is a number of messages, and their body bytes.
type Load struct{ Count, Bytes int64 }

// HasRoomToMove reports whether a message could be moved in after some others, and pass no
// limit, whatever the overflow mode. It leaves any room to the held messages, which came first.
func (q *Queue) HasRoomToMove(m message.Message, others Load) bool {
	count, bytes := q.Ready()
	return length(q.held) == 0 && count+others.Count < q.settings.maxLength &&
		int64(len(m.Body())) <= q.settings.maxBytes-bytes-others.Bytes &&
		(m.DeadLettered() || !q.WouldHoldID(m) || !q.ids.Full())
}

// MakeRoom lets consumers take what has been added since the last Advance.
func (q *Queue) MakeRoom(now int64, effects *Effects) { q.flow(now, effects) }

// MoveIn adds a message as if it were new, but never delays it or takes it for a repeat. The caller has seen to it that there is room.
func (q *Queue) MoveIn(a Arrival, now int64, effects *Effects) {
	if q.settings.rules.FIFO && q.mayCopy(a) {
		a = Arrival{Message: a.Message.WithHeaders(sequenceField(q.store.NewID()))}
	}
	q.admit(a.Message, a.SharedID, q.store.Stamp(now), now, effects)
}
