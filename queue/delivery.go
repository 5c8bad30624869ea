package queue

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A message is delivered when three things hold: some lane has it ready, it is in
// memory, and some consumer is willing. Advance calls deliver, which pairs the first
// ready message with the first willing consumer until one of the three fails.
// Nothing waits. Whatever ends the lack, such as an ack or a read, advances the queue again.
// A limit (limit.go) may forbid a delivery, and keys (keyed.go) change which message is first.
//
//	ready --deliver or Get--> unacked --Settle--+-- Acked ------> gone
//	  ^                                         +-- Discarded --> dying (departure.go)
//	  +--- at once, in its old place -----------+-- any other outcome
//	  +--- after a wait (retry.go) -------------+
//
// A message is taken from its lane only once the sink has accepted it, so a
// refusal needs no undoing. The queue keeps no list of unacked messages: whoever
// holds a delivery holds its Ref, and must settle it exactly once.
//
// A ready message may have died where it stands, by its deadline, its attempts or its age.
// So next checks each one's fate as it comes to the front.

// Ref stands for a delivered message until it is settled.
type Ref = store.Ref

// Delivery is a message on its way to a client.
type Delivery struct {
	Message     message.Message
	Ref         Ref
	Redelivered bool
	// Partition and Offset are the message's place, if it is FromStream.
	FromStream bool
	Partition  uint16
	Offset     uint64
	// Timeout is how long the client may take to settle it, or 0 for no limit.
	Timeout time.Duration
	// At is when a queue made the delivery. A stream leaves it 0.
	At int64
}

// firstLane returns the lane that has the next ready message of a queue without keys, or nil.
func (q *Queue) firstLane() *lane {
	for _, l := range q.lanes {
		if l.returned != nil || l.Count() > 0 {
			return l
		}
	}
	return nil
}

func (q *Queue) hasReady() bool {
	return q.firstLane() != nil || q.keys != nil && q.keys.parked.ready > 0
}

// mayHaveNext reports whether a message may go, now or once the disk has answered, as far as its key is concerned.
func (q *Queue) mayHaveNext() bool {
	if q.keys != nil {
		return q.keysMayHaveNext()
	}
	return q.firstLane() != nil
}

// fate returns why a ready message must not be delivered, or "" if it may be.
func (q *Queue) fate(ref Ref, now int64) dlx.Reason {
	switch attempts := attemptsOf(ref); {
	case attempts == condemned:
		return dlx.Rejected
	case int64(attempts) > q.settings.deliveryLimit, attempts == maxAttempts:
		return dlx.DeliveryLimit
	case ref.Deadline <= now:
		return dlx.Expired
	case q.settings.rules.Retention > 0 && q.retainsUntil(ref.EnteredAt()) <= now:
		return outlived
	default:
		return ""
	}
}

// next finds the message to deliver next, discarding the dead in its way. It reports false if there
// is none, or none until a read or a commit. The lane is nil for a message that a key has.
func (q *Queue) next(now int64, delivery *Delivery) (*lane, bool) {
	if q.keys != nil {
		return q.nextOfKeys(now, delivery)
	}
	for l := q.firstLane(); l != nil; l = q.firstLane() {
		m, ref, ok := l.first()
		if !ok {
			break
		}
		reason := q.fate(ref, now)
		if reason == "" {
			q.fill(delivery, m, ref, l.returned != nil)
			return l, l.returned == nil && l.MayDeliver() || l.returned != nil && q.mayRedeliver(ref) || q.mayGoUnstored(ref, now)
		}
		if !q.mayDiscard() {
			break
		}
		q.takeFirst(l, m, ref)
		q.discard(ref, reason)
	}
	return nil, false
}

// mayGoUnstored reports whether a message need not wait for a commit as all others must. Either its receiver
// waits in its place, or it has a time to live of 0 (see admit), and so has only this chance.
func (q *Queue) mayGoUnstored(ref Ref, now int64) bool {
	return q.awaitsCommit || ref.Deadline == now+1 && (q.store.Replicated() || q.settings.deduplicates())
}

