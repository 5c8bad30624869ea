package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// strandedRest is the pause after a pass, for each departureSlice letters in it.
// A pass rewrites them all, and the topology may be changing all the time.
const strandedRest = 100 * time.Millisecond

// stranded are the at-least-once dead letters that found no queue. They stay
// with the queue that they died in. A pass hands each to the broker once more.
type stranded struct {
	letters             *store.Lane // nil until there has been one
	passWanted          bool
	passLeft            int64
	restFrom, restUntil int64
}

// Strand keeps a dead letter that found no queue.
func (q *Queue) Strand(letter message.Message) {
	if q.letters == nil {
		q.letters = q.newStoredLane(strandedLane)
	}
	q.letters.Append(store.Entry{Message: letter, Deadline: store.Never}, 0)
}

// RetryStranded has the stranded letters routed again, and reports whether there are any.
func (q *Queue) RetryStranded() bool {
	q.passWanted = length(q.letters) > 0
	return q.passWanted
}

func (s *stranded) nextStrandedPass() int64 {
	if !s.passWanted || s.passLeft > 0 {
		return store.Never
	}
	return s.restUntil
}

func (q *Queue) startStrandedPass(now int64) {
	if now < q.restFrom { // the clock has stepped back
		q.restFrom, q.restUntil = now, now
	}
	if q.nextStrandedPass() <= now && q.settings.deadLetters {
		q.passWanted, q.passLeft = false, length(q.letters)
		q.restFrom, q.restUntil = now, now+q.passLeft/departureSlice*int64(strandedRest)
	}
}

func (s *stranded) nextStranded() (message.Message, Ref, bool) {
	if s.passLeft == 0 {
		return message.Message{}, Ref{}, false
	}
	return s.letters.Head()
}

func (s *stranded) takeStranded() (message.Message, bool) {
	letter, ref, ok := s.nextStranded()
	if ok {
		s.letters.Take(ref)
		s.letters.Settle(ref)
		s.passLeft--
	}
	return letter, ok
}

func (s *stranded) purgeStranded() {
	if s.passLeft = 0; s.letters != nil {
		s.letters.Purge()
	}
}
