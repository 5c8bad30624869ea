// Package schedule holds the messages of one vhost that wait for their time, with their names and
// recurrences, and reads the headers that ask for those. It reads no clock and routes nothing: its
// caller tells the time, and routes what is taken out.
package schedule

import (
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store"
)

// Schedule is the waiting messages of one vhost. Calls that change it need the gate.
//
// The messages are on disk only, and nothing reads the disk inside the gate. So whoever
// wants to release or cancel one first finds it with a Reader, and then enters the gate
// to Take it. Two callers may find the same message, and Take lets only the first have it.
type Schedule struct {
	store *store.Store
	owner store.Waiter

	// mu guards the rest. It is taken after the gate, and is never held while a message is routed.
	mu        sync.Mutex
	timeline  *store.Timeline
	changedIn store.Epoch
	dropped   bool
	// Invariant: taken has every removal of a message without a name that an open Reader may find all the same.
	taken     shrink.Map[ID, bool]
	takenWhen []removal
	recentSlots
	// readers counts the open Readers, by the last epoch that each is sure to see. The earliest is first.
	readers []readerCount
	// releasing is where the slice begins that is being released, or nil. The timeline has been
	// moved past that slice, though some of it may yet be given back or armed again.
	releasing *store.Moment

	byExchange map[string]*int64
	census     Census
	old        oldCounts
	memory     budget.Account
}

type removal struct {
	id    ID
	epoch store.Epoch
}

// New returns the schedule of the vhost with that id. The owner is woken
// whenever a commit lets a release go on, and must then call ReleaseDue.
func New(s *store.Store, id uint64, recovered *store.Recovered, owner store.Waiter) *Schedule {
	timeline := recovered.ClaimTimeline(id, owner)
	if timeline == nil {
		timeline = s.NewTimeline(id, true, owner)
	}
	timeline.IndexByMessageID()
	made := &Schedule{store: s, owner: owner, timeline: timeline, byExchange: map[string]*int64{}, memory: s.Shares().Scheduled.Account()}
	for note, count := range timeline.Counts() {
		made.countLocked(note, count)
	}
	return made
}

// Add makes a message wait at an exchange. Messages due at one time keep their order.
// If hasQueue, it is the default exchange, and the routing key names a queue.
func (s *Schedule) Add(m message.Message, exchange string, hasQueue bool, due int64) ID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addLocked(&Waiting{Message: m, Exchange: exchange}, hasQueue, due)
}

func (s *Schedule) addLocked(w *Waiting, hasQueue bool, due int64) ID {
	w.ID, w.note = ID{Due: due, ID: s.store.NewID()}, s.noteForLocked(w, hasQueue)
	s.timeline.Add(w.timed())
	s.countLocked(w.note, 1)
	s.changedIn = s.store.Epoch()
	return w.ID
}

// NextDue returns a time before which nothing is due, or store.Never.
func (s *Schedule) NextDue() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextDueLocked()
}

func (s *Schedule) nextDueLocked() int64 {
	if first := ID(s.timeline.First()); !first.Parked() {
		return first.Due
	}
	return store.Never
}

// Drop removes every message. Reads under way find nothing that Take would accept.
func (s *Schedule) Drop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timeline.Purge()
	s.dropped, s.census = true, Census{}
	clear(s.byExchange)
	s.old.byQueue, s.old.bytes = shrink.Map[string, *int64]{}, 0
	s.chargeLocked()
}

// Holds reports whether a message that an open Reader has found still waits, as it was found.
func (s *Schedule) Holds(w Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holdsLocked(&w)
}

func (s *Schedule) holdsLocked(w *Waiting) bool {
	if w.label == nil {
		return !s.dropped && !s.taken.Get(w.ID)
	}
	change := s.slots.Get(Slot(w.label.Name))
	return !s.dropped && (change == nil || change.now != nil && ID(change.now.Moment) == w.ID && change.now.Attempts == w.revision)
}

// Take removes a message that an open Reader has found, and reports false if it has gone or changed since.
func (s *Schedule) Take(w Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(&w)
}

func (s *Schedule) takeLocked(w *Waiting) bool {
	if !s.holdsLocked(w) {
		return false
	}
	s.removeLocked(w)
	s.noteTakenLocked(w)
	return true
}

func (s *Schedule) removeLocked(w *Waiting) {
	timed := w.timed()
	if w.label != nil {
		s.vacateLocked(Slot(w.label.Name), new(timed.Named()))
		return
	}
	s.timeline.Remove(&timed)
	if w.note == "" {
		s.old.remove(w)
	}
	s.countLocked(w.note, -1)
	s.changedIn = s.store.Epoch()
}

func (s *Schedule) noteTakenLocked(w *Waiting) {
	if w.label == nil {
		s.taken.Put(w.ID, true)
		s.takenWhen = append(s.takenWhen, removal{w.ID, s.changedIn})
	}
}

// Cancel is Take that also removes a series which has run or changed since it was found.
func (s *Schedule) Cancel(w Waiting) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takeLocked(&w) {
		return true
	}
	if w.Series == nil || s.dropped {
		return false
	}
	change := s.slots.Get(Slot(w.label.Name))
	if change.now == nil || change.now.State == "" {
		return false
	}
	s.vacateLocked(change.slot, change.now)
	return true
}

// Move gives a message that does not recur another time, and so another id. It reports false as Take does.
func (s *Schedule) Move(w Waiting, due int64) (Waiting, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.label != nil {
		return s.rewriteLocked(w, due)
	}
	if !s.takeLocked(&w) {
		return Waiting{}, false
	}
	s.addLocked(&w, false, due)
	return w, true
}
