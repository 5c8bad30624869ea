package shard

// A message that a queue gives up on leaves that queue and reaches the next ones in the same
// hold of the gate, so a crash finds it in exactly one of those places.
//
// Most dead letters are still stored in their queue, and can wait there until a hold has time
// for them. Some are not: a message that a full queue has just refused was never stored, and
// an expired one may have been taken out by a read. Those cannot wait, and routing one can
// make more of them. The batch keeps a list, and works through it at once. When its budget is
// spent it postpones the rest: their queues store them, and the background goes on with them.

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

// letterCost is the work of recording a death in a message's headers.
const letterCost = 3

type unstoredLetter struct {
	queue.DeadLetter
	from *queueEngine
}

// takeUnstored moves a queue's unstored letters to the batch's list. The caller holds the queue's lock.
// Their deaths are paid for now, since they must be recorded even if the letters are postponed.
func (b *Batch) takeUnstored(from *queueEngine) {
	for _, dead := range from.TakeDeadLetters(nil, 0) {
		b.unstored = append(b.unstored, unstoredLetter{dead, from})
		b.work += letterCost
	}
}

// routeUnstored empties that list, with all that is added to it on the way.
func (b *Batch) routeUnstored() {
	for i := 0; i < len(b.unstored); i++ {
		dead, from := b.unstored[i].DeadLetter, b.unstored[i].from
		driver := &from.of.driver
		b.touch(driver)
		// A transaction cannot pause for the disk, and a stream refuses what would make one commit too large.
		target, postponed := from.DeadLetterTarget(), b.overdrawn() || from.Postponing() || b.vhost.shard.store.Overfull()
		if postponed {
			from.Postpone(b.letterFor(from, dead, target), cmp.Or(dead.KeptAt, b.now))
			b.vhost.stranding.add(from)
		}
		driver.Unlock()
		if !postponed {
			b.routeLetter(from, dead, target)
		}
	}
	b.unstored = emptied(b.unstored)
}

// routeDeadLetters routes those that a queue has stored, and reports false if it may have left some.
func (b *Batch) routeDeadLetters(from *queueEngine) (done bool) {
	from.routing.Lock()
	defer from.routing.Unlock()
	driver := &from.of.driver
	var letters []queue.DeadLetter
	// Each run routes at least one letter, so that any budget makes progress.
	for first := true; (first || !b.overdrawn()) && !b.vhost.shard.store.Full(); first = false {
		// Locking it through the batch has the queue advanced again, now that its letters have left.
		b.Lock(driver)
		letters = from.TakeDeadLetters(letters[:0], 1)
		target := from.DeadLetterTarget()
		driver.Unlock()
		if len(letters) == 0 {
			return true
		}
		for _, dead := range letters {
			b.work += letterCost
			b.routeLetter(from, dead, target)
		}
		b.routeUnstored()
	}
	return false
}

// awaitPostponed returns when the letters that a queue has postponed so far have been routed. A purge or
// a deletion calls it first, outside the gate. Those letters are due elsewhere, and must not go with the queue's own messages.
func (q *Queue) awaitPostponed() {
	e, isQueue := q.engine.(*queueEngine)
	if !isQueue {
		return
	}
	for awaited := int64(math.MaxInt64); ; {
		waiting := false
		q.vhost.InspectQueues([]*Queue{q}, func(*Queue) {
			all, resumed := e.Postponed()
			awaited = min(awaited, all)
			waiting = e.Postponing() && resumed < awaited
		})
		if !waiting {
			return
		}
		// Any batch may route the last of them, and this is rare, so it looks again rather than be told.
		select {
		case <-time.After(time.Millisecond):
		case <-q.vhost.shard.store.Halted():
			return
		}
	}
}

// AwaitPostponed is for an actor that is about to delete the queue of that name, if there is one. It returns when
// the queue has passed on the dead letters that it was keeping only for lack of time. It checks no right.
func (a *Actor) AwaitPostponed(name string) {
	var q *Queue
	a.vhost.shard.View(func() { q = a.vhost.queues[name] })
	if q != nil {
		q.awaitPostponed()
	}
}

