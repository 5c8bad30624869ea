package store

import (
	"iter"
	"math"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/shrink"
	"github.com/cairnmq/cairnmq/store/kv"
)

// timelineNumber is the series of an owner's one Timeline. No lane may have it.
const timelineNumber = math.MaxUint16

// Timeline holds messages until they are due, and counts them by their notes.
// All are stored, whatever their delivery mode. Its owner serialises the calls
// that change it, and holds the gate for each.
type Timeline struct {
	dueSet
	durable bool
	indexed bool

	total  int64
	counts shrink.Map[string, *noteCount]
	// notes and noteBytes are of the counts that have a note and a message.
	notes     int
	noteBytes int64
	timelineAges

	// What the next seal has to know.
	changed   bool
	purged    bool
	added     []Timed
	unindexed [][]byte
	recounted []*noteCount
	// relabelled has the changes to both indexes for messages that have labels. Those may undo each other, so their order matters.
	relabelled kv.Changes
}

type noteCount struct {
	note    string
	count   int64
	changed bool // listed in recounted
}

// NewTimeline returns an owner's empty timeline. The owner is woken whenever a
// commit allows a read that was due.
func (s *Store) NewTimeline(id uint64, durable bool, owner Waiter) *Timeline {
	return &Timeline{
		dueSet: s.newDueSet(Series{id, timelineNumber}, owner), durable: durable,
	}
}

func (t *Timeline) recoverCount(note, record string) error {
	d := decoder{rest: record}
	t.count(t.addNote(note), int64(d.number()))
	if d.more() {
		t.news = int64(d.number())
	}
	t.from = Moment{}
	return d.err
}

// countRecord encodes how many messages have a note. For the empty note it also says how many are New, if any are.
func (t *Timeline) countRecord(note string, count int64) []byte {
	if note == "" && t.news > 0 {
		return appendNumbers(nil, uint64(count), uint64(t.news))
	}
	return appendNumbers(nil, uint64(count))
}

// IndexByMessageID makes Find work. It must be called before any other use of
// the timeline, in every run.
func (t *Timeline) IndexByMessageID() { t.indexed = true }

// Count returns how many messages are waiting.
func (t *Timeline) Count() int64 { return t.total }

// IsIdle reports whether the timeline is empty, on disk too. Its owner may then
// forget it: a new one would find none of this one's records.
func (t *Timeline) IsIdle() bool { return t.total == 0 && !t.changed && t.store.IsCommitted(t.fence) }

// Counts yields how many messages are waiting with each note.
func (t *Timeline) Counts() iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		for note, c := range t.counts.All() {
			if c.count > 0 && !yield(note, c.count) {
				return
			}
		}
	}
}

// CountOf returns how many messages are waiting with one note.
func (t *Timeline) CountOf(note string) int64 {
	if c := t.counts.Get(note); c != nil {
		return c.count
	}
	return 0
}

// Notes returns how many different notes the messages have, besides the empty one, and the memory that those take.
func (t *Timeline) Notes() (count int, bytes int64) { return t.notes, t.noteBytes }

// First returns a moment before which nothing is waiting.
func (t *Timeline) First() Moment {
	if t.total == 0 {
		return endOfTime
	}
	return t.from
}

// Add stores a message, which must not have a shared body, at a new moment. One that has a label needs PutNamed.
func (t *Timeline) Add(timed Timed) {
	if t.total == 0 {
		t.from = endOfTime
	}
	t.expect(timed.Moment)
	t.added = append(t.added, timed)
	t.recount(timed.Note, 1)
	t.addAge(&timed)
	t.store.addPending(timed.footprint())
}

// Remove deletes a message that was read from the disk and is still there.
func (t *Timeline) Remove(timed *Timed) {
	t.remove(timed.Moment, timed.Message.Size())
	if key := t.indexKey(timed); key != nil {
		t.unindexed = append(t.unindexed, key)
	}
	t.recount(timed.Note, -1)
	t.removeAge(timed)
}

// Rewind has the next read start again at a record that Install has just returned.
func (t *Timeline) Rewind(to Moment) { t.from = earlier(t.from, to) }

// Purge deletes every message, without reading any.
func (t *Timeline) Purge() {
	if t.total == 0 {
		return
	}
	t.purged, t.added, t.from = true, nil, endOfTime
	t.version++
	t.relabelled.Reset()
	t.purgeAges()
	t.fenceUpTo(endOfTime)
	t.total, t.counts, t.recounted, t.notes, t.noteBytes = 0, shrink.Map[string, *noteCount]{}, nil, 0, 0
	t.change()
}

