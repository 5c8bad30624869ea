package queue

import (
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// An Iterator goes over a queue's messages while the queue goes on working. Its caller takes turns:
//
//	Step    gate and queue's lock   returns the next run of messages, if they are at hand
//	Read    no lock                 fetches what Step found missing
//	                                (the caller looks at the messages, for as long as it likes)
//	Check   gate and queue's lock   says whether one of that run is still there, for Remove or Hurry
//
// So nothing that is slow happens inside the gate: no read, no search of a body, no copy.
// browse_lanes.go walks lanes and lines, browse_retries.go the timeline, and browse_change.go removes.

// Seen is a message that an Iterator has come to.
type Seen struct {
	Message     message.Message
	Position    Position
	Redelivered bool
	Attempts    uint32
	// EnteredAt is when the message entered the queue, and DueAt when its retry or its delay ends, or 0. Both are Unix nanoseconds.
	EnteredAt, DueAt int64

	// A message has a ref, and perhaps is returned, or else it is in the timeline.
	ref      Ref
	returned *returned
	retry    *store.Timed
}

// Detached returns a copy that keeps nothing but its own message in memory. Check does not take it.
func (s Seen) Detached() Seen {
	s.Message, s.ref, s.returned, s.retry = s.Message.Clone(), Ref{}, nil, nil
	return s
}

// Walk says which messages an Iterator goes over.
type Walk struct {
	State State
	// After, unless it is nil, is the last position to leave out.
	After *Position
	// Only, unless it is nil, has the positions to come to, in the order of Position.Compare.
	Only []Position
	// DeadLettersOnly allows the Iterator to pass over other messages, which it can often do without reading them.
	DeadLettersOnly bool
	// ToChange is for a caller that removes what it finds. Each key's messages then
	// come in their order. Otherwise all come in the order of their positions.
	ToChange bool
	// Lent is for a caller that is done with each run before the next Read, and keeps only what it has Detached.
	Lent bool
}

// Iterator goes once over the messages that were in some state when it began, without taking them.
type Iterator struct {
	Walk
	// StartedOver is set when the queue has given its stranded letters new positions, and the Iterator
	// has gone back to the first. That happens only with ToChange. The caller may clear it.
	StartedOver bool

	laneWalk
	retries retryWalk
}

// Progress is how far a call got that may need the disk.
type Progress byte

// The kinds of progress.
const (
	// GoOn says that the call got somewhere. For an Iterator, Read and another step follow.
	GoOn Progress = iota
	// AwaitDisk asks for the same call again after the queue's next run in the background.
	AwaitDisk
	// Finished says that there is nothing more.
	Finished
)

// NewIterator returns an Iterator that is before its first message.
func (q *Queue) NewIterator(walk Walk) *Iterator {
	t := &Iterator{Walk: walk}
	q.startLaneWalk(t)
	if walk.State == StateRetrying {
		q.startRetryWalk(t)
	}
	return t
}

// Read fetches and sorts what the next step needs, if anything. It takes no lock.
func (t *Iterator) Read() error {
	if err := t.read(t.Lent); err != nil {
		return err
	}
	return t.retries.read(t.Only != nil)
}

// Step returns the next few messages of an Iterator, which may be none.
func (q *Queue) Step(t *Iterator, now int64) (seen []Seen, progress Progress) {
	if q.deleted {
		return nil, Finished
	}
	seen, progress = q.stepInLanes(t, now)
	if progress == Finished && t.State == StateRetrying { // The timeline comes after the delay lane.
		seen, progress = q.stepInRetries(t, now)
	}
	if t.Only != nil {
		seen = slices.DeleteFunc(seen, func(s Seen) bool {
			_, named := slices.BinarySearchFunc(t.Only, s.Position, Position.Compare)
			return !named
		})
	}
	return seen, progress
}

// firstWanted returns the first position that the walk may come to, from one on. It reports false if none is left in that lane.
func (w *Walk) firstWanted(from Position) (_ Position, found bool) {
	lane := from.lane
	if after := w.After; after != nil && from.Compare(*after) <= 0 {
		from = Position{after.lane, after.line, after.sequence + 1}
	}
	if w.Only != nil {
		i, _ := slices.BinarySearchFunc(w.Only, from, Position.Compare)
		if i == len(w.Only) {
			return from, false
		}
		from = w.Only[i]
	}
	return from, from.lane == lane
}

// CountIn returns how many messages are in a state.
func (c Counts) CountIn(state State) int64 {
	return [...]int64{StateReady: c.Ready, StateRetrying: c.Delayed, StateHeld: c.Held, StateStranded: c.Stranded}[state]
}
