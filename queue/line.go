package queue

import (
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/store"
)

// A line is a lane for the parked messages of one key and one priority. A queue has
// a few lanes, and looks at each in every Advance. It may have a hundred thousand
// lines, so it looks only at those that are touched: changed, asked for a message, woken
// by a commit, or due to expire one. What it needs to know of the others is in sums and heaps.

const (
	// linesPerRead bounds the lines that one Read serves, and linesPerShed those that one Shed frees.
	linesPerRead = 256
	linesPerShed = 1024
)

type line struct {
	lane
	key *key // nil once the line has been freed
	set *lineSet
	// owner is the queue's.
	owner store.Waiter

	// headOrigin is the origin of the first waiting message. While that is in the gap, it is a lower bound.
	headOrigin uint64
	// These are as the set last saw them.
	counted  lineCounts
	age      rank
	waiting  int64
	deadline int64
	resident int
	entered  store.Stamp

	touched, awaitsRead, recovered               bool
	inAges, inLengths, inDeadlines, inResidences heap.Position
	inEntries                                    heap.Position
}

// Committed makes a line the store.Waiter of its lane.
func (ln *line) Committed() {
	ln.set.woken.Add(ln)
	ln.owner.Committed()
}

// lineCounts are messages and their body bytes.
type lineCounts struct{ ready, readyBytes, taken, takenBytes, deadLetters int64 }

func (c *lineCounts) add(other lineCounts, sign int64) {
	c.ready += sign * other.ready
	c.readyBytes += sign * other.readyBytes
	c.taken += sign * other.taken
	c.takenBytes += sign * other.takenBytes
	c.deadLetters += sign * other.deadLetters
}

// lineSet is the lines of one queue.
type lineSet struct {
	// byAge has all lines. The first has the oldest ready message of the lowest priority.
	byAge heap.Heap[*line]
	// These have the longest first, the next to expire a message, and the one with most in memory.
	byLength, byDeadline, byResidence heap.Heap[*line]
	// byEntry has the lines that have a message, in any state. The first has the one that entered the queue first.
	byEntry heap.Heap[*line]

	parked   lineCounts
	resident int

	touched, toRead []*line
	woken           store.Wakeups[*line]
}

func (s *lineSet) initLines() {
	s.byAge = heap.New(func(a, b *line) bool { return a.age.before(b.age) }, func(ln *line) *heap.Position { return &ln.inAges })
	s.byLength = heap.New(func(a, b *line) bool { return a.waiting > b.waiting }, func(ln *line) *heap.Position { return &ln.inLengths })
	s.byDeadline = heap.New(func(a, b *line) bool { return a.deadline < b.deadline }, func(ln *line) *heap.Position { return &ln.inDeadlines })
	s.byResidence = heap.New(func(a, b *line) bool { return a.resident > b.resident }, func(ln *line) *heap.Position { return &ln.inResidences })
	s.byEntry = heap.New(func(a, b *line) bool { return a.entered < b.entered }, func(ln *line) *heap.Position { return &ln.inEntries })
}

// newLine returns a line that has no Lane yet, since that needs the line as its owner.
func (s *lineSet) newLine(owner store.Waiter) *line { return &line{set: s, owner: owner} }

// lineOf returns the line that a lane is, or nil.
func lineOf(l *store.Lane) *line {
	if l.LineID() == 0 {
		return nil
	}
	return l.Owner().(*line)
}

func (s *lineSet) touch(ln *line) {
	if !ln.touched {
		ln.touched = true
		s.touched = append(s.touched, ln)
	}
}

// hasWork reports whether some line waits to be tidied, or for its read to start.
func (s *lineSet) hasWork() bool { return len(s.touched)+len(s.toRead) > 0 }

func (s *lineSet) nextExpiry() int64 {
	if s.byDeadline.Len() == 0 {
		return store.Never
	}
	return s.byDeadline.First().deadline
}

// addLine gives a key a line. The caller must call lineChanged.
func (q *Queue) addLine(ln *line, k *key) {
	q.prepare(ln.Lane)
	ln.key, ln.headOrigin = k, ln.Since()
	k.lines = append(k.lines, ln)
	q.keys.byAge.Put(ln)
	q.keys.noteOldest(ln)
}

// lineChanged follows any change to a line's messages.
func (q *Queue) lineChanged(ln *line) {
	if ln.key == nil {
		return
	}
	k := q.keys
	k.parked.add(ln.counted, -1)
	ln.counted = lineCounts{ready: ln.readyCount(), readyBytes: ln.readyBytes()}
	ln.counted.taken, ln.counted.takenBytes = ln.unacked()
	ln.counted.deadLetters, _ = ln.readyDeadLetters()
	k.parked.add(ln.counted, 1)

	if origin, known := ln.HeadOrigin(); known {
		ln.headOrigin = origin
	}
	// A level is turned upside down, so that the lowest priority comes first, and lines with nothing ready come last.
	age := rank{}
	switch {
	case ln.returned != nil:
		age = rank{^ln.Number(), ln.returned.bySequence.First().Origin()}
	case ln.Count() > 0:
		age = rank{^ln.Number(), ln.headOrigin}
	}
	if age != ln.age {
		ln.age = age
		k.byAge.Put(ln)
	}
	k.touch(ln)
	k.reconsider(ln.key)
}

