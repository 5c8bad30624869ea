package queue

import "time"

// RunGrace is the time to live of a run that should have none. It has to wait for its commit, and so cannot go "now or never".
const RunGrace = int64(time.Second)

// enqueueRun is Enqueue for a run of a series. Were it delivered before its commit, a
// crash could take the commit back, and the series would run again for the same time.
func (q *Queue) enqueueRun(a Arrival, now int64, effects *Effects) Admission {
	if !q.hasRoomFor(a.Message) {
		q.flow(now, effects)
	}
	if !q.hasRoomFor(a.Message) {
		if q.held == nil {
			q.held = q.newStoredLane(heldLane)
		}
		q.held.FenceEnd()
		return q.overflow(a, now)
	}
	livesFrom := now
	if q.deadlineFor(a.Message, now) == now {
		livesFrom += RunGrace
	}
	q.laneFor(q.settings.laneNumber(a.Message)).FenceEnd()
	q.appendAt(a.Message, a.SharedID, q.store.Stamp(now), livesFrom)
	return Admitted
}
