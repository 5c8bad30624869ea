package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/store/kv"
)

// recordedLane returns a lane as its record has it, or an empty one if there is no record.
func (m *mender) recordedLane(series Series) (*Lane, error) {
	record, err := m.Get(series.key(kindLane))
	if record == "" {
		return m.store.NewLane(series, true, nil), err
	}
	return m.store.recoverLane(series, record)
}

// laneMender counts a lane's chunks into a new record of it.
type laneMender struct {
	*mender
	*Lane
	// ownerID is that of the series, unless the lane is a line.
	ownerID uint64
	shared  kv.Finder
	// hasChunk is set once a chunk is kept.
	hasChunk bool
	// stubs has, in order, the sequences of the early messages that are kept.
	stubs []uint64
}

func (m *mender) mendLane(owner uint64, series Series, keepsAll bool, count *Tally) error {
	l, err := m.recordedLane(series)
	if err != nil {
		return err
	}
	count.Counted += l.Count()
	l.next = max(l.next, m.parkedUpTo[series])
	l.keepsAll, l.cursor, l.waiting, l.ceiling, l.deadLetters = keepsAll, l.next, tally{}, ceiling{}, deadLetters{}
	l.entryTimes, l.gap = entryTimes{}, gap{}
	lm := &laneMender{mender: m, Lane: l, ownerID: owner, shared: m.Finder()}
	defer lm.shared.Close()
	if err := lm.mendChunks(); err != nil {
		return err
	}
	count.Saved += l.Count()
	if m.damaged {
		l.mark.sealed = l.next // the record of what was delivered may be lost
	}
	err = m.scanPrefix(series.key(kindTimed), func(key, _ []byte) error {
		if _, kept := slices.BinarySearch(lm.stubs, momentOf(key).ID); kept {
			return nil
		}
		return m.Delete(key)
	})
	return errors.Join(err, m.Put(series.key(kindLane), l.appendRecord(nil)))
}

func (lm *laneMender) mendChunks() error {
	// A chunk's state follows it, so each is mended when the next is reached.
	var last *chunk
	var lastValue string
	err := lm.scanPrefix(lm.series.key(kindChunk), func(key, value []byte) error {
		switch isState := len(key) > chunkKeySize; {
		case isState && last != nil && last.first == sequenceOf(key):
			return last.readState(string(value))
		case isState:
			return lm.Delete(key)
		}
		err := lm.mendChunk(last, lastValue)
		if err == nil {
			last = &chunk{first: sequenceOf(key)}
			lastValue, err = unpackChunk(value, nil)
		}
		return err
	})
	if err != nil {
		return err
	}
	return lm.mendChunk(last, lastValue)
}

// mendChunk settles the entries whose messages are lost, and counts the others.
// It holds one message at a time, since a chunk may refer to 256 large shared ones.
func (lm *laneMender) mendChunk(c *chunk, value string) error {
	if c == nil {
		return nil
	}
	var references []byte
	settledBefore, d := c.settled, decoder{rest: value}
	for ; d.more() && c.count < maxChunkEntries; c.count++ {
		entry, form := d.entry()
		if form == entrySettled || c.settled.has(c.count) {
			continue
		}
		found, err := lm.countEntry(&entry, form, c.first+uint64(c.count), d.time)
		err = cmp.Or(d.err, err)
		if err != nil {
			return err
		} else if !found {
			c.settled.set(c.count)
			continue
		}
		c.live++
		if entry.SharedID != 0 {
			references = binary.AppendUvarint(references, entry.SharedID)
		}
	}
	lm.next = max(lm.next, c.end())
	if c.live == 0 {
		return errors.Join(lm.Delete(lm.series.key(kindChunk, c.first)), lm.Delete(lm.series.stateKey(c.first)))
	}
	if !lm.hasChunk {
		lm.hasChunk, lm.cursor = true, c.first
	}
	err := lm.mendOrigins(c.first, value)
	if references != nil {
		err = errors.Join(err, lm.Put(lm.series.key(kindBodyRefs, c.first), references))
	}
	if c.settled != settledBefore {
		err = errors.Join(err, lm.Put(lm.series.stateKey(c.first), c.appendState(nil)))
	}
	return err
}