// expireLines touches the lines that were woken or have a message due to expire, and expires what has run out in all touched ones.
func (q *Queue) expireLines(now int64) {
	k := q.keys
	for _, ln := range k.woken.Take() {
		k.touch(ln)
	}
	for ; k.nextExpiry() <= now && k.work < keySlice; k.work++ {
		k.touch(k.byDeadline.First())
		k.byDeadline.Remove(k.byDeadline.First())
	}
	for _, ln := range k.touched[:min(len(k.touched), keySlice)] {
		if ln.key != nil {
			q.expireIn(&ln.lane, now)
		}
	}
}

// tidyLines does for the touched lines what Advance does for each lane, and frees those that are empty.
func (q *Queue) tidyLines(now int64, effects *Effects) {
	k := q.keys
	departed := q.departed
	slice := k.touched[:min(len(k.touched), keySlice)]
	for _, ln := range slice {
		if ln.key != nil {
			// A delivery may have uncovered a head that has expired.
			q.expireIn(&ln.lane, now)
			q.tidyLine(ln, now)
		}
		ln.touched = false
	}
	k.touched = withoutFirst(k.touched, len(slice))
	effects.Resident += k.resident
	effects.Unfinished = effects.Unfinished || q.departed > departed || k.nextExpiry() <= now && q.mayDiscard()
}

// withoutFirst drops the front of a list, and keeps a small one's array for reuse.
func withoutFirst(lines []*line, count int) []*line {
	clear(lines[:count])
	switch {
	case count < len(lines):
		return lines[count:]
	case cap(lines) > prefetchKeys:
		return nil
	default:
		return lines[:0]
	}
}

func (q *Queue) tidyLine(ln *line, now int64) {
	k := q.keys
	if ln.IsEmpty() {
		q.freeLine(ln)
		return
	}
	if resident := ln.Tidy(); resident != ln.resident {
		k.resident += resident - ln.resident
		ln.resident = resident
		k.byResidence.Put(ln)
	}
	k.noteOldest(ln)
	if ln.resident == 0 {
		k.byResidence.Remove(ln)
	}
	if ln.waiting != ln.counted.ready || !ln.inLengths.Listed() {
		ln.waiting = ln.counted.ready
		k.byLength.Put(ln)
	}
	if !ln.awaitsRead && ln.NeedsRead(now) {
		ln.awaitsRead = true
		k.toRead = append(k.toRead, ln)
	}
	// A message that is overdue has not expired for one of two reasons. If this Advance may discard no more, or
	// none at all, the line stays due for the next. Otherwise it waits for a read or a commit, and that will touch the line.
	times := [...]int64{ln.NextDeadline(), ln.NextEarly(), ln.nextReturnedDeadline(), q.returnedRetainedUntil(&ln.lane), q.headRetainedUntil(&ln.lane)}
	ln.deadline = slices.Min(times[:])
	if ln.deadline <= now && q.mayDiscard() && !q.isStill() {
		ln.deadline = earliestAfter(now, times[:]...)
	}
	if ln.deadline == store.Never {
		k.byDeadline.Remove(ln)
	} else {
		k.byDeadline.Put(ln)
	}
}

// earliestAfter returns the earliest of some times that is still to come, or store.Never.
func earliestAfter(now int64, times ...int64) int64 {
	earliest := int64(store.Never)
	for _, due := range times {
		if due > now {
			earliest = min(earliest, due)
		}
	}
	return earliest
}

func (q *Queue) freeLine(ln *line) {
	k, owner := q.keys, ln.key
	ln.Drop()
	k.resident -= ln.resident
	for _, h := range []*heap.Heap[*line]{&k.byAge, &k.byLength, &k.byDeadline, &k.byResidence, &k.byEntry} {
		h.Remove(ln)
	}
	ln.key = nil
	owner.lines = slices.DeleteFunc(owner.lines, func(other *line) bool { return other == ln })
	k.reconsider(owner)
}

// shedLines is Shed for the lines that have most in memory. The broker calls again while it has too much.
func (s *lineSet) shedLines() (resident int) {
	all := s.byResidence.Unordered()
	for _, ln := range all[:min(len(all), linesPerShed)] {
		resident += ln.Tidy()
		ln.Shed()
		s.touch(ln)
	}
	return resident
}
