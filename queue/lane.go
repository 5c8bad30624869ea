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
	delayLane    = 0x8003 // The number between is retryingLane.
)

// lane is a stored lane that consumers are served from, and ahead of it the
// messages that were delivered from it and came back, or that are staged for their keys.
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

	// key is set while the message is staged. It is fresh if it was staged by sorting, and has not been out.
	key   *key
	inKey heap.Position
	fresh bool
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

func (l *lane) returnedCount() int {
	if l.returned == nil {
		return 0
	}
	return l.returned.bySequence.Len()
}

func (l *lane) readyCount() int64 { return l.Count() + int64(l.returnedCount()) }

// unacked returns how many messages are taken and not ready, and their body bytes.
func (l *lane) unacked() (count, bytes int64) {
	return l.Unsettled() - int64(l.returnedCount()), l.Bytes() + l.UnsettledBytes() - l.readyBytes()
}

// readyDeadLetters is Lane.DeadLetters, with the returned.
func (l *lane) readyDeadLetters() (count int64, complete bool) {
	count, complete = l.DeadLetters()
	if l.returned != nil {
		count += l.returned.deadLetters
	}
	return count, complete
}

// firstSequence returns a sequence before which no message is ready.
func (l *lane) firstSequence() uint64 {
	if l.returned == nil {
		return l.Cursor()
	}
	return l.returned.bySequence.First().Sequence()
}

func (l *lane) readyBytes() int64 {
	if l.returned == nil {
		return l.Bytes()
	}
	return l.Bytes() + l.returned.bytes
}

// putBack makes a taken message ready again, in its original position.
func (l *lane) putBack(ref store.Ref, fresh bool) *returned {
	if l.returned == nil {
		l.returned = newReturnedSet()
	}
	r := &returned{Ref: ref, fresh: fresh}
	l.returned.bySequence.Put(r)
	if ref.Deadline != store.Never {
		l.returned.byDeadline.Put(r)
	}
	l.returned.bytes += ref.BodySize()
	if ref.DeadLettered() {
		l.returned.deadLetters++
	}
	return r
}

func (l *lane) removeReturned(r *returned) {
	l.returned.bySequence.Remove(r)
	l.returned.byDeadline.Remove(r)
	if r.DeadLettered() {
		l.returned.deadLetters--
	}
	l.returned.bytes -= r.BodySize()
	if l.returned.bySequence.Len() == 0 {
		l.returned = nil
	}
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
