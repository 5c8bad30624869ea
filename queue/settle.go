package queue

import (
	"math"

	"github.com/cairnmq/cairnmq/dlx"
)

// What a lane stores as a message's attempts is a count, with two exceptions.
const (
	// condemned, in place of the count, marks a message that was rejected
	// and is not yet dead-lettered, so that a crash between cannot revive it.
	condemned = math.MaxUint32
	// deferredBit, beside the count, marks a message that was deferred. That
	// counts as no attempt, yet its next delivery must be flagged as redelivered.
	deferredBit = 1 << 31

	// maxAttempts is beyond any delivery limit, so it marks a message that has passed its own as condemned does.
	maxAttempts = deferredBit - 2
)

// attemptsOf returns a message's count of attempts, or condemned.
func attemptsOf(ref Ref) uint32 {
	stored := ref.Attempts()
	if stored == condemned {
		return condemned
	}
	return stored &^ deferredBit
}

// Outcome is how a delivery ends.
type Outcome byte

// The outcomes.
const (
	// Acked removes the message.
	Acked Outcome = iota
	// Discarded dead-letters it.
	Discarded
	// Returned puts it back, after a nack or a recover.
	Returned
	// Failed puts it back, after a reject, the loss of its consumer or the lapse of its lease.
	Failed
	// Interrupted puts it back without counting an attempt: the broker is stopping.
	Interrupted
	// Deferred puts it back after a wait, without counting an attempt. Only a Settlement has this outcome.
	Deferred
)

// Settle ends a delivery to a consumer, which is nil for one made by Get or held by a lease.
func (q *Queue) Settle(c *Consumer, ref Ref, outcome Outcome, now int64) {
	if q.deleted {
		return
	}
	q.endDelivery(c)
	switch outcome {
	case Acked:
		q.totals.Acked++
		q.end(ref)
	case Discarded:
		q.condemn(ref, condemned)
		q.discard(ref, dlx.Rejected)
	default:
		q.requeue(ref, outcome, now)
	}
}

// endDelivery frees the place that a delivery took under the limits of its queue and its consumer.
func (q *Queue) endDelivery(c *Consumer) {
	q.stall.active = false
	q.out--
	if c != nil {
		c.unsettled--
		if c.unsettled == c.Prefetch-1 {
			q.reconsider(c)
		}
	}
}

// condemn marks a message that may have to wait for its move to the dead-letter exchange. Its id is
// free from now on: the consumer that has given it up may publish that id again in its next frame.
func (q *Queue) condemn(ref Ref, mark uint32) {
	if q.settings.deadLetters {
		ref.Lane().SetAttempts(ref, mark)
		q.noteEnded(ref)
	}
}

func countAttempt(ref Ref) { ref.Lane().SetAttempts(ref, min(attemptsOf(ref)+1, maxAttempts-1)) }

func (q *Queue) requeue(ref Ref, outcome Outcome, now int64) {
	if outcome != Interrupted && q.settings.countsAttempts() {
		countAttempt(ref)
	}
	switch {
	case int64(attemptsOf(ref)) > q.settings.deliveryLimit:
		if q.ids.known != nil {
			q.condemn(ref, maxAttempts)
		}
		q.discard(ref, dlx.DeliveryLimit)
	case q.settings.delaysRetry(outcome):
		q.retryLater(ref, now)
	default:
		q.putBack(ref)
	}
}
