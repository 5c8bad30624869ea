package queue

import (
	"math"

	"github.com/cairnmq/cairnmq/dlx"
)

// condemned, in place of a count of attempts, marks a message that was rejected
// and is not yet dead-lettered, so that a crash between cannot revive it.
const condemned = math.MaxUint32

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
)

// Settle ends a delivery to a consumer, which is nil for one made by Get or held by a lease.
func (q *Queue) Settle(c *Consumer, ref Ref, outcome Outcome, now int64) {
	if q.deleted {
		return
	}
	q.stall.active = false
	q.out--
	if c != nil {
		c.unsettled--
		if c.unsettled == c.Prefetch-1 {
			q.reconsider(c)
		}
	}
	switch outcome {
	case Acked:
		q.totals.Acked++
		q.end(ref)
	case Discarded:
		if q.settings.deadLetters {
			ref.Lane().SetAttempts(ref, condemned)
		}
		q.discard(ref, dlx.Rejected)
	default:
		q.requeue(ref, outcome, now)
	}
}

func countAttempt(ref Ref) { ref.Lane().SetAttempts(ref, min(ref.Attempts()+1, condemned-1)) }

func (q *Queue) requeue(ref Ref, outcome Outcome, now int64) {
	if outcome != Interrupted && q.settings.countsAttempts() {
		countAttempt(ref)
	}
	switch {
	case int64(ref.Attempts()) > q.settings.deliveryLimit:
		q.discard(ref, dlx.DeliveryLimit)
	case q.settings.delaysRetry(outcome):
		q.retryLater(ref, now)
	default:
		q.putBack(ref)
	}
}