// fill makes a delivery in place, since building a whole one and copying it is slower.
func (q *Queue) fill(delivery *Delivery, m message.Message, ref Ref, requeued bool) {
	if ref.Attempts() > 0 { // After a deferral the count itself may be 0.
		m = m.WithHeaders(message.Field{Name: "x-delivery-count", Value: message.Int(int64(attemptsOf(ref)))})
	}
	delivery.Message, delivery.Ref, delivery.Timeout = m, ref, q.settings.consumerTimeout
	delivery.Redelivered = requeued || ref.MaybeDelivered() || ref.Attempts() > 0
}

// takeNext takes the message that next has just returned, for its delivery.
func (q *Queue) takeNext(l *lane, delivery *Delivery, now int64) {
	switch {
	case q.keys == nil:
		q.takeFirst(l, delivery.Message, delivery.Ref)
	case l == nil:
		q.takeOfKey(q.keys.runnable.First(), delivery)
	default:
		q.takeFreeHead(l)
	}
	q.countDelivery(delivery, now)
}

func (q *Queue) countDelivery(delivery *Delivery, now int64) {
	if q.settings.rate.interval > 0 {
		q.useRate(now)
	}
	if delivery.Redelivered {
		q.totals.Redelivered++
	}
}

func (q *Queue) deliver(now int64, effects *Effects) {
	q.rounds++
	delivery := Delivery{At: now}
	var last *lane
	limited := q.settings.maxConcurrency > 0 || q.settings.rate.interval > 0
	for q.willing.Len() > 0 && !q.paused && (!limited || q.queueLimit(now) == NoLimit) {
		c := q.willing.First()
		if c.Receive != nil {
			if !q.serve(c, now, effects) {
				break
			}
			continue
		}
		l, ok := q.next(now, &delivery)
		if !ok {
			break
		}
		delivery.Timeout = cmp.Or(c.timeout, delivery.Timeout)
		if !c.Sink.Deliver(delivery) {
			c.stalled = true
			q.willing.Remove(c)
			continue
		}
		last = cmp.Or(l, last)
		q.takeNext(l, &delivery, now)
		if c.flushedIn != q.rounds {
			c.flushedIn = q.rounds
			effects.Sinks = append(effects.Sinks, c.Sink)
		}
		if c.AutoAck {
			q.totals.DeliveredAutoAck++
			q.stall.active = false
			q.end(delivery.Ref)
		} else {
			q.totals.Delivered++
			c.unsettled++
			q.out++
		}
		if !c.AutoAck && c.unsettled == c.Prefetch {
			q.willing.Remove(c)
		} else if q.willing.Len() > 1 {
			q.sendToBack(c)
		}
	}
	if last != nil {
		last.ReadAhead()
	}
}

// Get takes the next message for a client that asked for one. With AwaitDisk the caller tries
// again after the queue's next run in the background; with Finished there is none that may go now.
func (q *Queue) Get(now int64, autoAck bool) (delivery Delivery, progress Progress) {
	q.Renew(now)
	var l *lane
	var ok bool
	// A queue that may not deliver must not call next. That raises the delivery mark, so a crash would flag messages in vain.
	open := !q.paused && q.queueLimit(now) == NoLimit
	if open {
		l, ok = q.next(now, &delivery)
	}
	switch {
	case ok:
	case !open || !q.mayHaveNext():
		q.totals.GotEmpty++
		return Delivery{}, Finished
	default:
		q.clientWaits = true
		q.getCutShort = q.getCutShort || !q.mayDiscard() || q.cutShort || q.keys != nil && q.keys.work >= keySlice
		return Delivery{}, AwaitDisk
	}
	delivery.At = now
	q.takeNext(l, &delivery, now)
	if autoAck {
		q.totals.GotAutoAck++
		q.end(delivery.Ref)
	} else {
		q.totals.Got++
		q.out++
	}
	if l != nil {
		l.ReadAhead()
	}
	return delivery, GoOn
}

// EndDeliveries records exactly what was delivered, for a clean stop.
func (q *Queue) EndDeliveries() {
	for _, l := range q.lanes {
		l.EndDeliveries()
	}
	for _, ln := range q.lines() {
		ln.EndDeliveries()
	}
}
