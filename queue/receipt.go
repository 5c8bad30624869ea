package queue

import (
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store"
)

// SQS's clients use a visibility timeout as their back-off, and delete a message by a handle that may
// be hours old. So a message that is received by those rules has a receipt, which differs from a plain
// lease in two ways. It is stored, and it outlasts its deadline:
//
//	            receive (receive.go)             delete, purge
//	ready -----------------------> in flight -------------------> gone
//	                                 |    ^                         ^
//	                        deadline |    | receive, change         | delete, or any other end
//	                                 v    |                         |
//	                                 lapsed ------------------------+
//
// In flight it is one of the queue's leases. Once it has lapsed its message is like any other that came
// back: a consumer may take it, and it may expire. The receipt ends when the message leaves its place,
// which is always through passage.go. revival.go brings receipts back after a restart.

const (
	// MaxInFlight is the most messages of one queue that may be in flight.
	MaxInFlight = 120_000
	// LongestFlight is the latest that a deadline may be, from the receive.
	LongestFlight = 12 * time.Hour
)

// Why a handle has no effect.
var (
	ErrLapsed      = errors.New("the receipt handle has expired")
	ErrGone        = errors.New("the message does not exist")
	ErrNotInFlight = errors.New("the message is not in flight")
	ErrTooLong     = errors.New("a message can stay in flight for at most 12 hours from its receive")
)

// Handle names one receive of a message.
type Handle struct {
	Serial   uint64
	Receives uint32
}

type receipt struct {
	lease
	stored store.Lease
	// persists is false for a message that a restart would drop. Its receipt is not stored.
	persists bool
	// returned is where the message last waited after it had lapsed, or nil.
	returned *returned
}

func (r *receipt) inFlight() bool { return r.position.Listed() }

func (r *receipt) isReady() bool { return r.returned != nil && r.returned.inSequence.Listed() }

func (r *receipt) handle() Handle { return Handle{r.stored.Serial, r.stored.Receives} }

// receipts is those of one queue.
type receipts struct {
	bySerial shrink.Map[uint64, *receipt]
	// lapsed has those that are not in flight. Only their messages can end without the queue knowing the receipt.
	lapsed shrink.Map[store.Place, *receipt]
	// attempts has, by the hash of its id, what each receive that may still be repeated has returned.
	attempts shrink.Map[uint64, []*receipt]
	// purged are still to be removed, with their messages.
	purged []*receipt
}

func (s *receipts) count() int {
	if s == nil {
		return 0
	}
	return s.bySerial.Len()
}

func (s *receipts) find(h Handle) *receipt {
	if s == nil {
		return nil
	}
	return s.bySerial.Get(h.Serial)
}

// lapsedAt returns the lapsed receipt of a taken message, or nil.
func (s *receipts) lapsedAt(ref Ref) *receipt {
	if s == nil || s.lapsed.Len() == 0 {
		return nil
	}
	return s.lapsed.Get(ref.Place())
}

// InFlight returns how many messages are hidden by a receipt.
func (q *Queue) InFlight() int {
	if q.receipts == nil {
		return 0
	}
	return q.receipts.bySerial.Len() - q.receipts.lapsed.Len()
}

func (q *Queue) newReceipt(stored store.Lease, ref Ref, persists bool) *receipt {
	if q.receipts == nil {
		q.receipts = &receipts{}
	}
	r := &receipt{stored: stored, persists: persists}
	r.ref, r.receipt = ref, r
	q.receipts.bySerial.Put(stored.Serial, r)
	return r
}

// fly puts a taken message in flight, until the deadline in its receipt.
func (q *Queue) fly(r *receipt, holder *Holder) {
	q.receipts.lapsed.Delete(r.ref.Place())
	r.returned, r.holder, r.since, r.until = nil, holder, r.stored.ReceivedAt, r.stored.Until
	q.addLease(&r.lease)
	q.out++
}

// land undoes fly. The message is still taken.
func (q *Queue) land(r *receipt) {
	q.leases.remove(&r.lease)
	q.receipts.forgetAttempt(r)
	q.endDelivery(nil)
}

func (q *Queue) save(r *receipt) {
	if r.persists {
		q.store.PutLease(q.id, &r.stored)
	} else {
		q.store.KeepLastID()
	}
}

func (q *Queue) moveDeadline(r *receipt, until int64) {
	r.until, r.stored.Until = until, until
	q.leases.byDeadline.Put(&r.lease)
	q.save(r)
}

