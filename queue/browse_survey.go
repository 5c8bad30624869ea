package queue

import (
	"cmp"
	"slices"
)

// returnedRun is how many returned messages one step goes over, and how many it will sort itself.
const returnedRun = 256

// survey is what was behind the cursor of a lane or a line at one moment. browse_lanes.go says what it is for.
type survey struct {
	cursor   uint64
	returned []*returned
	unsorted bool
}

func (q *Queue) survey(t *Iterator, s *stretch, l *lane) survey {
	behind := survey{cursor: l.Cursor()}
	if l.returned != nil {
		behind.returned, behind.unsorted = slices.Clone(l.returned.bySequence.Unordered()), true
	}
	if len(behind.returned) <= returnedRun {
		behind.sort()
	}
	if s.line != nil {
		return behind
	}
	for _, ln := range q.lines() {
		if ln.Number() == s.number {
			t.surveyedLines = append(t.surveyedLines, stretch{s.number, ln, ln.LineID(), 0, ln.End(), s.next, s.end})
		}
	}
	return behind
}

// addSurveyedLines is kept out of the survey, so that it can be done outside the gate: there may be very many lines.
func (w *laneWalk) addSurveyedLines() {
	if len(w.surveyedLines) == 0 {
		return
	}
	if w.covered == nil {
		w.covered = make(map[uint64]uint64, len(w.surveyedLines))
	}
	for _, s := range w.surveyedLines {
		s.next, w.covered[s.lineID] = w.covered[s.lineID], s.end
		if s.next < s.end {
			w.lines = append(w.lines, s)
		}
	}
	w.surveyedLines, w.ofLine, w.current = nil, survey{}, nil
	slices.SortFunc(w.lines, func(a, b stretch) int { return a.position(a.next).Compare(b.position(b.next)) })
}

func (s *survey) sort() {
	if s.unsorted {
		s.unsorted = false
		slices.SortFunc(s.returned, func(a, b *returned) int { return cmp.Compare(a.Sequence(), b.Sequence()) })
	}
}

// browse is Lane.Browse for the surveyed messages that are still returned.
func (s *survey) browse(l *lane, from uint64) (seen []Seen, next uint64) {
	s.sort()
	first, _ := slices.BinarySearchFunc(s.returned, from, func(r *returned, from uint64) int { return cmp.Compare(r.Sequence(), from) })
	for i, r := range s.returned[first:] {
		if i == returnedRun {
			return seen, r.Sequence()
		}
		if !r.inSequence.Listed() {
			continue
		}
		m, resident := l.Message(r.Ref)
		if !resident {
			return seen, r.Sequence()
		}
		seen = append(seen, Seen{Message: m, ref: r.Ref, returned: r})
	}
	return seen, s.cursor
}
