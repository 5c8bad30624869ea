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
	"slices"
	"sync"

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
		target, postponed := from.DeadLetterTarget(), b.overdrawn() || from.Postponing()
		if postponed {
			from.Postpone(b.letterFor(from, dead, target))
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
	if x, err := b.vhost.exchanges.Lookup(target.Exchange); err == nil {
		result = b.dispatch(x, letter, origin{insist: mustArrive})
	}
	switch {
	case result.copies > 0 || result.Scheduled != (schedule.ID{}):
	case mustArrive:
		b.Lock(&from.of.driver)
		from.Strand(letter)
		from.of.driver.Unlock()
		b.vhost.stranding.add(from)
	default:
		b.vhost.counters.deadLettersDropped.Add(1)
	}
}

// withoutLoops removes the queues in which a letter would go round for ever, or multiply without bound.
func (b *Batch) withoutLoops(destinations []*Endpoint, letter message.Message) []*Endpoint {
	// Looking at each queue is worth it only if there are enough of them to pass the limit.
	if overflows := dlx.Overflows(letter); dlx.Multiplies(overflows, len(destinations)) {
		b.work += len(destinations)
		others := slices.DeleteFunc(slices.Clone(destinations), func(to *Endpoint) bool { return wouldDeadLetter(letter, to) })
		if dlx.Multiplies(overflows, len(destinations)-len(others)) {
			destinations = others
		}
	}
	return slices.DeleteFunc(destinations, func(to *Endpoint) bool { return cycles(letter, to) })
}

func cycles(m message.Message, to *Endpoint) bool {
	q, isQueue := to.Queue()
	return isQueue && dlx.Cycles(m, q.spec.Name)
}

func wouldDeadLetter(m message.Message, to *Endpoint) bool {
	engine, ok := to.Destination.(*queueEngine)
	if !ok {
		return false
	}
	engine.of.driver.Lock()
	defer engine.of.driver.Unlock()
	return engine.WouldDeadLetter(m)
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
