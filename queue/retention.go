package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/store"
)

// A time to live is fixed when a message enters, and stored with it. Retention is worked out from
// the entry time whenever it is needed, so a change applies to what is queued and rewrites nothing.
//
// Lanes and lines are in order of entry, so it is enough to watch the front of each. The exception is a lane
// of due retries, where an old message may have to wait until it is at the front. It is not
// delivered then, since fate checks each one. A message that is out is left to its holder until it comes back.

const (
	// outlived is the fate of a message that is past its retention. It never becomes a dead letter.
	outlived dlx.Reason = "outlived"
	// overdueCheck is when a queue looks again at a message that it should have dropped, and has not yet.
	overdueCheck = int64(time.Second)
)

// retainsUntil returns when a message that entered at some time is dropped, or store.Never.
func (q *Queue) retainsUntil(enteredAt int64) int64 {
	retention := int64(q.settings.rules.Retention)
	if retention == 0 || retention > store.Never-enteredAt {
		return store.Never
	}
	return enteredAt + retention
}

func (q *Queue) returnedRetainedUntil(l *lane) int64 {
	if l.returned == nil || q.settings.rules.Retention == 0 {
		return store.Never
	}
	return q.retainsUntil(l.returned.bySequence.First().EnteredAt())
}

func (q *Queue) headRetainedUntil(l *lane) int64 {
	if l.Count() == 0 || q.settings.rules.Retention == 0 {
		return store.Never
	}
	return q.retainsUntil(l.HeadEnteredAt())
}

// dropOutlived drops what is past its retention at the front of a lane or a line. A message
// that has another reason to go, such as its delivery limit, becomes a dead letter for that.
func (q *Queue) dropOutlived(l *lane, now int64) {
	for q.returnedRetainedUntil(l) <= now && q.mayDiscard() {
		ref := q.takeReturned(l, l.returned.bySequence.First())
		q.discard(ref, q.fate(ref, now))
	}
	for q.headRetainedUntil(l) <= now && q.mayDiscard() {
		m, ref, resident := l.Head()
		if !resident {
			return
		}
		q.takeHead(l, m, ref)
		q.discard(ref, q.fate(ref, now))
	}
}

// nextOutlived returns when dropOutlived is next needed for one of the queue's own lanes, or store.Never.
func (q *Queue) nextOutlived(now int64) int64 {
	next := int64(store.Never)
	if q.settings.rules.Retention == 0 {
		return next
	}
	for _, l := range q.lanes {
		next = min(next, q.returnedRetainedUntil(l), q.headRetainedUntil(l))
	}
	if next <= now { // It waits for a read, or a delivery has just brought it to the front.
		return now + overdueCheck
	}
	return next
}

// configureRetention follows a change of the settings. Each line has its time in a heap, and works it out again when it is tidied.
func (q *Queue) configureRetention(before time.Duration) {
	if before != q.settings.rules.Retention {
		for _, ln := range q.lines() {
			q.keys.touch(ln)
		}
	}
}
