package broker

import (
	"cmp"
	"fmt"
	"maps"
	"time"
)

// The ledger books a named message or a run as owed once the clock has reached its time. The broker gets
// to it a little later, so until the next rest it is racing: a call that ends its name may or may not
// come first. Only then is it in doubt. All else that is owed must arrive once, and nothing else may.

// slot is where at most one message waits.
type slot struct{ key, name string }

func (at slot) compare(other slot) int {
	return cmp.Or(cmp.Compare(at.key, other.key), cmp.Compare(at.name, other.name))
}

// pace is zero for a message that does not recur.
type pace struct {
	every time.Duration
	cron  bool
}

type waiter struct {
	pace
	// origin is the publish that began a series, and body is the last that has renewed it. For a reminder they are one.
	origin, body       int
	due                int64
	onlyLatest, paused bool
}

type namedPublish struct {
	slot
	origin int
	recurs bool
}

// runID names one run of a series, or with no nominal time a reminder.
type runID struct {
	origin  int
	nominal int64
}

type debt struct {
	slot
	// Its body is in this range, which is wider than one if it has raced with a renewal.
	firstBody, lastBody int
	racing, inDoubt     bool
}

// nameLedger is a part of the simLedger.
type nameLedger struct {
	waiting map[slot]waiter
	owed    map[runID]debt
}

func (l nameLedger) clone() nameLedger { return nameLedger{maps.Clone(l.waiting), maps.Clone(l.owed)} }

func (l nameLedger) bookWhatIsDue(now int64) {
	for at, w := range l.waiting {
		if w.every == 0 {
			if w.due <= now {
				l.owed[runID{origin: w.origin}] = debt{slot: at, firstBody: w.body, lastBody: w.body, racing: true}
				delete(l.waiting, at)
			}
			continue
		}
		for ; w.due <= now && !w.paused; w.due += int64(w.every) {
			if w.onlyLatest {
				l.amendRacing(at, func(d *debt) { d.inDoubt = true })
			}
			l.owed[runID{w.origin, w.due}] = debt{slot: at, firstBody: w.body, lastBody: w.body, racing: true}
		}
		l.waiting[at] = w
	}
}

func (l nameLedger) amendRacing(at slot, amend func(*debt)) {
	for id, d := range l.owed {
		if d.slot == at && d.racing {
			amend(&d)
			l.owed[id] = d
		}
	}
}

func (l nameLedger) racing(at slot) (found bool) {
	l.amendRacing(at, func(*debt) { found = true })
	return found
}

// end books that what waited under a name was replaced or cancelled.
func (l nameLedger) end(at slot) {
	delete(l.waiting, at)
	l.amendRacing(at, func(d *debt) { d.inDoubt = true })
}

func (s *simulation) bookNamed(at slot, w waiter, keep, kept bool) (problem string) {
	l, now := s.names, s.clock.Load()
	old, waits := l.waiting[at]
	w.origin = w.body
	switch {
	case kept && (!keep || !waits && !l.racing(at)), keep && waits && !kept:
		problem = fmt.Sprintf("%d was dropped: %t, though it asked to keep: %t, and %v waits: %t", w.body, kept, keep, at, waits)
	case kept:
	case w.every != 0 && w.pace == old.pace:
		w.origin, old.body = old.origin, w.body
		l.waiting[at] = old
		l.amendRacing(at, func(d *debt) { d.lastBody = w.body })
	default:
		if !keep {
			l.end(at)
		}
		if w.due > now {
			w.paused = old.paused && w.every != 0
			l.waiting[at] = w
		} else {
			l.owed[runID{origin: w.origin}] = debt{slot: at, firstBody: w.body, lastBody: w.body}
		}
	}
	s.nameClients.publishes = append(s.nameClients.publishes, namedPublish{at, w.origin, w.every != 0})
	return problem
}

// compareArrivals returns the first way in which the queue differs from what is owed, or "".
func (s *simulation) compareArrivals() string {
	type arrival struct {
		runID
		body int
	}
	arrived, last := map[runID]bool{}, map[slot]arrival{}
	for _, got := range s.nameClients.got {
		a := arrival{s.nameClients.runOf(got), number(got)}
		d, owed := s.names.owed[a.runID]
		switch before := last[d.slot]; {
		case !owed:
			return fmt.Sprintf("%+v has arrived, though it was replaced, cancelled, dropped or not due", a)
		case arrived[a.runID]:
			return fmt.Sprintf("%+v has arrived twice", a)
		case a.body < d.firstBody || a.body > d.lastBody:
			return fmt.Sprintf("%+v has the wrong body, want %+v", a, d)
		case a.body < before.body || a.origin == before.origin && a.nominal < before.nominal:
			return fmt.Sprintf("%+v has arrived after %+v", a, before)
		}
		arrived[a.runID], last[d.slot] = true, a
	}
	for id, d := range s.names.owed {
		if !arrived[id] && !d.inDoubt {
			return fmt.Sprintf("%+v of %v has not arrived", id, d.slot)
		}
	}
	return ""
}

// settleRaces follows a comparison at rest. From then on just what has arrived is owed.
func (s *simulation) settleRaces() {
	clear(s.names.owed)
	for _, got := range s.nameClients.got {
		n := number(got)
		s.names.owed[s.nameClients.runOf(got)] = debt{slot: s.nameClients.publishes[n].slot, firstBody: n, lastBody: n}
	}
}
