package broker

import (
	"slices"

	"github.com/cairnmq/cairnmq/queue"
)

// administer makes one call of an administrator, with the broker at rest.
func (s *simulation) administer() {
	f, name := s.pickQueue()
	ready, ok := s.look(f, f.work)
	letters, alsoOK := s.look(f, f.dead)
	if !ok || !alsoOK {
		return
	}
	s.checkWorkAge(f, letters)
	switch n := s.random.IntN(100); {
	case n < 35:
		s.replay(f, letters)
	case n < 55:
		s.steerOne(f)
	case n < 78:
		b := s.randomRoute(f)
		if f.atLeastOnce && s.chance(60) {
			b = f.deadRoute()
		}
		s.toggle(b)
	case n < 92 && name == f.dead:
		s.purge(name, len(letters), copiesOf(f, letters))
	case n < 92:
		if counts, _ := s.counts(name); counts.Delayed+counts.Stranded == 0 {
			s.purge(name, len(ready), copiesOf(f, ready))
		} else if all, known := s.workCopies(f, letters); known && counts.Held == 0 {
			s.purge(name, len(ready), slices.DeleteFunc(all, func(c copyID) bool { return s.holder(c) != nil }))
		}
	default:
		if all, known := s.workCopies(f, letters); known {
			s.deleteWork(f, all)
		}
	}
}

func copiesOf(f *family, seen []queue.Seen) (all []copyID) {
	for _, one := range seen {
		all = append(all, copyID{f, numberOf(one)})
	}
	return all
}

// workCopies returns all that a work queue has, which is not known while the other queue holds letters back.
func (s *simulation) workCopies(f *family, letters []queue.Seen) (all []copyID, known bool) {
	counts, _ := s.counts(f.dead)
	dead := copiesOf(f, letters)
	return slices.DeleteFunc(s.copiesIn(f), func(c copyID) bool {
		h := s.holder(c)
		return slices.Contains(dead, c) || h != nil && h.queue == f.dead
	}), counts.Held == 0
}

func (s *simulation) replay(f *family, letters []queue.Seen) {
	which := Selection{Positions: []queue.Position{}}
	for i, c := range copiesOf(f, letters) {
		if s.chance(60) {
			s.trace("replay %v", c)
			which.Positions = append(which.Positions, letters[i].Position)
			s.copies[c], s.dossiers[c].moved, s.dossiers[c].retryFrom = false, true, 0
		}
	}
	s.fault.startFrom(s.simLedger)
	got, err := s.Backlog.Replay(s.t.Context(), f.dead, which)
	if s.ok(err) && (got.Done+got.Skipped != len(which.Positions) || got.Skipped > 0 && f.maxLength == noLimit) {
		s.failf("a replay of %d from %s: %+v", len(which.Positions), f.dead, got)
	}
}

func (s *simulation) toggle(b Binding) {
	bind := !slices.Contains(s.bindings, b)
	s.trace("%+v is to be bound: %t", b, bind)
	if !s.ok(s.setRoute(b, bind)) {
		s.fault.repeat = func() {
			if _, exists := s.counts(b.Destination); exists {
				s.must(s.setRoute(b, bind))
			}
		}
	}
}

func (s *simulation) remove(gone []copyID) {
	for _, c := range gone {
		delete(s.copies, c)
	}
	s.noteState()
}

func (s *simulation) purge(name string, ready int, gone []copyID) {
	s.trace("purge %s of %v", name, gone)
	s.remove(gone)
	purged, err := s.Backlog.Purge(name)
	if s.await(err) && purged.Ready != int64(ready) {
		s.failf("purged %d from %s, want %d", purged.Ready, name, ready)
	}
}

func (s *simulation) deleteWork(f *family, gone []copyID) {
	s.trace("delete %s with %v", f.work, gone)
	s.endRun(f)
	s.remove(gone)
	s.held = slices.DeleteFunc(s.held, func(h *holding) bool { return h.queue == f.work })
	s.consumers = slices.DeleteFunc(s.consumers, func(c *simConsumer) bool { return c.queue == f.work })
	_, err := s.Topology.DeleteQueue(f.work, false, false)
	s.await(err)
}