// letterFor returns the message to route for one that a queue has given up on.
func (b *Batch) letterFor(from *queueEngine, dead queue.DeadLetter, target dlx.Target) message.Message {
	if dead.Reason == "" {
		return dlx.Readdress(dead.Message, target)
	}
	return dlx.Letter(dead.Message, from.of.spec.Name, dead.Reason, target, b.now)
}

func (b *Batch) routeLetter(from *queueEngine, dead queue.DeadLetter, target dlx.Target) {
	letter, mustArrive := b.letterFor(from, dead, target), target.AtLeastOnce || dead.Stranded
	var result Published
	var copies int
	if x, err := b.vhost.exchanges.Lookup(target.Exchange); err == nil {
		result, copies = b.dispatch(x, letter, origin{insist: mustArrive})
	}
	switch {
	case copies > 0 || result.Scheduled != (schedule.ID{}):
	case mustArrive:
		b.Lock(&from.of.driver)
		from.Strand(letter, cmp.Or(dead.KeptAt, b.now))
		from.of.driver.Unlock()
		b.vhost.stranding.add(from)
	default:
		b.vhost.counters.deadLettersDropped.Add(1)
	}
}

// withoutLoops removes the queues in which a letter would go round for ever, or multiply without bound.
func (b *Batch) withoutLoops(destinations []*Endpoint, letter message.Message, insist bool) []*Endpoint {
	comesRound := func(to *Endpoint) bool { return cycles(letter, to) }
	cascade := dlx.Cascade{Overflows: dlx.Overflows(letter)}
	cascade.Loops = cascade.Overflows > 0 && slices.ContainsFunc(destinations, comesRound)
	// Looking into each queue is worth it only if there are enough of them to pass the limit.
	if cascade.Multiplies(len(destinations)) {
		b.work += len(destinations)
		others := slices.DeleteFunc(slices.Clone(destinations), func(to *Endpoint) bool { return wouldDeadLetter(letter, to, insist) })
		if cascade.Multiplies(len(destinations) - len(others)) {
			destinations = others
			if len(others) > 0 { // or else it is counted as a letter that found no queue
				b.vhost.counters.deadLettersDropped.Add(1)
			}
		}
	}
	return slices.DeleteFunc(destinations, comesRound)
}

func cycles(m message.Message, to *Endpoint) bool {
	q, isQueue := to.Queue()
	return isQueue && dlx.Cycles(m, q.spec.Name)
}

func wouldDeadLetter(m message.Message, to *Endpoint, insist bool) bool {
	engine, ok := to.Destination.(*queueEngine)
	if !ok {
		return false
	}
	engine.of.driver.Lock()
	defer engine.of.driver.Unlock()
	return engine.WouldDeadLetter(queue.Arrival{Message: m, Insist: insist})
}

// stranding lists the queues of a vhost that may have stranded letters.
type stranding struct {
	// mu is for those who hold the gate shared.
	mu     sync.Mutex
	queues map[*queueEngine]struct{}
}

func (s *stranding) add(q *queueEngine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[q] = struct{}{}
}

// retryStranded has a vhost's stranded letters routed again after a change that may have opened a route.
func (c *Change) retryStranded(v *VHost) {
	if len(v.stranding.queues) == 0 || c.retrying[v] {
		return
	}
	if c.retrying == nil {
		c.retrying = map[*VHost]bool{}
	}
	c.retrying[v] = true
	c.FollowUp(func() {
		delete(c.retrying, v)
		for q := range v.stranding.queues {
			switch _, missing := v.exchanges.Lookup(q.DeadLetterTarget().Exchange); {
			case missing != nil:
			case q.RetryStranded():
				q.of.driver.Wake()
			default:
				delete(v.stranding.queues, q)
			}
			c.Pace(1)
		}
	})
}
