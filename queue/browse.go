package queue

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// returnedRun is the range of sequences that one step takes from the returned messages.
const returnedRun = 256

// Position is where a ready message stands in its queue, and so names it.
type Position struct {
	lane uint16
	// line is 0 unless the message is parked.
	line     uint64
	sequence uint64
}

// Front is the position before all others.
var Front = Position{lane: math.MaxUint16}

func (p Position) String() string {
	if p.line != 0 {
		return fmt.Sprintf("%d-%d-%d", p.lane, p.line, p.sequence)
	}
	return fmt.Sprintf("%d-%d", p.lane, p.sequence)
}

// ParsePosition reads what Position.String returned.
func ParsePosition(text string) (p Position, err error) {
	if strings.Count(text, "-") == 2 {
		_, err = fmt.Sscanf(text, "%d-%d-%d", &p.lane, &p.line, &p.sequence)
	} else {
		_, err = fmt.Sscanf(text, "%d-%d", &p.lane, &p.sequence)
	}
	if err != nil || p.String() != text || p.sequence > math.MaxInt64 {
		return Position{}, fault.Precondition.Errorf("%q is not the id of a queued message", text)
	}
	return p, nil
}

// Next returns the first position after this one.
func (p Position) Next() Position { return Position{p.lane, p.line, p.sequence + 1} }

// Compare orders positions as their messages would be delivered, except that parked ones come last
// in their priority, key by key.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(other.lane, p.lane), cmp.Compare(p.line, other.line), cmp.Compare(p.sequence, other.sequence))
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
	// ends has the end of each lane and line that is still to be gone through, in order.
	ends   []end
	sorted bool
	look   *store.Look
	// lookIsNew is set until look has been run.
	lookIsNew bool
}

type end struct {
	Position
	line *line // nil for a lane
}

// NewIterator returns an Iterator that starts at a position.
func (q *Queue) NewIterator(from Position) *Iterator {
	t := &Iterator{At: from}
	for _, l := range q.lanes {
		t.ends = append(t.ends, end{Position{l.Number(), 0, l.End()}, nil})
	}
	for _, ln := range q.lines() {
		t.ends = append(t.ends, end{Position{ln.Number(), ln.LineID(), ln.End()}, ln})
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
	t.sortEnds()
	if !t.lookIsNew {
		return nil
	}
	t.lookIsNew = false
	return t.look.Run()
}

// sortEnds is kept out of NewIterator, so that a caller can have it done outside the gate: there may be very many lines.
func (t *Iterator) sortEnds() {
	if !t.sorted {
		t.sorted = true
		slices.SortFunc(t.ends, func(a, b end) int { return a.Compare(b.Position) })
	}
}

// Step returns the next few messages of an Iterator, which may be none.
func (q *Queue) Step(t *Iterator, now int64) ([]Seen, Progress) {
	l := q.laneAt(t)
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
		q.touchIfLine(l.Lane)
		return nil, AwaitDisk
	}
	seen = slices.DeleteFunc(seen, func(s Seen) bool {
		return s.ref.Sequence() >= t.ends[0].sequence || q.fate(s.ref, now) != "" || t.DeadLettersOnly && !s.ref.DeadLettered()
	})
	for i := range seen {
		s := &seen[i]
		s.Position, s.Attempts = Position{l.Number(), l.LineID(), s.ref.Sequence()}, attemptsOf(s.ref)
		s.Redelivered = s.returned != nil && !s.returned.fresh || s.ref.MaybeDelivered() || s.ref.Attempts() > 0
	}
	return seen, GoOn
}

// laneAt returns the lane or the line that an Iterator is in, moving it on from any that it has finished or that have gone.
func (q *Queue) laneAt(t *Iterator) *lane {
	t.sortEnds()
	for ; len(t.ends) > 0; t.ends = t.ends[1:] {
		e := t.ends[0]
		if start := (Position{lane: e.lane, line: e.Position.line}); t.At.Compare(start) < 0 {
			t.At = start
		}
		if t.At.Compare(e.Position) >= 0 {
			continue
		}
		if e.line != nil && e.line.key != nil {
			return &e.line.lane
		}
		if i, found := q.findLane(e.lane); e.line == nil && found {
			return q.lanes[i]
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
	l := q.laneOf(s.ref)
	if s.returned != nil {
		q.end(q.takeReturned(l, s.returned))
		return
	}
	l.Remove(s.ref)
	q.noteLeft(s.Message)
	if ln := lineOf(l.Lane); ln != nil {
		q.lineChanged(ln)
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
