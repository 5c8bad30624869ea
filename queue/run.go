package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// RunGrace is the time to live of a run that should have none. It has to wait for its commit, and so cannot go "now or never".
const RunGrace = int64(time.Second)

// enqueueRun is Enqueue for a run of a series. Were it delivered before its commit, a
// crash could take the commit back, and the series would run again for the same time.
func (q *Queue) enqueueRun(a Arrival, now int64, effects *Effects) Admission {
	if !q.hasRoomFor(a.Message) && !q.makesRoomFor(a.Message, now, effects) {
		if q.held == nil {
			q.held = q.newStoredLane(heldLane)
		}
		q.held.FenceEnd()
		return q.overflow(a, now)
	}
	q.laneFor(q.settings.laneNumber(a.Message)).FenceEnd()
	q.appendAt(a.Message, a.SharedID, q.store.Stamp(now), q.startOfLife(a.Message, now))
	return Admitted
}

// startOfLife returns when the time to live begins for a message that cannot be delivered in the instant that it enters.
func (q *Queue) startOfLife(m message.Message, now int64) int64 {
	if q.deadlineFor(m, now) == now {
		return now + RunGrace
	}
	return now
}