func (t *Timeline) addNote(note string) *noteCount {
	c := &noteCount{note: note}
	t.counts.Put(note, c)
	return c
}

func (t *Timeline) count(c *noteCount, by int64) {
	// A count and its place in the map, and the rounding of the note's allocation.
	const countBytes = 96
	var gained int
	switch {
	case c.note == "":
	case c.count == 0:
		gained = 1
	case c.count+by == 0:
		gained = -1
	}
	t.notes += gained
	t.noteBytes += int64(gained * (countBytes + len(c.note)))
	c.count += by
	t.total += by
}

func (t *Timeline) recount(note string, by int64) {
	c := t.counts.Get(note)
	if c == nil {
		c = t.addNote(strings.Clone(note)) // not a slice of a message, which it would keep alive
	}
	t.count(c, by)
	if !c.changed {
		c.changed = true
		t.recounted = append(t.recounted, c)
	}
	t.change()
}

func (t *Timeline) change() {
	if !t.changed {
		t.changed = true
		t.store.touch(t)
	}
}

func (t *Timeline) indexKey(timed *Timed) []byte {
	if !t.indexed {
		return nil
	}
	if id := timed.Message.Properties().Get(message.MessageID); id != "" {
		return t.series.indexKey(id, timed.Moment)
	}
	return nil
}

func (t *Timeline) seal(e *sealedEpoch) {
	e.durable = e.durable || t.durable
	if t.purged {
		e.cleared = append(e.cleared, [2][]byte{t.series.timedKey(Moment{}), t.series.timedKey(endOfTime)})
		// The timeline is its owner's last series, so its counts end where the next owner's begin.
		e.cleared = append(e.cleared, [2][]byte{t.series.countKey(""), idKey(kindTimedCount, t.series.Owner+1)})
		if t.indexed {
			e.cleared = append(e.cleared, [2][]byte{t.series.key(kindTimedIndex), append(t.series.key(kindTimedIndex), 0xff, 0xff)})
			e.cleared = append(e.cleared, [2][]byte{idKey(kindTimedName, t.series.Owner), idKey(kindTimedName, t.series.Owner+1)})
		}
	}
	for i := range t.added {
		e.timed = append(e.timed, timedImage{t.series, t.added[i]})
		if key := t.indexKey(&t.added[i]); key != nil && t.added[i].Label == nil {
			e.put(key, nil)
		}
	}
	for _, key := range t.unindexed {
		e.delete(key, 0)
	}
	e.changes.Append(&t.relabelled)
	t.relabelled.Reset()
	for _, c := range t.recounted {
		c.changed = false
		if c.count > 0 {
			e.put(t.series.countKey(c.note), t.countRecord(c.note, c.count))
		} else {
			e.delete(t.series.countKey(c.note), 0)
			t.counts.Delete(c.note)
		}
	}
	t.sealAges(e)
	t.changed, t.purged = false, false
	t.added, t.unindexed, t.recounted = nil, nil, emptied(t.recounted)
}

// Get returns the message at a moment. Like Scan and Find it reads what is
// committed, and needs no lock.
func (t *Timeline) Get(at Moment) (timed Timed, found bool, err error) {
	return t.store.getTimed(t.series, at)
}

// Scan visits the messages from a moment on, in order, until visit reports false.
func (t *Timeline) Scan(from Moment, visit func(Timed) bool) error {
	return t.store.db.Scan(t.series.timedKey(from), t.series.timedKey(endOfTime), func(key, value []byte) error {
		timed, err := decodeTimed(momentOf(key), string(value))
		if err == nil && !visit(timed) {
			return kv.ErrStop
		}
		return err
	})
}

// Find is Scan for the messages with one message id.
func (t *Timeline) Find(messageID string, from Moment, visit func(Timed) bool) (err error) {
	// If a commit has come between the index and its message, the message may only have moved.
	// So the index is read again from there, once for each such message.
	var missing Moment
	for again := true; again && err == nil; {
		again = false
		err = t.store.db.Scan(t.series.indexKey(messageID, from), t.series.indexKey(messageID, endOfTime), func(key, _ []byte) error {
			from = momentOf(key)
			timed, found, err := t.Get(from)
			if !found && err == nil && from != missing {
				again, missing = true, from
			}
			if again || found && !visit(timed) {
				return kv.ErrStop
			}
			return err
		})
	}
	return err
}
