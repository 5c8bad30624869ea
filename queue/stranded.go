package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// strandedRest is the pause after a pass, for each store.DefaultSlice letters in it.
// A pass rewrites them all, and the topology may be changing all the time.
const strandedRest = 100 * time.Millisecond

// postponedMark stands in the place of a letter's attempts, which a dead letter has no
// use for, and tells a postponed letter from a stranded one.
const postponedMark = 1

// stranded are the dead letters that stay, for now, with the queue that they died in: those
// that must be delivered at least once and found no queue, and those that were postponed for
// lack of time. A pass hands each to the broker once more.
type stranded struct {
	letters             *store.Lane // nil until there has been one
	passWanted          bool
	passes, passLeft    int64
	restFrom, restUntil int64
	// postponed is how many letters have been postponed since the broker started, and resumed how many of those have left again.
	postponed, resumed int64
}

// Strand keeps a dead letter that found no queue. Its age counts from keptAt.
func (q *Queue) Strand(letter message.Message, keptAt int64) { q.keepLetter(letter, 0, keptAt) }

// Postpone keeps a dead letter that this hold of the gate has no time to route. It comes back from TakeDeadLetters.
func (q *Queue) Postpone(letter message.Message, keptAt int64) {
	q.keepLetter(letter, postponedMark, keptAt)
	q.postponed++
	q.passWanted, q.restUntil = true, 0
}

// Postponing reports whether postponed letters wait. Later ones must then be postponed too, to keep their order.
func (q *Queue) Postponing() bool { return q.resumed < q.postponed && q.settings.deadLetters }

// Postponed returns how many letters have ever been postponed, and how many of those have left again.
func (q *Queue) Postponed() (all, resumed int64) { return q.postponed, q.resumed }

func (q *Queue) keepLetter(letter message.Message, mark uint32, keptAt int64) {
	if q.letters == nil {
		q.letters = q.newStoredLane(strandedLane)
	}
	q.letters.AppendAt(store.Entry{Message: letter, Deadline: store.Never}, mark, q.store.Stamp(keptAt))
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
		q.passWanted, q.passes, q.passLeft = false, q.passes+1, length(q.letters)
		q.restFrom, q.restUntil = now, now+q.passLeft/store.DefaultSlice*int64(strandedRest)
	}
}

func (s *stranded) nextStranded() (message.Message, Ref, bool) {
	if s.passLeft == 0 {
		return message.Message{}, Ref{}, false
	}
	return s.letters.Head()
}

func (s *stranded) takeStranded() (DeadLetter, bool) {
	m, ref, ok := s.nextStranded()
	if !ok {
		return DeadLetter{}, false
	}
	letter := DeadLetter{Message: m, Stranded: ref.Attempts() != postponedMark, KeptAt: ref.EnteredAt()}
	s.letters.Take(ref)
	s.letters.Settle(ref)
	s.passLeft--
	s.noteLetterLeft(ref)
	return letter, true
}

func (s *stranded) noteLetterLeft(ref Ref) {
	if ref.Attempts() == postponedMark {
		s.resumed = min(s.resumed+1, s.postponed)
	}
}

func (s *stranded) purgeStranded() {
	s.passLeft, s.resumed = 0, s.postponed
	if s.letters != nil {
		s.letters.Purge()
	}
}
