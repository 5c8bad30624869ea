package queue

import (
	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// Arrival is a message on its way into queues.
type Arrival struct {
	Message  message.Message
	SharedID uint64
	// Insist is for a message whose publisher can no longer be told of a
	// refusal. A full queue holds it until there is room.
	Insist bool
	// Run is for a run of a series, which must insist. It is never a repeat, and is not delivered before its commit.
	Run bool
}

// mayRepeat reports whether the message's id is checked. That is only for what a client has published. All that the
// broker itself passes from one queue to another has been dead-lettered, and the runs of a series all have one id.
func (a Arrival) mayRepeat() bool { return !a.Run && !a.Message.DeadLettered() }

// mayCopy reports whether the queue may store the message in a form or a place that it cannot share with others.
func (q *Queue) mayCopy(a Arrival) bool {
	return a.SharedID == 0 || q.store.ReserveCopy(a.Message.Size())
}

// Persists reports whether the message would outlast a restart in this queue.
func (q *Queue) Persists(m message.Message) bool {
	return q.durable && (m.Persistent() || q.settings.quorum)
}

// Enqueue adds a message, unless it is a repeat or a limit refuses it.
func (q *Queue) Enqueue(a Arrival, now int64, effects *Effects) Admission {
	switch s := &q.settings; {
	case s.rules.FIFO:
		return q.enqueueInOrder(a, noOwnDelay, false, now, effects).Admission
	case s.deduplicates() || s.rules.Delay > 0 || a.Run:
		return q.enqueueOnce(a, noOwnDelay, now, effects)
	default:
		return q.enqueue(a, now, effects)
	}
}

func (q *Queue) enqueue(a Arrival, now int64, effects *Effects) Admission {
	if !q.hasRoomFor(a.Message) && !q.makesRoomFor(a.Message, now, effects) {
		return q.overflow(a, now)
	}
	q.admit(a.Message, a.SharedID, q.store.Stamp(now), now, effects)
	return Admitted
}

// WouldRefuse reports whether the queue is too full for a message, even after its consumers have taken what they can.
func (q *Queue) WouldRefuse(m message.Message, now int64, effects *Effects) bool {
	return !q.hasRoomFor(m) && !q.makesRoomFor(m, now, effects)
}

// makesRoomFor is for a full queue. Consumers may have room for what this batch has enqueued so far.
func (q *Queue) makesRoomFor(m message.Message, now int64, effects *Effects) bool {
	q.flow(now, effects)
	return q.hasRoomFor(m)
}

func (q *Queue) overflow(a Arrival, now int64) Admission {
	switch {
	case a.Insist:
		if q.held == nil {
			q.held = q.newStoredLane(heldLane)
		}
		m, sharedID := q.holdID(a.Message, a.SharedID, true)
		q.held.AppendAt(store.Entry{Message: m, Deadline: store.Never, SharedID: sharedID}, 0, q.store.Stamp(now))
		return Admitted
	case q.settings.overflow == rejectPublishDLX:
		q.dieUnstored(a.Message, dlx.MaxLen)
	}
	return q.totals.TurnAway(NoRoom)
}

// hasRoomFor leaves any room to the held messages, which came first.
func (q *Queue) hasRoomFor(m message.Message) bool {
	return q.settings.overflow == dropHead || length(q.held) == 0 && q.fits(int64(len(m.Body())))
}

func (q *Queue) fits(bodySize int64) bool {
	count, bytes := q.Ready()
	return count < q.settings.maxLength && bodySize <= q.settings.maxBytes-bytes
}

func (q *Queue) admit(m message.Message, sharedID uint64, entered store.Stamp, now int64, effects *Effects) {
	if deadline := q.appendAt(m, sharedID, entered, now); deadline == now {
		// A time to live of 0 means "now or never". Delivering as of an instant
		// earlier gives the message that one chance before it counts as expired.
		q.deliver(now-1, effects)
	}
}

// appendAt adds a message that may have entered before now, and been held. Its time to live starts now all the same.
func (q *Queue) appendAt(m message.Message, sharedID uint64, entered store.Stamp, now int64) (deadline int64) {
	q.totals.Published++
	if q.settings.messageDeduplication || m.HoldsID() {
		m, sharedID = q.holdID(m, sharedID, false)
	}
	deadline = q.deadlineFor(m, now)
	q.laneFor(q.settings.laneNumber(m)).AppendAt(store.Entry{Message: m, Deadline: deadline, SharedID: sharedID}, 0, entered)
	return deadline
}

func (q *Queue) deadlineFor(m message.Message, now int64) int64 {
	ttl, _ := m.TTL() // checked when it was published
	if queueTTL := q.settings.messageTTL; ttl < 0 || queueTTL >= 0 && queueTTL < ttl {
		ttl = queueTTL
	}
	if ttl < 0 {
		return store.Never
	}
	return now + int64(ttl)
}

// admitHeld lets in the first held message, and reports false if it cannot yet.
func (q *Queue) admitHeld(now int64, effects *Effects) bool {
	if length(q.held) == 0 || !q.hasRoomForHeld() || !q.mayMove() {
		return false
	}
	m, ref, ok := q.held.Head()
	if !ok {
		return false
	}
	q.heldSize = ref.BodySize()
	if !q.hasRoomForHeld() {
		return false
	}
	q.heldSize = 0
	q.held.Take(ref)
	q.held.Settle(ref)
	q.held.ReadAhead()
	q.noteUnheld(m)
	q.departed++
	q.admit(m, 0, ref.Entered(), now, effects)
	return true
}

// hasRoomForHeld lets a message that is larger than the whole limit into an
// empty queue, or it would block the rest for ever.
func (q *Queue) hasRoomForHeld() bool {
	ready, _ := q.Ready()
	return q.settings.overflow == dropHead || q.fits(q.heldSize) || ready == 0 && q.fits(0)
}
