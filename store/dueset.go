package store

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Millions of messages may wait for a time, so no heap in memory can hold them.
// Each is stored under its due time, with its body, and the order of keys does the
// sorting. Memory has only a cursor, from, and whatever falls due is one forward scan:
//
//	                  from         now            now+horizon
//	-- x -- x -- x ----|-- a -- b --|---- c -----------|---->
//	   tombstones          due            the next from
//
// The difficulty is that the disk is up to two epochs behind memory, both ways.
// A record that was added may not be there yet: a scan would pass it, and it would
// never fall due. So unwritten and unseen keep the cursor from moving beyond such a
// record. A record that was removed may still be there: a scan would return it a
// second time. So fence holds back any scan that would start among those.

const (
	// One read of records by due time returns at most this much.
	dueReadRecords = 2048
	dueReadBytes   = 2 << 20

	minHorizon = int64(time.Second)
)

// Moment is a record's place in the order of due time.
type Moment struct {
	Due int64
	ID  uint64
}

var endOfTime = Moment{Never, math.MaxUint64}

func (m Moment) before(other Moment) bool {
	return m.Due < other.Due || m.Due == other.Due && m.ID < other.ID
}

// Compare is for sorting.
func (m Moment) Compare(other Moment) int {
	return cmp.Or(cmp.Compare(m.Due, other.Due), cmp.Compare(m.ID, other.ID))
}

// Next returns the first moment after this one.
func (m Moment) Next() Moment { return Moment{m.Due, m.ID + 1} }

func earlier(a, b Moment) Moment {
	if b.before(a) {
		return b
	}
	return a
}

// Timed is a message that waits for a time.
type Timed struct {
	Moment
	Entry
	Attempts uint32
	// Note is the owner's, and is stored with the message.
	Note string
	// Label is nil unless the message can be found by a name.
	Label *Label
	// Entered is when the message entered its queue, if it is in one. Timeline.EnteredAt makes a time of it.
	Entered Stamp
	// New is for a queue's message that awaits its first delivery. It has no note and no label, and does not count as the oldest.
	New   bool
	flags timeFlags
}

// dueSet is a set of messages in order of due time. A lane has one for its early
// messages, and a Timeline is built on one.
type dueSet struct {
	commitWatch
	series Series

	// Invariant: every record that no read has returned is at or after from.
	// Reads start there, and so do not walk the tombstones of what has gone.
	from Moment
	// horizon is how far past now a read looks for the next record. It doubles
	// while reads find nothing, which bounds the tombstones that they walk.
	horizon int64
	// unwritten holds the first record of the open epoch and of the one before.
	unwritten [2]unwritten
	// unseen is the first record that the read under way may have missed.
	unseen Moment
	// Until fence is committed, the disk still has removed records as far as
	// stale. A read that would start among them has to wait.
	fence Epoch
	stale Moment
	// version changes with a purge, and voids a read under way.
	version uint64

	touched bool
	removed []removal
}

type unwritten struct {
	epoch Epoch
	first Moment
}

type removal struct {
	at   Moment
	size int
}

func (s *Store) newDueSet(series Series, owner Waiter) dueSet {
	return dueSet{commitWatch: commitWatch{store: s, owner: owner}, series: series, from: endOfTime, horizon: minHorizon}
}

// expect notes a record that the open epoch may write.
func (t *dueSet) expect(at Moment) {
	t.from, t.unseen = earlier(t.from, at), earlier(t.unseen, at)
	epoch := t.store.Epoch()
	if slot := &t.unwritten[epoch%2]; slot.epoch != epoch || at.before(slot.first) {
		*slot = unwritten{epoch, at}
	}
}

func (t *dueSet) remove(at Moment, size int) {
	t.removed = append(t.removed, removal{at, size})
	if !t.touched {
		t.touched = true
		t.store.touch(t)
	}
}

func (t *dueSet) seal(e *sealedEpoch) {
	t.touched = false
	for _, r := range t.removed {
		e.delete(t.series.timedKey(r.at), r.size)
	}
	t.removed = emptiedIfSmall(t.removed)
}

