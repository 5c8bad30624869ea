package broker

import (
	"sync"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// burialStep is how many dead letters are routed between two looks at the epoch's size.
	burialStep = 64
	// burialSteps bounds the dead letters of one queue in one hold of the gate.
	burialSteps = 16
)

// bury routes a queue's dead letters, and reports false if it may have left some.
func (b *Batch) bury(q *Queue) (done bool) {
	q.burial.Lock()
	defer q.burial.Unlock()
	var letters []queue.DeadLetter
	for range burialSteps {
		limit := burialStep
		if b.vhost.store.Full() {
			limit = 0
		}
		q.mu.Lock()
		letters = q.state.TakeDeadLetters(letters[:0], limit)
		target := q.state.DeadLetterTarget()
		q.mu.Unlock()
		for _, letter := range letters {
			b.deadLetter(q, letter, target)
		}
		if limit == 0 {
			return false
		}
		if len(letters) < limit {
			b.lock(q) // so that it is advanced again, now that they have left
			q.mu.Unlock()
			return true
		}
	}
	return false
}

func (b *Batch) deadLetter(from *Queue, dead queue.DeadLetter, target dlx.Target) {
	var letter message.Message
	if dead.Reason == "" {
		letter, target.AtLeastOnce = dlx.Readdress(dead.Message, target), true
	} else {
		letter = dlx.Letter(dead.Message, from.spec.Name, dead.Reason, target, b.now)
	}
	var result Published
	if x, err := b.vhost.exchanges.Lookup(target.Exchange); err == nil {
		result = b.dispatch(x, letter, target.AtLeastOnce)
	}
	if result.copies > 0 || result.Scheduled != (schedule.ID{}) {
		return
	}
	if !target.AtLeastOnce {
		b.vhost.counters.deadLettersDropped.Add(1)
		return
	}
	b.lock(from)
	from.state.Strand(letter)
	from.mu.Unlock()
	b.vhost.stranding.add(from)
}

// stranding lists the queues of a vhost that may have stranded letters.
type stranding struct {
	// mu is for those who hold the gate shared.
	mu     sync.Mutex
	queues map[*Queue]struct{}
}

func (s *stranding) add(q *Queue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[q] = struct{}{}
}

// retryStranded follows a change that may have opened a route. The caller holds the gate exclusively.
func (v *vhost) retryStranded() {
	for q := range v.stranding.queues {
		if _, err := v.exchanges.Lookup(q.state.DeadLetterTarget().Exchange); err != nil {
			continue
		}
		if q.state.RetryStranded() {
			q.task.Wake()
		} else {
			delete(v.stranding.queues, q)
		}
	}
}
