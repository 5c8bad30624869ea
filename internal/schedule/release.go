package schedule

import "github.com/cairnmq/cairnmq/store"

// Releaser is what ReleaseDue needs of its caller.
type Releaser interface {
	// Enter takes the gate, and returns the time. Leave lets go of it, if it is held.
	Enter() (now int64)
	Leave()
	// Release routes a message that has left the schedule, and reports whether this hold has room for another.
	Release(Waiting) (more bool)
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
		defer s.close(reader)
		to.Leave()
		if err := read.Run(); err != nil {
			return store.Never, err
		}
		now = to.Enter()
		s.releaseSlice(read, to)
	}
	return s.nextRelease(now), nil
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

func (s *Schedule) releaseSlice(read *store.DueRead, to Releaser) {
	s.mu.Lock()
	slice := read.Install()
	s.mu.Unlock()
	more := true
	for _, timed := range slice {
		if !more {
			// Install has moved the timeline past the whole slice, so the rest must be given back.
			s.mu.Lock()
			s.timeline.Rewind(timed.Moment)
			s.mu.Unlock()
			return
		}
		if w := waiting(timed); s.Take(w) {
			more = to.Release(w)
		}
	}
}

func (s *Schedule) nextRelease(now int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch due := s.timeline.First().Due; {
	case s.releasableLocked(now):
		return 0
	case due > now:
		return due
	default:
		return store.Never // what is due is not committed yet, and its commit wakes the owner
	}
}
