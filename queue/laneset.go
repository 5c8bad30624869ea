package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A queue makes a lane when the first message needs it. A lane costs about 800
// bytes that cannot be paged out, and a queue of 255 priorities may want 512 of
// them, so two rules keep all queues together near the share for lanes.
//
// An empty lane is freed once it has been idle for a while, or at once when the
// share is nearly full. The wait spares a busy queue, which is empty most of the
// time, from making its lanes over and over. The last lane always stays, so a
// queue without priorities or retries never meets any of this.
//
// When the share is full, a queue that has a fair few lanes gets no more. A
// message then joins the nearest lane above its own. Nothing is lost or refused,
// and messages of one priority keep their order, since a later one never goes to
// a higher lane than an earlier one. Only the priorities become coarser.

const (
	// idleCheck is how often a queue with spare lanes looks for those that took no message since.
	idleCheck = int64(5 * time.Second)
	// fairLanes is how many lanes a queue may have although their share is full.
	fairLanes = 4
	// timelineBytes is what the timeline of retries takes, and is charged to the same share.
	timelineBytes = 640
)

// idleLanes is what a queue knows of the lanes that it has freed, or may free.
type idleLanes struct {
	// firstSequence is where a new lane starts: past the end of all that were freed.
	firstSequence uint64
	nextIdleCheck int64 // 0 while there is nothing to free
	// coarse is set if messages may be in a lane above their own. After a restart that is a guess, from the share.
	coarse bool
}

// prepare tells a lane or a line how the queue stores its messages.
func (q *Queue) prepare(stored *store.Lane) {
	if q.settings.KeepsAll(stored.Number()) {
		stored.KeepAll()
	}
	if !q.durable {
		stored.KeepNone() // one that was handed over comes back as durable
	}
	stored.StoreFirst(q.settings.deduplicates())
}

func (q *Queue) keep(stored *store.Lane) {
	q.prepare(stored)
	q.stored = append(q.stored, stored)
}

func (q *Queue) newStoredLane(number uint16) *store.Lane {
	stored := q.store.NewLane(store.Series{Owner: q.id, Number: number}, q.durable, q.owner)
	stored.StartAt(q.firstSequence)
	q.keep(stored)
	return stored
}

// findLane returns the index in lanes that a number has, or would have.
func (q *Queue) findLane(number uint16) (index int, found bool) {
	if len(q.lanes) > 0 && q.lanes[0].Number() == number {
		return 0, true
	}
	return slices.BinarySearchFunc(q.lanes, number, func(l *lane, n uint16) int { return cmp.Compare(n, l.Number()) })
}

// lane returns a lane that has a message, and therefore exists.
func (q *Queue) lane(number uint16) *lane {
	i, _ := q.findLane(number)
	return q.lanes[i]
}

// laneFor returns the lane to append to, for a message that belongs in the one of this number.
func (q *Queue) laneFor(number uint16) *lane {
	i, found := q.findLane(number)
	if found {
		return q.lanes[i]
	}
	// A key's order rests on retries and new messages being in different lanes.
	apart := q.keys != nil
	if len(q.lanes) >= fairLanes && q.store.Shares().Lanes.Full() && (!apart || number&dueRetryBit == 0) {
		q.coarse = true
		for _, above := range slices.Backward(q.lanes[:i]) {
			if !apart || above.Number()&dueRetryBit == 0 {
				return above
			}
		}
		// The highest priority's lane will serve for all others that have none above them.
		number = max(number, q.settings.topLane()|number&dueRetryBit)
		i, _ = q.findLane(number)
	}
	q.lanes = slices.Insert(q.lanes, i, &lane{Lane: q.newStoredLane(number)})
	q.lanes[i].TakeAhead(q.keys != nil)
	return q.lanes[i]
}

// retryLane returns the lane for a retry that has fallen due.
func (q *Queue) retryLane(m message.Message) *lane {
	number := q.settings.laneNumber(m)
	if q.coarse && q.settings.keyConcurrency > 0 {
		number = max(number, q.settings.topLane()) // The later messages of its key may be in any lane above its own.
	}
	return q.laneFor(number | dueRetryBit)
}

func (q *Queue) lanesAreScarce() bool {
	share := &q.store.Shares().Lanes
	return share.Limit > 0 && share.Used() > share.Limit/4*3
}

// timeline returns that of the waiting retries and delayed messages, which it makes if need be.
func (q *Queue) timeline() *store.Timeline {
	if q.waiting == nil {
		q.setTimeline(q.store.NewTimeline(q.id, q.durable, q.owner))
	}
	return q.waiting
}

func (q *Queue) setTimeline(t *store.Timeline) {
	if q.waiting != nil {
		q.store.Shares().Lanes.Refund(timelineBytes)
	}
	q.waiting = t
	if t != nil {
		q.store.Shares().Lanes.Charge(timelineBytes)
	}
}

// freeIdleLanes returns when it next has to be called, or store.Never.
func (q *Queue) freeIdleLanes(now int64) int64 {
	if len(q.stored) <= 1 && q.waiting == nil {
		return store.Never
	}
	scarce := q.lanesAreScarce()
	if q.nextIdleCheck > now+idleCheck { // The clock has stepped back.
		q.nextIdleCheck = now + idleCheck
	}
	due := q.nextIdleCheck != 0 && q.nextIdleCheck <= now
	if due || scarce {
		q.freeEmptyLanes(scarce)
	}
	if due {
		q.nextIdleCheck = 0
	}
	if q.nextIdleCheck == 0 && q.hasEmptyLane() {
		q.nextIdleCheck = now + idleCheck
		for _, l := range q.lanes {
			l.endAtCheck = l.End()
		}
	}
	return cmp.Or(q.nextIdleCheck, store.Never)
}

func (q *Queue) hasEmptyLane() bool {
	isEmpty := func(l *store.Lane) bool { return l != nil && l.IsEmpty() }
	return len(q.lanes) > 1 && slices.ContainsFunc(q.stored, isEmpty) || isEmpty(q.held) || isEmpty(q.letters) ||
		isEmpty(q.delayedInOrder) || q.waiting != nil && q.waiting.Count() == 0
}

func (q *Queue) freeEmptyLanes(evenIfBusy bool) {
	storedBefore, left := len(q.stored), len(q.lanes)
	q.lanes = slices.DeleteFunc(q.lanes, func(l *lane) bool {
		if left == 1 || !evenIfBusy && l.End() != l.endAtCheck || !q.freeIfEmpty(l.Lane) {
			return false
		}
		left--
		return true
	})
	if q.freeIfEmpty(q.held) {
		q.held = nil
	}
	if q.freeIfEmpty(q.letters) {
		q.letters = nil
	}
	if q.freeIfEmpty(q.delayedInOrder) {
		q.delayedInOrder = nil
	}
	if q.waiting != nil && q.waiting.IsIdle() {
		q.setTimeline(nil)
	}
	if len(q.stored) < storedBefore && len(q.stored) < cap(q.stored)/4 {
		q.lanes, q.stored = append([]*lane(nil), q.lanes...), append([]*store.Lane(nil), q.stored...)
	}
}

func (q *Queue) freeIfEmpty(l *store.Lane) (freed bool) {
	if l == nil || !l.IsEmpty() {
		return false
	}
	q.firstSequence = max(q.firstSequence, l.End())
	l.Free()
	i := slices.Index(q.stored, l)
	q.stored = slices.Delete(q.stored, i, i+1)
	return true
}
