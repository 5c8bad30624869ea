package queue

import (
	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// A lane's number is stored, and says what it is for. Each priority has two: one
// for new messages, and ahead of it one for retries that have fallen due.
const (
	lanesPerPriority = 2
	dueRetryBit      = 1

	heldLane     = 0x8000
	strandedLane = 0x8001
)

// lane is a stored lane that consumers are served from, and ahead of it the
// messages that were delivered from it and came back.
type lane struct {
	*store.Lane
	returned *returnedSet // nil while there are none
	// endAtCheck is the lane's End when the wait for the next idle check began.
	endAtCheck uint64
}

type returnedSet struct {
	bySequence, byDeadline heap.Heap[*returned]
	bytes, deadLetters     int64
}

type returned struct {
	store.Ref
	inSequence, inDeadlines heap.Position
}

func newReturnedSet() *returnedSet {
	return &returnedSet{
		bySequence: heap.New(
			func(a, b *returned) bool { return a.Sequence() < b.Sequence() },
			func(r *returned) *heap.Position { return &r.inSequence }),
		byDeadline: heap.New(
			func(a, b *returned) bool {
				return a.Deadline < b.Deadline || a.Deadline == b.Deadline && a.Sequence() < b.Sequence()
			},
			func(r *returned) *heap.Position { return &r.inDeadlines }),
	}
}

func (l *lane) readyCount() int64 {
	if l.returned == nil {
		return l.Count()
	}
	return l.Count() + int64(l.returned.bySequence.Len())
}

func (l *lane) readyBytes() int64 {
	if l.returned == nil {
		return l.Bytes()
	}
	return l.Bytes() + l.returned.bytes
}

// putBack makes a taken message ready again, in its original position.
func (l *lane) putBack(ref store.Ref) {
	if l.returned == nil {
		l.returned = newReturnedSet()
	}
	r := &returned{Ref: ref}
	l.returned.bySequence.Put(r)
	if ref.Deadline != store.Never {
		l.returned.byDeadline.Put(r)
	}
	l.returned.bytes += ref.BodySize()
	if ref.DeadLettered() {
		l.returned.deadLetters++
	}
}

func (l *lane) removeReturned(r *returned) store.Ref {
	l.returned.bySequence.Remove(r)
	l.returned.byDeadline.Remove(r)
	if r.DeadLettered() {
		l.returned.deadLetters--
	}
	l.returned.bytes -= r.BodySize()
	if l.returned.bySequence.Len() == 0 {
		l.returned = nil
	}
	return r.Ref
}

func (l *lane) nextReturnedDeadline() int64 {
	if l.returned == nil || l.returned.byDeadline.Len() == 0 {
		return store.Never
	}
	return l.returned.byDeadline.First().Deadline
}

// first returns the first ready message, or false if it has to be read.
func (l *lane) first() (message.Message, store.Ref, bool) {
	if l.returned == nil {
		return l.Head()
	}
	ref := l.returned.bySequence.First().Ref
	m, ok := l.Message(ref)
	return m, ref, ok
}
