package queue

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// returnedRun is the range of sequences that one step takes from the returned messages.
const returnedRun = 256

// Position is where a ready message stands in its queue, and so names it.
type Position struct {
	lane     uint16
	sequence uint64
}

// Front is the position before all others.
var Front = Position{lane: math.MaxUint16}

func (p Position) String() string { return fmt.Sprintf("%d-%d", p.lane, p.sequence) }

// ParsePosition reads what Position.String returned.
func ParsePosition(text string) (p Position, err error) {
	if _, err := fmt.Sscanf(text, "%d-%d", &p.lane, &p.sequence); err != nil || p.String() != text || p.sequence > math.MaxInt64 {
		return Position{}, fault.Precondition.Errorf("%q is not the id of a queued message", text)
	}
	return p, nil
}

// Next returns the first position after this one.
func (p Position) Next() Position { return Position{p.lane, p.sequence + 1} }

// Compare orders positions as their messages would be delivered.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(other.lane, p.lane), cmp.Compare(p.sequence, other.sequence))
}

// Seen is a ready message that an Iterator has come to.
type Seen struct {
	Message     message.Message
	Position    Position
	Redelivered bool
	Attempts    uint32

	ref      Ref
	returned *returned
}

// Iterator goes over the messages that were in a queue when it began, without taking them.
type Iterator struct {
	// At is where the next step starts. The caller may move it forward.
	At Position
	// DeadLettersOnly passes over all other messages.
	DeadLettersOnly bool
	ends            map[uint16]uint64
	look            *store.Look
	// lookIsNew is set until look has been run.
	lookIsNew bool
}

// NewIterator returns an Iterator that starts at a position.
func (q *Queue) NewIterator(from Position) *Iterator {
	t := &Iterator{At: from, ends: map[uint16]uint64{}}
	for _, l := range q.lanes {
		t.ends[l.Number()] = l.End()
	}
	return t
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

// Read fetches what the next step needs, if anything. It takes no lock.
func (t *Iterator) Read() error {
	if !t.lookIsNew {
		return nil
	}
	t.lookIsNew = false
	return t.look.Run()
}

// Step returns the next few messages of an Iterator, which may be none.
func (q *Queue) Step(t *Iterator, now int64) ([]Seen, Progress) {
	l := q.laneOf(t)
	if l == nil {
		return nil, Finished
	}
	from := t.At.sequence
	seen, next, ok := l.browseReturned(from)
	if !ok {
		browse := l.Browse
		if t.DeadLettersOnly {
			browse = l.BrowseDeadLetters
		}
		var stored []store.Seen
		stored, next, t.look = browse(from, t.look)
		t.lookIsNew = t.look != nil
		for _, s := range stored {
			seen = append(seen, Seen{Message: s.Message, ref: s.Ref})
		}
	}
	t.At.sequence = next
	if next == from && !t.lookIsNew {
		q.clientWaits = true
		return nil, AwaitDisk
	}
	seen = slices.DeleteFunc(seen, func(s Seen) bool {
		return s.ref.Sequence() >= t.ends[l.Number()] || q.fate(s.ref, now) != "" || t.DeadLettersOnly && !s.ref.DeadLettered()
	})
	for i := range seen {
		s := &seen[i]
		s.Position, s.Attempts = Position{l.Number(), s.ref.Sequence()}, s.ref.Attempts()
		s.Redelivered = s.returned != nil || s.ref.MaybeDelivered() || s.Attempts > 0
	}
	return seen, GoOn
}

// laneOf returns the lane that an Iterator is in, moving it on from any that it has finished.
func (q *Queue) laneOf(t *Iterator) *lane {
	for _, l := range q.lanes {
		if l.Number() < t.At.lane {
			t.At = Position{lane: l.Number()}
		}
		if l.Number() == t.At.lane && t.At.sequence < t.ends[l.Number()] {
			return l
		}
	}
	return nil
}

// browseReturned is Browse for the returned messages. It reports false if there are none from that sequence on.
func (l *lane) browseReturned(from uint64) (seen []Seen, next uint64, found bool) {
	if l.returned == nil || from >= l.Cursor() {
		return nil, 0, false
	}
	first := uint64(math.MaxUint64)
	for _, r := range l.returned.bySequence.Unordered() {
		if r.Sequence() >= from {
			first = min(first, r.Sequence())
		}
	}
	if first == math.MaxUint64 {
		return nil, 0, false
	}
	next = min(first+returnedRun, l.Cursor())
	for _, r := range l.returned.bySequence.Unordered() {
		if first <= r.Sequence() && r.Sequence() < next {
			seen = append(seen, Seen{ref: r.Ref, returned: r})
		}
	}
	slices.SortFunc(seen, func(a, b Seen) int { return cmp.Compare(a.ref.Sequence(), b.ref.Sequence()) })
	for i := range seen {
		var resident bool
		seen[i].Message, resident = l.Message(seen[i].ref)
		if !resident {
			return seen[:i], seen[i].ref.Sequence(), true
		}
	}
	return seen, next, true
}

// Remove deletes a message that the last Step returned. Nothing but Remove and
// Readmit may have changed the queue since.
func (q *Queue) Remove(s Seen) {
	if l := q.lane(s.Position.lane); s.returned != nil {
		q.end(l.removeReturned(s.returned))
	} else {
		l.Remove(s.ref)
		q.noteLeft(s.Message)
	}
}

// Readmit adds a message as if it were new, unless that would pass a length
// limit, whatever the overflow mode. It delivers nothing.
func (q *Queue) Readmit(m message.Message, now int64) bool {
	if length(q.held) > 0 || !q.fits(int64(len(m.Body()))) {
		return false
	}
	q.append(m, 0, now)
	return true
}