// countEntry adds an entry to the lane's record, unless its message is lost. It replaces a stub by what that stands for.
func (lm *laneMender) countEntry(entry *Entry, form byte, sequence uint64, at entryTime) (found bool, err error) {
	early := form == entryStub || form == entryEarly
	if early {
		timed, found, err := lm.store.getTimed(lm.series, Moment{entry.Deadline, sequence})
		if !found {
			return false, err
		}
		*entry = timed.Entry
	}
	facts, known := lm.bodies[entry.SharedID]
	if !known {
		if found, err := fetchBody(&lm.shared, entry); !found {
			return false, err
		}
		facts = messageFacts{bodySize: int64(len(entry.Message.Body())), persistent: entry.Message.Persistent(), deadLettered: entry.Message.DeadLettered()}
	}
	if entry.SharedID != 0 {
		facts.references++
		lm.bodies[entry.SharedID] = facts
	}
	if facts.persistent || lm.keepsAll {
		traits := isPersistent
		if facts.deadLettered {
			traits |= isDeadLetter
			lm.noteLetter(sequence)
		}
		lm.countTime(at)
		lm.waiting.add(1, facts.bodySize, traits)
	}
	if early {
		lm.stubs = append(lm.stubs, sequence)
	}
	lm.ceiling.deadline, lm.ceiling.timed = max(lm.ceiling.deadline, entry.Deadline), lm.ceiling.timed || entry.Deadline != Never
	return true, nil
}

// countTime comes before a message is added to the tally. The record then has a time that is only
// called a lower bound, so the lane's first probe finds its first message's timestamp property.
func (lm *laneMender) countTime(at entryTime) {
	if lm.IsEmpty() {
		lm.gap.front.entered = at.stamp()
	}
	lm.latest = max(lm.latest, at.stamp())
	if at.flags() != 0 {
		lm.stragglers.add(at.stamp(), true, lm.store)
	}
}

// messageFacts is what mending needs of a message, so that a shared one is read only once.
type messageFacts struct {
	bodySize                 int64
	references               uint32
	persistent, deadLettered bool
}

// mendBodies runs after the lanes, and keeps the shared bodies that they refer to.
func (m *mender) mendBodies() error {
	return m.scanPrefix([]byte{kindBody}, func(key, value []byte) error {
		id := binary.BigEndian.Uint64(key[1:])
		if references := m.bodies[id].references; references > 0 {
			return m.Put(idKey(kindBodyCount, id), appendNumbers(nil, uint64(references), uint64(len(value))))
		}
		return m.Delete(key)
	})
}

func (m *mender) mendTimeline(series Series, indexed bool, tally *Tally) error {
	err := m.scanPrefix(series.key(kindTimedCount), func(key, value []byte) error {
		count, _ := binary.Uvarint(value)
		tally.Counted += int64(count)
		return m.Delete(key)
	})
	timeline, counts := m.store.NewTimeline(series.Owner, true, nil), map[string]int64{}
	timeline.indexed = indexed
	if indexed {
		err = errors.Join(err, m.mendNames(series))
	}
	err = errors.Join(err, m.scanPrefix(series.key(kindTimed), func(key, value []byte) error {
		timed, err := decodeTimed(momentOf(key), string(value))
		if err != nil {
			return err
		}
		counts[strings.Clone(timed.Note)]++
		timeline.addAge(&timed)
		tally.Saved, m.lastID = tally.Saved+1, max(m.lastID, timed.ID)
		if key := timeline.indexKey(&timed); key != nil {
			return m.Put(key, nil)
		}
		return nil
	}))
	if timeline.ages.total() > 0 {
		err = errors.Join(err, m.Put(series.key(kindEntryTimes), timeline.ages.appendTo(nil)))
	}
	for note, count := range counts {
		err = errors.Join(err, m.Put(series.countKey(note), timeline.countRecord(note, count)))
	}
	return err
}
