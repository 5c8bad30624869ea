package queue

import (
	"github.com/cairnmq/cairnmq/store"
)

// retries are the messages that were given back, and wait for their next delivery.
type retries struct {
	// leaving are still in their lanes, since a move needs the body, which may be on disk.
	leaving []leaving
	// waiting also has the delayed messages, which are New. It is nil unless there has lately been one of either.
	waiting *store.Timeline
}

type leaving struct {
	ref Ref
	at  store.Moment
}

func (r *retries) delayed() int64 {
	count := int64(len(r.leaving))
	if r.waiting != nil {
		count += r.waiting.Count()
	}
	return count
}

func (r *retries) nextRetry() int64 {
	if r.waiting == nil {
		return store.Never
	}
	return r.waiting.First().Due
}

func (r *retries) retriesNeedRead(now int64) bool {
	return r.nextRetry() <= now && r.waiting.NeedsRead(now)
}

// retryLater starts a taken message's wait, which its time to live may cut short.
func (q *Queue) retryLater(ref Ref, now int64) {
	q.totals.Retried++
	id := q.store.NewID()
	due := min(now+int64(q.settings.backoff.Wait(attemptsOf(ref), id)), ref.Deadline)
	q.leaving = append(q.leaving, leaving{ref, store.Moment{Due: due, ID: id}})
}

// storeRetries moves messages from their lanes to the timeline.
func (q *Queue) storeRetries() {
	for len(q.leaving) > 0 && q.mayMove() {
		ref, at := q.leaving[0].ref, q.leaving[0].at
		m, resident := q.message(ref)
		if !resident {
			return
		}
		q.moveToTimeline(ref, m, at)
		q.departed++
		q.leaving[0], q.leaving = leaving{}, q.leaving[1:]
	}
}

// readmit makes what is due in the timeline ready. Like any requeue, a retry may take the queue past its length limit.
func (q *Queue) readmit(due []store.Timed, now int64) {
	for i := range due {
		retry := &due[i]
		q.leaveTimeline(retry)
		switch {
		case retry.New:
			q.enterDelayed(retry.Message, now)
		case retry.Deadline <= now:
			q.expireUnstored(retry.Message)
		case q.retainsUntil(q.waiting.EnteredAt(retry)) <= now:
			q.noteLeft(retry.Message)
			q.totals.Dropped.Expired++
		default:
			q.retryLane(retry.Message).AppendAt(retry.Entry, retry.Attempts, retry.Entered)
		}
	}
}

func (q *Queue) purgeRetries() {
	for _, next := range q.leaving {
		q.end(next.ref)
	}
	q.leaving = nil
	if q.waiting != nil {
		q.waiting.Purge()
	}
}
