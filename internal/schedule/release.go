package schedule

import "github.com/cairnmq/cairnmq/store"

// Releaser is what ReleaseDue needs of its caller.
type Releaser interface {
	// Enter takes the gate, and returns the time. Leave lets go of it, if it is held.
	Enter() (now int64)
	Leave()
	// Prepare is called outside the gate, for each series that may then be given to Run.
	Prepare(Waiting)
	// Release routes a message that has left the schedule, and reports whether this hold has room for another.
	Release(Waiting) (more bool)
	// Run is Release for a series, which is still in the schedule. It calls Update.
	Run(Waiting) (more bool)
}

// ReleaseDue releases one slice of what is due, in order. It reads the slice outside the gate. Each
// message then leaves the schedule and is routed in one hold, so a crash finds it in one place.
//
// It returns when to call it again: at once if that is 0, and with store.Never only when the
// owner is woken or a message is added. There may be one such call at a time.
func (s *Schedule) ReleaseDue(to Releaser) (again int64, err error) {
	now := to.Enter()
	defer to.Leave()
	if reader, read := s.startRead(now); read != nil {
		defer reader.Close()
		to.Leave()
		slice, err := readSlice(read, to)
		if err != nil {
			return store.Never, err
		}
		now = to.Enter()
		s.releaseSlice(read, slice, to)
	}
	return s.nextRelease(now), nil
}

func readSlice(read *store.DueRead, to Releaser) (slice []Waiting, err error) {
	if err := read.Run(); err != nil {
		return nil, err
	}
	due := read.Found()
	slice = make([]Waiting, len(due))
	for i := range due {
		slice[i], err = waiting(&due[i])
		if err != nil {
			return nil, err
		}
		if slice[i].Series != nil {
			to.Prepare(slice[i])
		}
	}
	return slice, nil
}

func (s *Schedule) releasableLocked(now int64) bool {
	return s.timeline.First().Due <= now && s.timeline.NeedsRead(now)
}

func (s *Schedule) startRead(now int64) (*Reader, *store.DueRead) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.releasableLocked(now) {
		return nil, nil
	}
	return s.openLocked(), s.timeline.StartRead(now)
}

func (s *Schedule) releaseSlice(read *store.DueRead, slice []Waiting, to Releaser) {
	s.mu.Lock()
	s.releasing = new(s.timeline.First())
	slice = slice[:len(read.Install())]
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.releasing = nil
	}()
	more := true
	for _, w := range slice {
		if !more {
			// Install has moved the timeline past the whole slice, so the rest must be given back.
			s.mu.Lock()
			s.timeline.Rewind(store.Moment(w.ID))
			s.mu.Unlock()
			return
		}
		if w.Series != nil {
			more = to.Run(w)
		} else if s.takeDue(&w) {
			more = to.Release(w)
		}
	}
}

// takeDue is Take for a release. If its own Reader is the only one, nobody can find the message again: a later
// Read waits for the commit, and the timeline has moved past it. So the removal need not be remembered.
func (s *Schedule) takeDue(w *Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holdsLocked(w) {
		return false
	}
	s.removeLocked(w)
	if len(s.readers) > 1 || s.readers[0].open > 1 {
		s.noteTakenLocked(w)
	}
	return true
}

func (s *Schedule) nextRelease(now int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgetLocked()
	switch due := s.nextDueLocked(); {
	case s.releasableLocked(now):
		return 0
	case due > now:
		return due
	default:
		return store.Never // what is due is not committed yet, and its commit wakes the owner
	}
}
