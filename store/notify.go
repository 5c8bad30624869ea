package store

import "slices"

// This file is the end of a commit (see commit.go): telling those who wait for it.

const (
	// The committer itself tells up to fewAnswers waiters that write to a socket, since a goroutine would start too late to gain anything.
	fewAnswers = 2
	// answerGroup is how many of them one goroutine tells, if there are more.
	answerGroup = 16
)

// Waiter is told of a commit. Committed runs on the committer, unless NotifyApart has asked for it, and must not block.
type Waiter interface{ Committed() }

// WaiterFunc makes a Waiter of a function.
type WaiterFunc func()

// Committed calls f.
func (f WaiterFunc) Committed() { f() }

type waiting struct {
	epoch  Epoch
	waiter Waiter
	apart  bool
}

// Notify has an epoch committed without delay, then tells the waiter: at once
// if it is committed already, and never if the commit fails.
func (s *Store) Notify(epoch Epoch, waiter Waiter) { s.await(waiting{epoch, waiter, false}) }

// NotifyApart is Notify for a waiter that writes to a socket, which takes as long as committing ten messages.
// Such waiters are told on other goroutines, in no order, while the next commit goes ahead.
func (s *Store) NotifyApart(epoch Epoch, waiter Waiter) { s.await(waiting{epoch, waiter, true}) }

func (s *Store) await(w waiting) {
	s.mu.Lock()
	done := s.IsCommitted(w.epoch)
	if !done {
		s.waiters = append(s.waiters, w)
	}
	s.mu.Unlock()
	if done {
		w.waiter.Committed()
	} else {
		s.request(w.epoch)
	}
}

// Wait returns when an epoch is committed. The caller must not hold the gate.
func (s *Store) Wait(epoch Epoch) error {
	if s.IsCommitted(epoch) {
		return nil
	}
	done := make(chan struct{})
	s.Notify(epoch, WaiterFunc(func() { close(done) }))
	select {
	case <-done:
		return nil
	case <-s.Halted():
		return s.Err()
	}
}

// Sync commits all that has been done so far.
func (s *Store) Sync() error { return s.Wait(s.Epoch()) }

func (s *Store) notifyWaiters(epoch Epoch) {
	s.mu.Lock()
	s.committed.Store(uint64(epoch))
	s.waiters = slices.DeleteFunc(s.waiters, func(w waiting) bool {
		switch {
		case w.epoch > epoch:
			return false
		case w.apart:
			s.answered = append(s.answered, w.waiter)
		default:
			s.notified = append(s.notified, w.waiter)
		}
		return true
	})
	s.mu.Unlock()
	if len(s.answered) <= fewAnswers {
		tell(s.answered)
	} else {
		for group := range slices.Chunk(slices.Clone(s.answered), answerGroup) {
			go tell(group)
		}
	}
	tell(s.notified)
	s.answered, s.notified = emptied(s.answered), emptied(s.notified)
}

func tell(waiters []Waiter) {
	for _, waiter := range waiters {
		waiter.Committed()
	}
}

// commitWatch lets a lane or timeline ask for its owner to be woken after a commit.
type commitWatch struct {
	store   *Store
	owner   Waiter
	awaited Epoch
}

// passed reports whether an epoch is committed. If not, the owner is woken when it is.
func (w *commitWatch) passed(epoch Epoch) bool {
	if w.store.IsCommitted(epoch) {
		return true
	}
	if w.awaited != epoch {
		w.awaited = epoch
		w.store.Notify(epoch, w.owner)
	}
	return false
}
