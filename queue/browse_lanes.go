package queue

import (
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/store"
)

// An Iterator goes along each lane by sequence, up to the end that the lane had when it began. Ahead of
// the lane's cursor the messages wait in order. Behind it they are scattered: some are returned or
// staged, in a heap, and some are parked in lines. And the cursor may overtake the Iterator at any time.
//
//	          next          cursor                 end
//	-- seen --|-- overtaken --|------ waiting ------|-- came later --
//
// So whenever the Iterator finds the cursor ahead, it takes a survey: a copy of the heap, which it
// sorts outside the gate, and the end of each line. What a line has gained since the last survey is a
// new stretch to go through. Of that it takes the messages whose origins are from next to end. Those
// before next it has seen in the lane, before they were parked. So it misses none, and sees none twice.
//
// A key's order is: staged, parked, waiting. With ToChange the stretches of lines therefore come
// as soon as the surveyed part of the lane is done, and otherwise at the end of the lane.

// stretchesPerStep bounds the stretches that one step finds to be empty.
const stretchesPerStep = 256

// stretch is the sequences [next, end) of a lane or a line.
type stretch struct {
	number    uint16
	line      *line // nil for a lane
	lineID    uint64
	next, end uint64
	// Only the messages whose origins are in [firstOrigin, endOrigin) count.
	firstOrigin, endOrigin uint64
}

func (s *stretch) position(sequence uint64) Position { return Position{s.number, s.lineID, sequence} }

type laneWalk struct {
	// lanes and lines are what is left, in order. The first lane is the one that the Iterator is in, or whose lines it is in.
	lanes, lines []stretch
	// surveyedLines has the whole of each line of the last survey, until read has added what is new to lines.
	surveyedLines []stretch
	// covered has, by a line's id, the end of its last stretch.
	covered map[uint64]uint64
	// lastSince has, by a lane's number, the highest origin at which one of its lines had begun when the walk did.
	lastSince map[uint16]uint64

	// ofLane is the survey of the first lane, and ofLine that of the first line.
	ofLane, ofLine survey
	// current is the stretch of the last step.
	current *stretch

	look *store.Look
	// lookIsNew is set until look has been run.
	lookIsNew bool
	scratch   store.Scratch
	// passes is the queue's count of passes over its stranded letters, as last seen.
	passes int64
}

func (q *Queue) startLaneWalk(t *Iterator) {
	t.laneWalk = laneWalk{passes: q.passes, lastSince: map[uint16]uint64{}}
	add := func(l *store.Lane) {
		if l != nil {
			t.lanes = append(t.lanes, stretch{number: l.Number(), end: l.End(), endOrigin: math.MaxUint64})
		}
	}
	switch t.State {
	case StateRetrying:
		add(q.delayedInOrder)
	case StateHeld:
		add(q.held)
	case StateStranded:
		add(q.letters)
	default:
		for _, l := range q.lanes {
			add(l.Lane)
		}
		t.surveyedLines = slices.Grow(t.surveyedLines, len(q.lines()))
		for _, ln := range q.lines() {
			t.surveyedLines = append(t.surveyedLines, stretch{ln.Number(), ln, ln.LineID(), 0, ln.End(), 0, math.MaxUint64})
			t.lastSince[ln.Number()] = max(t.lastSince[ln.Number()], ln.Since())
		}
	}
}

func (w *laneWalk) read(lent bool) error {
	w.addSurveyedLines()
	w.ofLane.sort()
	w.ofLine.sort()
	if !w.lookIsNew {
		return nil
	}
	w.lookIsNew = false
	if lent {
		w.look.ReadInto(&w.scratch)
	}
	return w.look.Run()
}

func (q *Queue) stepInLanes(t *Iterator, now int64) ([]Seen, Progress) {
	if t.State == StateStranded && t.ToChange && !q.awaitPass(t) {
		return nil, AwaitDisk
	}
	t.addSurveyedLines()
	for range stretchesPerStep {
		s, behind, limit := t.nextStretch()
		if s == nil {
			return nil, Finished
		}
		l := q.laneOfStretch(s)
		wanted, found := t.firstWanted(s.position(s.next))
		switch {
		case l == nil, !found, wanted.line != s.lineID:
			s.next = limit
		case wanted.sequence > s.next:
			s.next = min(wanted.sequence, limit)
		case s.next >= behind.cursor && s.next < l.Cursor():
			*behind = q.survey(t, s, l)
			if behind.unsorted || len(t.surveyedLines) > 0 {
				return nil, GoOn
			}
		default:
			t.current = s
			return q.stepInStretch(t, l, behind, limit, now)
		}
	}
	return nil, GoOn
}

