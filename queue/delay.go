package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A delayed message belongs to its queue from the start: it takes its id, is counted, and goes with a purge.
// But it enters only when it is due, as if it had just been published. Its age, its time to
// live and its retention all begin then, so that a long delay cannot use them up.
//
//	                +--> timeline, by due time -----------+
//	new message ----+                                     +--> the end of its lane, or held for room
//	                +--> delay lane, in order of arrival -+
//
// The delay lane is for the messages of a FIFO queue that have no delay of their own. With a due time
// each, those that came after the queue's delay was shortened would overtake the earlier ones. So they have
// none. The first is due when it has waited as long as the delay now is, and as in SQS a change applies to all.
// A timeline cannot share a message with other queues, so the lane also takes the end of a very large fan-out.

// noOwnDelay stands for the delay of a message that takes its queue's.
const noOwnDelay time.Duration = -1

// NewDelayed returns how many of the messages that Counts has as Delayed await their first delivery.
func (q *Queue) NewDelayed() int64 {
	if q.waiting == nil {
		return length(q.delayedInOrder)
	}
	return length(q.delayedInOrder) + q.waiting.CountNew()
}

// enqueueAfter is enqueue for a message that may have to wait. A full queue refuses that too.
func (q *Queue) enqueueAfter(a Arrival, delay time.Duration, now int64, effects *Effects) Admission {
	inOrder := false
	if delay == noOwnDelay && !a.Message.DeadLettered() {
		delay, inOrder = q.settings.rules.Delay, q.settings.rules.FIFO
	}
	waits := delay > 0 || inOrder && length(q.delayedInOrder) > 0
	switch {
	case !waits && a.Run:
		return q.enqueueRun(a, now, effects)
	case !waits:
		return q.enqueue(a, now, effects)
	case !a.Insist && !q.hasRoomFor(a.Message) && !q.makesRoomFor(a.Message, now, effects):
		return q.overflow(a, now)
	}
	a.Message, a.SharedID = q.holdID(a.Message, a.SharedID, false)
	q.noteTimed(a.Message, true)
	if inOrder || !q.mayCopy(a) {
		q.delayInOrder(a, now)
		return Admitted
	}
	q.timeline().Add(store.Timed{
		Moment: store.Moment{Due: now + int64(delay), ID: q.store.NewID()},
		Entry:  store.Entry{Message: a.Message, Deadline: store.Never}, Entered: q.store.Stamp(now), New: true,
	})
	return Admitted
}

func (q *Queue) delayInOrder(a Arrival, now int64) {
	if q.delayedInOrder == nil {
		q.delayedInOrder = q.newStoredLane(delayLane)
	}
	if a.Run {
		q.delayedInOrder.FenceEnd()
	}
	// A stamp has whole milliseconds. It is rounded up, so that the message is never early.
	arrived := q.store.Stamp(now + int64(time.Millisecond) - 1)
	q.delayedInOrder.AppendAt(store.Entry{Message: a.Message, Deadline: store.Never, SharedID: a.SharedID}, 0, arrived)
}

// nextDelayEnd returns a time before which nothing in the delay lane is due, or store.Never.
func (q *Queue) nextDelayEnd(now int64) int64 {
	if length(q.delayedInOrder) == 0 {
		return store.Never
	}
	arrived, delay := q.delayedInOrder.HeadEnteredAt(), int64(q.settings.rules.Delay)
	// After a long step back of the clock, one message from the future would hold up all others.
	if delay == 0 || arrived > now+delay+clockSkew {
		return now
	}
	return arrived + delay
}

// endDelays lets in what is due in the delay lane. What is due in the timeline arrives by a Read.
func (q *Queue) endDelays(now int64) {
	for l := q.delayedInOrder; q.nextDelayEnd(now) <= now && q.mayMove(); q.departed++ {
		m, ref, resident := l.Head()
		if !resident {
			return
		}
		l.Take(ref)
		l.Settle(ref)
		l.ReadAhead()
		q.noteTimed(m, false)
		q.enterDelayed(m, now)
	}
}

// enterDelayed lets in a message that has left the timeline or the delay lane. It can no longer be refused.
func (q *Queue) enterDelayed(m message.Message, now int64) {
	q.noteLeft(m) // It takes its id again as it enters.
	if q.hasRoomFor(m) {
		q.appendAt(m, 0, q.store.Stamp(now), q.startOfLife(m, now))
	} else {
		q.overflow(Arrival{Message: m, Insist: true}, now)
	}
}
