package schedule

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store"
)

// There may be millions of names, so which message waits in a slot is known only to the disk. Yet a
// replacement must be atomic, and so happen inside the gate, where nothing reads the disk. It takes two steps:
//
//	Reader.Look   outside the gate   reads what the slot had at some commit
//	Publish       inside it          uses that, unless the slot has changed since
//
// For the second step memory has the latest state of each slot that has changed lately. A change is
// forgotten once it is committed and every open Reader sees it. So what memory holds depends on the
// rate of changes, and not on the number of names.

// recentSlots has every change of a slot that an open Reader may not see yet.
type recentSlots struct {
	slots shrink.Map[Slot, *slotChange]
	// slotsWhen is in order of epoch, and also has the changes that later ones have outdated.
	slotsWhen []*slotChange
	// forgetsIn is the last epoch after whose commit the owner is woken, so that an idle schedule forgets too.
	forgetsIn store.Epoch
}

type slotChange struct {
	slot  Slot
	epoch store.Epoch
	// now is nil if the slot is empty.
	now *store.Named
}

func (s *Schedule) noteChangeLocked(slot Slot, now *store.Named) {
	s.changedIn = s.store.Epoch()
	change := &slotChange{slot, s.changedIn, now}
	s.slots.Put(slot, change)
	s.slotsWhen = append(s.slotsWhen, change)
	if s.forgetsIn != s.changedIn {
		s.forgetsIn = s.changedIn
		s.store.Notify(s.changedIn, s.owner)
	}
}

func (r *recentSlots) forgetSlots(upTo store.Epoch) {
	for len(r.slotsWhen) > 0 && r.slotsWhen[0].epoch <= upTo {
		if change := r.slotsWhen[0]; r.slots.Get(change.slot) == change {
			r.slots.Delete(change.slot)
		}
		r.slotsWhen[0], r.slotsWhen = nil, r.slotsWhen[1:]
	}
	if len(r.slotsWhen) == 0 {
		r.slotsWhen = nil
	}
}

// Occupant is what a Reader has found in a slot, which may be nothing. It is of use while that Reader is open.
type Occupant struct {
	slot  Slot
	named *store.Named
}

// Refusal returns why a request cannot be published to the slot, or nil.
func (o Occupant) Refusal(r Request) error {
	if r.NeverRuns == nil || o.named == nil {
		return r.NeverRuns
	}
	series, err := decodeSeries(o.named.State)
	if err == nil && series != nil && series.Rule.SameTimes(r.Rule) {
		return nil
	}
	return r.NeverRuns
}

// Look finds what waits in a slot.
func (r *Reader) Look(slot Slot) (Occupant, error) {
	s := r.schedule
	s.mu.Lock()
	change, noNames := s.slots.Get(slot), s.census.Named == 0
	s.mu.Unlock()
	switch {
	case change != nil:
		return Occupant{slot, change.now}, nil
	case noNames:
		return Occupant{slot: slot}, nil
	}
	named, err := s.timeline.GetNamed(string(slot))
	return Occupant{slot, named}, err
}

// Outcome is what the publish of a named message has done.
type Outcome struct {
	// Waiting is what the slot has now. Its ID is zero if that is nothing, and if Kept it has only its ID.
	Waiting Waiting
	// Kept is true if the slot's message has stayed, and Replaced if it has given way.
	Kept, Replaced bool
}

// Publish puts a message in its slot, as a request asks. If the request is for now, it only empties
// the slot, and the caller routes the message. If hasQueue, the routing key names a queue.
func (s *Schedule) Publish(found Occupant, w Waiting, r Request, hasQueue bool, now int64) (Outcome, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := found.named
	if change := s.slots.Get(found.slot); change != nil {
		old = change.now
	}
	if old != nil && r.Keep {
		return Outcome{Waiting: Waiting{ID: ID(old.Moment)}, Kept: true}, nil
	}
	due, waits := r.Due, r.Due > now || w.Series != nil
	if old != nil && w.Series != nil && old.State != "" {
		earlier, err := decodeSeries(old.State)
		if err != nil {
			return Outcome{}, err
		}
		w.Series = earlier.redeclared(w.Series, now)
		waits = w.Series != nil
	}
	// A series without a next run is one whose predecessor has gone since the Look.
	if !waits || w.Series != nil && w.Series.Next == 0 {
		if old != nil {
			s.vacateLocked(found.slot, old)
		}
		return Outcome{Replaced: old != nil}, nil
	}
	if w.Series != nil {
		due = w.Series.place(now)
	}
	s.fillLocked(found.slot, old, &w, hasQueue, due)
	return Outcome{Waiting: w, Replaced: old != nil}, nil
}

// Update gives a series another state, or with nil ends it. It reports false as Take does.
func (s *Schedule) Update(w Waiting, to *Series, now int64) (Waiting, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to == nil {
		return Waiting{}, s.takeLocked(&w)
	}
	w.Series = to
	return s.rewriteLocked(w, to.place(now))
}

func (s *Schedule) rewriteLocked(w Waiting, due int64) (Waiting, bool) {
	if !s.holdsLocked(&w) {
		return Waiting{}, false
	}
	old := w.timed()
	// The name is a part of the stored message, which it would keep alive.
	s.fillLocked(Slot(strings.Clone(w.label.Name)), new(old.Named()), &w, false, due)
	return w, true
}

// fillLocked stores a message in a slot, in place of the old one unless that is nil, and gives it its id.
func (s *Schedule) fillLocked(slot Slot, old *store.Named, w *Waiting, hasQueue bool, due int64) {
	if old != nil && old.Due == due && old.State != "" && w.Series != nil {
		w.ID, w.revision = ID(old.Moment), old.Attempts+1
	} else {
		w.ID, w.revision = ID{Due: due, ID: s.store.NewID()}, 0
	}
	w.note, w.label = s.noteForLocked(w, hasQueue), &store.Label{Name: string(slot), State: w.Series.encode()}
	s.noteChangeLocked(slot, new(s.timeline.PutNamed(w.timed(), old)))
	s.countLocked(w.note, 1)
	if old != nil {
		s.countLocked(old.Note, -1)
	}
}

func (s *Schedule) vacateLocked(slot Slot, old *store.Named) {
	s.timeline.RemoveNamed(string(slot), old)
	s.countLocked(old.Note, -1)
	s.noteChangeLocked(Slot(strings.Clone(string(slot))), nil)
}
