package broker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/schedule"
)

// posting is a message that was published.
type posting struct {
	id, size, priority int
	exchange, key      string
	keys               [2]string // by keyHeaders, or empty
	transient          bool
	ttl                time.Duration
	due                int64 // 0 unless it is delayed
	scheduled          schedule.ID
}

// copyID names the copy of a message in one family.
type copyID struct {
	family *family
	id     int
}

func (c copyID) String() string { return fmt.Sprintf("%d in %s", c.id, c.family) }

// simLedger is what the broker must hold. A crash may take it back to an earlier state, but not past a confirm.
type simLedger struct {
	// copies has true for one that was rejected, and so must not come from its work queue again.
	copies    map[copyID]bool
	scheduled map[int]bool
	streamed  []int
	// marks is the length of the journal queue.
	marks    int
	promises map[copyID]promise
	ids      idLedger
	names    nameLedger
}

func (l simLedger) clone() simLedger {
	return simLedger{maps.Clone(l.copies), maps.Clone(l.scheduled), slices.Clone(l.streamed), l.marks, maps.Clone(l.promises), l.ids.clone(), l.names.clone()}
}

// dossier is what the clients have seen of a copy. No crash undoes that.
type dossier struct {
	*posting
	place      place
	enteredAt  int64 // by simulation.elapsed
	deliveries int   // from the work queue
	rejected   bool
	// moved is set once an administrator has put it out of its order.
	moved bool
	// Its retry falls due between retryFrom, by simulation.elapsed, and retryBy, by the clock.
	retryFrom, retryBy int64
	settledIn          int // the round
	settledInACrash    bool
	enteredByClock     int64
	settlements
}

// place orders the copies of a track. Delayed messages go by due time, as long as the clock does not step back.
type place [3]int64

func (p place) before(other place) bool { return slices.Compare(p[:], other[:]) < 0 }

// trackID names copies whose first deliveries have a defined order. A release races with a publish.
type trackID struct {
	family   *family
	priority int
	delayed  bool
}

// track is how far the deliveries had got at the last rest, and have since. Consumers race with Get and Receive.
type track struct{ atRest, pushed, pulled place }

type simBooks struct {
	simLedger
	postings []*posting
	dossiers map[copyID]*dossier
	tracks   map[trackID]track
}

func newBooks() simBooks {
	return simBooks{
		simLedger: simLedger{copies: map[copyID]bool{}, scheduled: map[int]bool{}, promises: map[copyID]promise{}},
		dossiers:  map[copyID]*dossier{}, tracks: map[trackID]track{},
	}
}

func (c copyID) track(r *dossier) trackID {
	return trackID{c.family, min(r.priority, c.family.maxPriority), r.due != 0}
}

// enter books a message where the bindings lead, and reports whether a copy must outlast a restart.
func (s *simulation) enter(p *posting, refused bool) (stored bool) {
	for _, f := range s.families {
		if !s.leadsTo(p.exchange, p.key, f.work) || refused && f.overflow == "reject-publish" {
			continue
		}
		c := copyID{f, p.id}
		s.copies[c], stored = false, stored || s.outlasts(c)
		if s.dossiers[c] == nil { // or else a crash undid its release
			s.dossiers[c] = &dossier{posting: p, place: place{int64(s.stepsBack), p.due, int64(p.id)}, enteredAt: s.elapsed.Load()}
			s.dossiers[c].enteredByClock = s.clock.Load()
		}
	}
	if s.leadsTo(p.exchange, p.key, simStream) {
		s.streamed, stored = append(s.streamed, p.id), true
	}
	return stored
}

func (s *simulation) outlasts(c copyID) bool {
	return c.family.durable && (c.family.quorum || !s.postings[c.id].transient)
}

func (s *simulation) enterWhatIsDue() {
	s.names.bookWhatIsDue(s.clock.Load())
	for id := range s.scheduled {
		if p := s.postings[id]; p.due <= s.clock.Load() {
			delete(s.scheduled, id)
			s.enter(p, false)
		}
	}
}

// bookRestart forgets what no restart keeps, and releases what fell due meanwhile.
func (s *simulation) bookRestart() {
	s.ids.bookRestart()
	maps.DeleteFunc(s.copies, func(c copyID, _ bool) bool { return !s.outlasts(c) })
	for _, f := range s.families {
		if !f.durable {
			s.forgetRoutesTo(f.work)
		}
	}
	s.enterWhatIsDue()
	maps.DeleteFunc(s.copies, func(c copyID, _ bool) bool { return !c.family.durable })
}

func (s *simulation) copiesIn(f *family) (all []copyID) {
	for c := range s.copies {
		if c.family == f {
			all = append(all, c)
		}
	}
	slices.SortFunc(all, func(a, b copyID) int { return cmp.Compare(a.id, b.id) })
	return all
}