// fenceUpTo notes that the open epoch removes records as far as last.
func (t *dueSet) fenceUpTo(last Moment) {
	if t.store.IsCommitted(t.fence) || t.stale.before(last) {
		t.stale = last
	}
	t.fence = t.store.Epoch()
}

// NeedsRead reports whether something is due and can be read now. If only a
// commit is in the way, the owner is woken after it.
func (t *dueSet) NeedsRead(now int64) bool {
	if t.from.Due > now || !t.stale.before(t.from) && !t.passed(t.fence) {
		return false
	}
	for _, slot := range t.unwritten {
		if slot.first == t.from && !t.passed(slot.epoch) {
			return false
		}
	}
	return true
}

// DueRead fetches what is due. StartRead and Install need the gate and the
// owner's lock, and Run neither. There is one at a time for a set of messages.
type DueRead struct {
	set        *dueSet
	version    uint64
	now        int64
	from, next Moment
	due        []Timed
	size       int
	limit      int
}

// StartRead begins a read that NeedsRead has just allowed.
func (t *dueSet) StartRead(now int64) *DueRead {
	t.unseen = endOfTime
	for _, slot := range t.unwritten {
		if !t.store.IsCommitted(slot.epoch) {
			t.unseen = earlier(t.unseen, slot.first)
		}
	}
	next := endOfTime
	if t.horizon < (Never-now)/2 {
		next = Moment{Due: now + t.horizon}
	}
	return &DueRead{set: t, version: t.version, now: now, from: t.from, next: next, limit: dueReadRecords}
}

// Limit has Run read no more than so many records. The rest stay due.
func (r *DueRead) Limit(records int) { r.limit = min(r.limit, records) }

// Run reads from the disk.
func (r *DueRead) Run() error {
	store, series := r.set.store, r.set.series
	bodies := store.db.Finder()
	defer bodies.Close()
	return store.db.Scan(series.timedKey(r.from), series.timedKey(r.next), func(key, value []byte) error {
		at := momentOf(key)
		if at.Due > r.now || len(r.due) >= r.limit || r.size > dueReadBytes {
			r.next = at
			return kv.ErrStop
		}
		timed, err := decodeTimed(at, string(value))
		if err != nil {
			return err
		}
		found, err := store.loadBody(&bodies, &timed.Entry)
		if found {
			r.due, r.size = append(r.due, timed), r.size+timed.Message.Size()
		}
		return err
	})
}

// Found returns what Run has read. Install returns the first of those, and may change this slice.
func (r *DueRead) Found() []Timed { return r.due }

// Install returns the records that are due, in order. They stay stored until
// the owner removes them, which it must do in this hold of the gate.
func (r *DueRead) Install() []Timed {
	t := r.set
	if r.version != t.version {
		return nil
	}
	t.from = earlier(r.next, t.unseen)
	// What comes after a record that the read missed must not overtake it, and is read again.
	r.due = slices.DeleteFunc(r.due, func(timed Timed) bool { return !timed.before(t.from) })
	if len(r.due) > 0 {
		t.horizon = minHorizon
		t.fenceUpTo(r.due[len(r.due)-1].Moment)
	} else if t.horizon < Never/2 {
		t.horizon *= 2
	}
	return r.due
}

func decodeTimed(at Moment, value string) (Timed, error) {
	d := decoder{rest: value}
	entry, form := d.entry()
	if form != entryInline && form != entryShared {
		return Timed{}, errMalformed
	}
	timed := Timed{Moment: at, Entry: entry, Entered: d.time.stamp(), flags: d.time.flags()}
	timed.readTail(&d)
	return timed, d.err
}

// getTimed returns one stored record, if it is there. A shared body is left unread.
func (s *Store) getTimed(series Series, at Moment) (timed Timed, found bool, err error) {
	value, err := s.db.Get(series.timedKey(at))
	if value == "" {
		return Timed{}, false, err
	}
	timed, err = decodeTimed(at, value)
	return timed, err == nil, err
}
