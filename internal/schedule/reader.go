package schedule

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/store"
)

// Reader looks at the stored messages, outside the gate. While it is open, the
// schedule can tell whether what it has found is still true.
type Reader struct {
	schedule *Schedule
	sees     store.Epoch
	first    store.Moment
}

type readerCount struct {
	sees store.Epoch
	open int
}

// Read runs a function on a Reader that sees every change made so far. The caller must not hold the gate.
func (s *Schedule) Read(read func(*Reader) error) error {
	s.mu.Lock()
	reader, changedIn := s.openLocked(), s.changedIn
	s.mu.Unlock()
	defer reader.Close()
	if err := s.store.Wait(changedIn); err != nil {
		return err
	}
	return read(reader)
}

// Open returns a Reader at once, which is good only for Look. The caller must close it soon.
func (s *Schedule) Open() *Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.openLocked()
}

func (s *Schedule) openLocked() *Reader {
	r := &Reader{schedule: s, sees: s.store.LastCommitted(), first: s.timeline.First()}
	if s.releasing != nil && s.releasing.Compare(r.first) < 0 {
		r.first = *s.releasing
	}
	if n := len(s.readers); n == 0 || s.readers[n-1].sees != r.sees {
		s.readers = append(s.readers, readerCount{sees: r.sees})
	}
	s.readers[len(s.readers)-1].open++
	return r
}

// Close ends a Reader that Open returned.
func (r *Reader) Close() {
	s := r.schedule
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.readers, func(count readerCount) bool { return count.sees == r.sees })
	s.readers[i].open--
	if s.readers[i].open == 0 {
		s.readers = slices.Delete(s.readers, i, i+1)
	}
	s.forgetLocked()
}

// forgetLocked drops the changes that all Readers see.
func (s *Schedule) forgetLocked() {
	seenByAll := s.store.LastCommitted()
	if len(s.readers) > 0 {
		seenByAll = s.readers[0].sees
	}
	for len(s.takenWhen) > 0 && s.takenWhen[0].epoch <= seenByAll {
		s.taken.Delete(s.takenWhen[0].id)
		s.takenWhen = s.takenWhen[1:]
	}
	s.forgetSlots(seenByAll)
}

// Get returns one message, if it is stored.
func (r *Reader) Get(id ID) (w Waiting, found bool, err error) {
	timed, found, err := r.schedule.timeline.Get(store.Moment(id))
	if !found {
		return w, false, err
	}
	w, err = waiting(&timed)
	return w, err == nil, err
}

// Index names what a scan may use to pass over messages without reading them. Either may be empty.
type Index struct{ MessageID, Name string }

// Scan visits the messages after an id in due order, until visit reports false.
// It may leave out any that do not match the index.
func (r *Reader) Scan(after ID, index Index, visit func(Waiting) bool) error {
	from := store.Moment(after).Next()
	if from.Due < r.first.Due {
		from = r.first
	}
	if index.Name != "" {
		if done, err := r.scanNamed(index.Name, from, visit); done || err != nil {
			return err
		}
	}
	var damage error
	visitTimed := func(t store.Timed) bool {
		var w Waiting
		w, damage = waiting(&t)
		return damage == nil && visit(w)
	}
	var err error
	if index.MessageID != "" {
		err = r.schedule.timeline.Find(index.MessageID, from, visitTimed)
	} else {
		err = r.schedule.timeline.Scan(from, visitTimed)
	}
	return cmp.Or(err, damage)
}

// ScanPaused is Scan for the series that the broker has paused, and whose time has passed.
func (r *Reader) ScanPaused(after ID, visit func(Waiting) bool) error {
	if !after.Parked() {
		after = ID{Due: parkedByBroker}
	}
	return r.Scan(after, Index{}, func(w Waiting) bool { return w.ID.Due == parkedByBroker && visit(w) })
}

// scanNamed is Scan by the slots of one name. Those are not in due order, so it gives up if they are too many to sort.
func (r *Reader) scanNamed(name string, from store.Moment, visit func(Waiting) bool) (done bool, _ error) {
	const maxSorted = 4096
	var places []store.Moment
	err := r.schedule.timeline.ScanNamed(lengthOf(name)+name, func(at store.Moment) bool {
		places = append(places, at)
		return len(places) <= maxSorted
	})
	if err != nil || len(places) > maxSorted {
		return false, err
	}
	places = slices.DeleteFunc(places, func(at store.Moment) bool { return at.Compare(from) < 0 })
	slices.SortFunc(places, store.Moment.Compare)
	for _, at := range places {
		w, found, err := r.Get(ID(at))
		if err != nil {
			return true, err
		}
		if !found {
			// A commit has come between the two reads. The message may only have moved, as a series does when it runs.
			return r.scanNamed(name, from, visit)
		}
		if !visit(w) {
			break
		}
		from = at.Next()
	}
	return true, nil
}
