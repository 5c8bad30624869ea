package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A settlement says more than an ack or a nack can: when the message is to come back, and why it failed.
// Its sender is promised that all of this survives a crash, once the epoch of the settlement is committed.
//
// Settle cannot promise that. The time and the error are stored with the message's body, so if that has been
// paged out they would wait in memory for a read. A settlement therefore has two steps. First the caller gets
// the message from Recall, waiting for the disk if it must. It keeps the message, which no shedding can take
// from it, and hands it to Apply. That does the whole move at once, and leaves nothing for a later epoch.

// MaxErrorBytes bounds the Error of a Settlement.
const MaxErrorBytes = 1024

// Settlement is an outcome with its details.
type Settlement struct {
	// Outcome is Acked, Discarded, Failed or Deferred.
	Outcome Outcome
	// Wait is how long a message that failed or was deferred stays away. Without HasWait it is the queue's back-off.
	Wait    time.Duration
	HasWait bool
	// Error, unless it is empty, becomes the message's dlx.LastErrorHeader.
	Error string
}

// NeedsMessage reports whether Apply needs what Recall returns.
func (s Settlement) NeedsMessage() bool { return s.Outcome != Acked }

// Recall returns the message of an unsettled delivery. If it reports false, the
// caller tries again after the queue's next run in the background.
func (q *Queue) Recall(ref Ref) (m message.Message, resident bool) {
	if q.deleted {
		return m, true
	}
	m, resident = q.message(ref)
	q.clientWaits = q.clientWaits || !resident
	return m, resident
}

// Apply is Settle for a settlement. The caller takes the dead letter that it may make, as it does after a refused Enqueue.
func (q *Queue) Apply(c *Consumer, ref Ref, m message.Message, s Settlement, now int64) {
	if q.deleted || s.Outcome == Acked {
		q.Settle(c, ref, Acked, now)
		return
	}
	q.endDelivery(c)
	switch {
	case s.Outcome == Failed:
		countAttempt(ref)
	case s.Outcome == Deferred && ref.Attempts() == 0:
		ref.Lane().SetAttempts(ref, deferredBit)
	}
	m, changed := dlx.WithLastError(m, s.Error)
	switch {
	case s.Outcome == Discarded:
		q.giveUp(ref, m, dlx.Rejected)
	case int64(attemptsOf(ref)) > q.settings.deliveryLimit:
		q.giveUp(ref, m, dlx.DeliveryLimit)
	default:
		q.comeBack(ref, m, changed, s, now)
	}
}

// giveUp is discard for a message that is at hand, and that is to be dead-lettered as m.
func (q *Queue) giveUp(ref Ref, m message.Message, reason dlx.Reason) {
	m = q.withReceives(m, ref)
	q.end(ref)
	q.dieUnstored(m, reason)
}

// comeBack has a taken message delivered again as m, after the settlement's wait.
func (q *Queue) comeBack(ref Ref, m message.Message, changed bool, s Settlement, now int64) {
	id, wait := q.store.NewID(), s.Wait
	if !s.HasWait && q.settings.retryType != retryDisabled {
		wait = q.settings.backoff.Wait(attemptsOf(ref), id)
	}
	at := store.Moment{Due: min(now+int64(wait), ref.Deadline), ID: id}
	switch {
	case wait > 0:
		q.totals.Retried++
		q.moveToTimeline(ref, m, at)
	case changed:
		// A stored message cannot be altered in its place. It passes through the timeline
		// without stopping, and so is ready again before any later message can overtake it.
		retry := q.moveToTimeline(ref, m, at)
		q.readmit([]store.Timed{retry}, now)
	default:
		q.putBack(ref)
	}
}

// ApplyToLease is Apply for a lease. It finds the message itself, so with AwaitDisk the caller
// tries again after the queue's next run in the background. With Finished the lease was over already.
func (q *Queue) ApplyToLease(id uint64, s Settlement, now int64) Progress {
	l := q.leases.find(id, now)
	if l == nil {
		return Finished
	}
	m, resident := q.Recall(l.ref)
	if !resident {
		return AwaitDisk
	}
	q.leases.remove(l)
	q.Renew(now)
	q.Apply(nil, l.ref, m, s, now)
	return GoOn
}
