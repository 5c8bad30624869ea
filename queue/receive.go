package queue

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// Receive is one call that takes messages by SQS's rules. It waits as a Consumer, is served once, and
// is then removed. Its receipts are made in the hold that delivers, so a call that was waiting
// for a message shares that message's commit, and does not wait for a second.
type Receive struct {
	Max        int
	Visibility time.Duration
	Holder     *Holder
	// AttemptID, unless it is empty, lets a FIFO queue answer a repeat of the call in the same way.
	AttemptID string

	// Got is what the call has been given. It must not be passed on until StoredIn is committed.
	Got      []Received
	StoredIn store.Epoch
}

// Received is a message in flight. Its times are in Unix nanoseconds.
type Received struct {
	Message message.Message
	Handle  Handle
	// Receives counts from 1, and goes on from the queues that the message has died in.
	Receives                   int64
	EnteredAt, FirstReceivedAt int64
}

func (r *receipt) received(m message.Message) Received {
	return Received{m, r.handle(), dlx.Receives(m) + int64(r.stored.Receives), r.ref.EnteredAt(), r.stored.FirstReceivedAt}
}

// serve gives a waiting Receive all that it can have now. It reports false if the call goes on waiting.
func (q *Queue) serve(c *Consumer, now int64, effects *Effects) bool {
	call, ended := c.Receive, false
	var given []*receipt
	var current run
	q.awaitsCommit = true
	for len(given) < call.Max && q.queueLimit(now) == NoLimit {
		delivery := Delivery{At: now}
		var from *lane
		inRun := q.nextOfRun(current, now, &delivery)
		found := inRun
		if !inRun {
			from, found = q.next(now, &delivery)
		}
		ended = found && (q.InFlight() >= MaxInFlight || !c.Sink.Deliver(delivery))
		if !found || ended {
			break
		}
		if inRun {
			q.takeOfRun(&current, &delivery, now)
		} else {
			q.takeNext(from, &delivery, now)
			current = q.startRun(delivery.Ref)
		}
		if from != nil {
			from.ReadAhead()
		}
		r := q.receive(delivery, call, now)
		given, call.Got = append(given, r), append(call.Got, r.received(delivery.Message))
	}
	q.awaitsCommit = false
	if len(given) == 0 && !ended {
		return false
	}
	q.rememberAttempt(call, given)
	for _, r := range given {
		q.save(r)
	}
	call.StoredIn = q.store.Epoch()
	q.RemoveConsumer(c, now)
	effects.Sinks = append(effects.Sinks, c.Sink)
	return true
}

// receive puts a message that has just been taken in flight. The caller saves its receipt.
func (q *Queue) receive(d Delivery, call *Receive, now int64) *receipt {
	r := q.receipts.lapsedAt(d.Ref)
	if r == nil {
		lane := d.Ref.Lane()
		r = q.newReceipt(store.Lease{
			Serial: q.store.NewID(), Lane: lane.Number(), Line: lane.LineID(), Sequence: d.Ref.Sequence(), BodySize: d.Ref.BodySize(),
		}, d.Ref, q.Persists(d.Message))
	}
	if r.stored.Receives == 0 {
		r.stored.FirstReceivedAt = now
	}
	r.stored.Receives = min(max(r.stored.Receives, attemptsOf(d.Ref))+1, maxAttempts-1)
	r.stored.ReceivedAt, r.stored.Until = now, now+int64(call.Visibility)
	q.fly(r, call.Holder)
	q.totals.Delivered++
	return r
}

// attemptHash returns what a call is remembered by, or 0 if it cannot be repeated.
func (q *Queue) attemptHash(call *Receive) uint64 {
	if call.AttemptID == "" || !q.settings.rules.FIFO {
		return 0
	}
	sum := sha256.Sum256([]byte(call.AttemptID))
	return binary.BigEndian.Uint64(sum[:]) | 1
}

func (q *Queue) rememberAttempt(call *Receive, given []*receipt) {
	hash := q.attemptHash(call)
	if hash == 0 || len(given) == 0 {
		return
	}
	for i, r := range given {
		r.stored.Attempt = store.Attempt{Hash: hash, Index: uint8(i), Size: uint8(len(given))}
	}
	q.receipts.attempts.Put(hash, given)
}

// forgetAttempt ends the repeats of the call that has returned a message. The other receipts of
// that call are not written again: a restart finds their set incomplete, and so does not repeat it.
func (s *receipts) forgetAttempt(r *receipt) {
	if hash := r.stored.Attempt.Hash; hash != 0 && slices.Contains(s.attempts.Get(hash), r) {
		s.attempts.Delete(hash)
	}
	r.stored.Attempt = store.Attempt{}
}

// Repeat answers a call as the last one with its AttemptID was, and starts those timeouts again. With Finished there
// is none to repeat. With AwaitDisk the caller tries again after the queue's next run in the background.
func (q *Queue) Repeat(call *Receive, now int64) Progress {
	var given []*receipt
	if hash := q.attemptHash(call); hash != 0 && q.receipts != nil {
		given = q.receipts.attempts.Get(hash)
	}
	isOver := func(r *receipt) bool {
		return r == nil || r.until <= now || now-r.stored.ReceivedAt >= int64(FIFOWindow)
	}
	if len(given) == 0 || slices.ContainsFunc(given, isOver) {
		call.Got = nil
		return Finished
	}
	// The call keeps what it has read so far, so that shedding cannot undo its progress.
	if len(call.Got) > 0 && call.Got[0].Handle != given[0].handle() {
		call.Got = nil
	}
	for _, r := range given[len(call.Got):] {
		m, resident := q.Recall(r.ref)
		if !resident {
			return AwaitDisk
		}
		call.Got = append(call.Got, r.received(m))
	}
	for _, r := range given {
		q.moveDeadline(r, min(now+int64(call.Visibility), r.stored.ReceivedAt+int64(LongestFlight)))
	}
	call.StoredIn = q.store.Epoch()
	return GoOn
}