// awaitPass reports false while the queue is handing its stranded letters to the broker. Those that
// find no route again go to the end of their lane, in the same order, so the Iterator then starts over.
func (q *Queue) awaitPass(t *Iterator) (over bool) {
	if q.passLeft > 0 {
		return false
	}
	if t.passes != q.passes {
		q.startLaneWalk(t)
		t.StartedOver = true
	}
	return true
}

// nextStretch drops the stretches that are done. It returns the one whose turn it is, or nil,
// with its survey and the sequence at which that turn ends.
func (t *Iterator) nextStretch() (_ *stretch, _ *survey, limit uint64) {
	for len(t.lines) > 0 && t.lines[0].next >= t.lines[0].end {
		t.lines, t.ofLine = t.lines[1:], survey{}
	}
	for len(t.lanes) > 0 && t.lanes[0].next >= t.lanes[0].end {
		t.lanes, t.ofLane = t.lanes[1:], survey{}
	}
	var lane, line *stretch
	if len(t.lanes) > 0 {
		lane, limit = &t.lanes[0], t.lanes[0].end
	}
	if len(t.lines) > 0 {
		line = &t.lines[0]
	}
	if line != nil && lane != nil && line.number == lane.number && t.ToChange {
		// After a restart, what was staged ahead of the lines is waiting in the lane again.
		limit = min(limit, max(t.ofLane.cursor, t.lastSince[lane.number]))
	}
	if line != nil && (lane == nil || line.number > lane.number || lane.next >= limit) {
		return line, &t.ofLine, line.end
	}
	return lane, &t.ofLane, limit
}

// laneOfStretch returns nil if the lane or the line has been freed.
func (q *Queue) laneOfStretch(s *stretch) *lane {
	i, found := q.findLane(s.number)
	switch {
	case s.line != nil && s.line.key != nil:
		return &s.line.lane
	case s.line == nil && found:
		return q.lanes[i]
	case s.number == heldLane && q.held != nil:
		return &lane{Lane: q.held}
	case s.number == strandedLane && q.letters != nil:
		return &lane{Lane: q.letters}
	case s.number == delayLane && q.delayedInOrder != nil:
		return &lane{Lane: q.delayedInOrder}
	default:
		return nil
	}
}

// stepInStretch returns the next run of the current stretch, which ends at a limit or before.
func (q *Queue) stepInStretch(t *Iterator, l *lane, behind *survey, limit uint64, now int64) (seen []Seen, _ Progress) {
	s, from := t.current, t.current.next
	if from < behind.cursor {
		seen, s.next = behind.browse(l, from)
	} else {
		seen, s.next = t.browseWaiting(l, from)
	}
	if s.next == from && !t.lookIsNew {
		q.clientWaits = true
		q.touchIfLine(l.Lane)
		return nil, AwaitDisk
	}
	s.next = min(s.next, limit)
	seen = slices.DeleteFunc(seen, func(one Seen) bool {
		origin := one.ref.Origin()
		return one.ref.Sequence() >= limit || origin < s.firstOrigin || origin >= s.endOrigin || q.isLeaving(t.State, one.ref, now)
	})
	for i := range seen {
		one := &seen[i]
		one.Position, one.EnteredAt = s.position(one.ref.Sequence()), one.ref.EnteredAt()
		switch t.State {
		case StateRetrying:
			one.DueAt = one.EnteredAt + int64(q.settings.rules.Delay)
		case StateReady:
			one.Attempts = attemptsOf(one.ref)
			one.Redelivered = one.returned != nil && !one.returned.fresh || one.ref.MaybeDelivered() || one.ref.Attempts() > 0
		}
	}
	return seen, GoOn
}

// isLeaving reports whether a message is only waiting for the queue to pass it on as a dead letter, or to drop it.
func (q *Queue) isLeaving(state State, ref Ref, now int64) bool {
	switch state {
	case StateStranded:
		return ref.Attempts() == postponedMark && q.Postponing()
	case StateRetrying: // It has not entered yet.
		return false
	}
	// One that has had its last receive stays until somebody asks for another.
	reason := q.fate(ref, now)
	return reason != "" && (reason != dlx.DeliveryLimit || q.receipts.lapsedAt(ref) == nil)
}

func (t *Iterator) browseWaiting(l *lane, from uint64) (seen []Seen, next uint64) {
	browse := l.Browse
	if t.DeadLettersOnly {
		browse = l.BrowseDeadLetters
	}
	stored, next, wanted := browse(from, t.look)
	if wanted != nil {
		t.look, t.lookIsNew = wanted, true
	}
	seen = make([]Seen, len(stored))
	for i, one := range stored {
		seen[i].Message, seen[i].ref = one.Message, one.Ref
	}
	return seen, next
}
