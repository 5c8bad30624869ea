package shard

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

var errNotRecurring = fault.Precondition.Errorf("the scheduled message does not recur: it can be released, given another time or cancelled")

// The calls here that return a message return it as it then waits. Its id changes if its time does.

// Pause keeps a series from running until Resume, even if it is published again.
func (s Scheduled) Pause(id schedule.ID) (schedule.Waiting, error) {
	return s.steer("pause", id, func(b *Batch, w schedule.Waiting) (schedule.Waiting, error) {
		if w.Series == nil {
			return w, errNotRecurring
		}
		return b.update(w, w.Series.PausedFor(schedule.PausedByOperator))
	})
}

// Resume ends a pause. The series treats the runs that it has missed as it would after downtime.
func (s Scheduled) Resume(id schedule.ID) (schedule.Waiting, error) {
	return s.steer("resume", id, func(b *Batch, w schedule.Waiting) (schedule.Waiting, error) {
		if w.Series == nil {
			return w, errNotRecurring
		}
		return b.update(w, w.Series.Resumed(b.now))
	})
}

// RunNow has a series run once, even if it is paused, and leaves its next run as it is. It is refused if there is no route.
func (s Scheduled) RunNow(id schedule.ID) error {
	return s.change("run", id, nil, func(b *Batch, w schedule.Waiting) error {
		if w.Series == nil {
			return errNotRecurring
		}
		if err := b.checkRoute(w); err != nil {
			return err
		}
		return b.runNow(w)
	})
}

// Reschedule gives a message another time, or a series' next run. A time that has passed means now.
func (s Scheduled) Reschedule(id schedule.ID, to time.Time) (schedule.Waiting, error) {
	return s.steer("reschedule", id, func(b *Batch, w schedule.Waiting) (schedule.Waiting, error) {
		due, now := b.now, time.Unix(0, b.now)
		if to.Sub(now) > message.MaxMillis*time.Millisecond {
			return w, fault.Precondition.Errorf("%s is more than ten years from now", to.UTC().Format(time.RFC3339))
		}
		if to.After(now) {
			due = to.UnixNano()
		}
		if w.Series != nil {
			return b.update(w, w.Series.Moved(due, b.now))
		}
		moved, done := b.vhost.schedule.Move(w, due)
		if !done {
			return w, errChanged
		}
		b.vhost.watch(moved)
		return moved, nil
	})
}

// steer is change for a function that leaves the message waiting.
func (s Scheduled) steer(verb string, id schedule.ID, alter func(*Batch, schedule.Waiting) (schedule.Waiting, error)) (after schedule.Waiting, _ error) {
	err := s.change(verb, id, nil, func(b *Batch, w schedule.Waiting) (err error) {
		after, err = alter(b, w)
		return err
	})
	return after, err
}

func (b *Batch) update(w schedule.Waiting, to *schedule.Series) (schedule.Waiting, error) {
	after, done := b.vhost.schedule.Update(w, to, b.now)
	if !done {
		return w, errChanged
	}
	b.vhost.watch(after)
	return after, nil
}

// runNow is for a series that has a route.
func (b *Batch) runNow(w schedule.Waiting) error {
	_, err := b.update(w, w.Series.Counted(true))
	if err == nil {
		b.run(w, b.now, true)
	}
	return err
}