// lapse writes nothing to the receipt, since a restart that finds it lets it lapse again. The
// queue's back-off does not apply: the timeout was the client's own, and its handle must go on working.
//
// A message that has had its last delivery is put back too. As in SQS it can still be deleted,
// and becomes a dead letter only when it comes to the front for one more.
func (q *Queue) lapse(r *receipt) {
	q.land(r)
	q.receipts.lapsed.Put(r.ref.Place(), r)
	q.Renew(max(q.lastUsed, r.until))
	if r.stored.Receives > attemptsOf(r.ref) {
		r.ref.Lane().SetAttempts(r.ref, r.stored.Receives)
	}
	q.putBack(r.ref)
}

// mayRedeliver is Lane.MayDeliver for a message that has come back. One that a Receive was given may not be stored yet.
func (q *Queue) mayRedeliver(ref Ref) bool {
	r := q.receipts.lapsedAt(ref)
	return r == nil || !r.persists || ref.Lane().IsStored(ref)
}

// dropReceipt says that a taken message is leaving its place.
func (q *Queue) dropReceipt(ref Ref) {
	if r := q.receipts.lapsedAt(ref); r != nil {
		q.receipts.lapsed.Delete(ref.Place())
		q.forget(r)
	}
}

func (q *Queue) forget(r *receipt) {
	q.receipts.bySerial.Delete(r.stored.Serial)
	if r.persists {
		q.store.DeleteLease(q.id, r.stored.Serial)
	}
}

// remove ends a receipt's message, and reports false if that is neither in flight nor ready.
func (q *Queue) remove(r *receipt) bool {
	switch {
	case r.inFlight():
		q.land(r)
		q.forget(r)
		q.end(r.ref)
	case r.isReady():
		q.end(q.takeReturned(q.laneOf(r.ref), r.returned))
	default:
		return false
	}
	return true
}

// checkCurrent refuses an old handle on a FIFO queue, where its holder may since have been overtaken.
func (q *Queue) checkCurrent(r *receipt, h Handle, now int64) error {
	if q.settings.rules.FIFO && (!r.inFlight() || r.until <= now || h != r.handle()) {
		return ErrLapsed
	}
	return nil
}

// DeleteReceived removes a message. That it has gone already, or is out with a consumer and stays, is no error.
func (q *Queue) DeleteReceived(h Handle, now int64) error {
	q.Renew(now)
	r := q.receipts.find(h)
	if r == nil {
		return nil
	}
	if err := q.checkCurrent(r, h, now); err != nil {
		return err
	}
	if q.remove(r) {
		q.totals.Acked++
	}
	return nil
}

// ChangeVisibility hides a message for so long from now, even if it has lapsed meanwhile. With 0 it comes back.
func (q *Queue) ChangeVisibility(h Handle, timeout time.Duration, now int64) error {
	r, until := q.receipts.find(h), now+int64(timeout)
	if r == nil {
		return ErrGone
	}
	switch err := q.checkCurrent(r, h, now); {
	case err != nil:
		return err
	case timeout > 0 && until > r.stored.ReceivedAt+int64(LongestFlight):
		return ErrTooLong
	case r.inFlight():
	case r.isReady() && q.keys != nil && q.keys.purging: // The purge has yet to come to it.
		return ErrGone
	case r.isReady() && timeout == 0:
		return nil
	case !r.isReady() || q.settings.limitsConcurrency(): // Another message may have taken its place under the limit.
		return ErrNotInFlight
	default:
		q.takeReturned(q.laneOf(r.ref), r.returned)
		q.fly(r, r.holder)
	}
	q.receipts.forgetAttempt(r)
	q.moveDeadline(r, until)
	return nil
}

// Unreceive gives back a message whose handle has reached nobody. That receive does not count.
func (q *Queue) Unreceive(h Handle, now int64) {
	if r := q.receipts.find(h); r != nil && r.inFlight() && h == r.handle() {
		r.stored.Receives--
		q.receipts.forgetAttempt(r)
		q.moveDeadline(r, now)
	}
}

// withReceives returns a dying message with its count of deliveries, if it has been under SQS's rules.
func (q *Queue) withReceives(m message.Message, ref Ref) message.Message {
	r := q.receipts.lapsedAt(ref)
	if r == nil && q.settings.rules.DeadLetterQueue == "" {
		return m
	}
	var count uint32
	if r != nil {
		count = r.stored.Receives
	}
	if attempts := attemptsOf(ref); attempts < maxAttempts {
		count = max(count, attempts)
	}
	return dlx.AddReceives(m, int64(count))
}
