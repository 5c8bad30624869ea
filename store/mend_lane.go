package store

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// recordedLane returns a lane as its record has it, or an empty one if there is no record.
func (m *mender) recordedLane(series Series) (*Lane, error) {
	record, err := m.get(series.key(kindLane))
	if record == "" {
		return m.store.NewLane(series, true, nil), err
	}
	return m.store.recoverLane(series, record)
}

// laneMender counts a lane's chunks into a new record of it.
type laneMender struct {
	*mender
	*Lane
	read *Read
	// hasChunk is set once one is kept, and stubs has the sequences of those that are, in order.
	hasChunk bool
	stubs    []uint64
}

func (m *mender) mendLane(series Series, keepsAll bool, count *Tally) error {
	l, err := m.recordedLane(series)
	if err != nil {
		return err
	}
	count.Counted += l.Count()
	l.keepsAll, l.cursor, l.waiting, l.ceiling = keepsAll, l.next, tally{}, ceiling{}
	lm := &laneMender{mender: m, Lane: l, read: &Read{lane: l, bodies: finder{disk: m.disk}}}
	defer lm.read.bodies.close()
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
		return m.delete(key)
	})
	return errors.Join(err, m.put(series.key(kindLane), l.appendRecord(nil)))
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
			return lm.delete(key)
		}
		err := lm.mendChunk(last, lastValue)
		last, lastValue = &chunk{first: sequenceOf(key)}, string(value)
		return err
	})
	if err != nil {
		return err
	}
	return lm.mendChunk(last, lastValue)
}

// mendChunk settles the entries whose messages are lost, and counts the others.
func (lm *laneMender) mendChunk(c *chunk, value string) error {
	if c == nil {
		return nil
	}
	complete, err := lm.read.decodeChunk(c, value, Moment{})
	if err != nil {
		return err
	}
	if lm.next = max(lm.next, c.end()); c.live == 0 {
		return errors.Join(lm.delete(lm.series.key(kindChunk, c.first)), lm.delete(lm.series.stateKey(c.first)))
	}
	if !lm.hasChunk {
		lm.hasChunk, lm.cursor = true, c.first
	}
	var references []byte
	for i, entry := range c.entries {
		if c.settled.has(i) {
			continue
		}
		if lm.persists(entry.Message) {
			lm.waiting.add(1, int64(len(entry.Message.Body())), true)
		}
		lm.ceiling.deadline, lm.ceiling.timed = max(lm.ceiling.deadline, entry.Deadline), lm.ceiling.timed || entry.Deadline != Never
		if entry.SharedID != 0 {
			references = binary.AppendUvarint(references, entry.SharedID)
			lm.references[entry.SharedID]++
		}
		if c.earlyDueAt(i) != 0 {
			lm.stubs = append(lm.stubs, c.first+uint64(i))
		}
	}
	if references != nil {
		err = lm.put(lm.series.key(kindBodyRefs, c.first), references)
	}
	if !complete {
		err = errors.Join(err, lm.put(lm.series.stateKey(c.first), c.appendState(nil)))
	}
	return err
}

// mendBodies runs after the lanes, and keeps the shared bodies that they refer to.
func (m *mender) mendBodies() error {
	return m.scanPrefix([]byte{kindBody}, func(key, value []byte) error {
		id := binary.BigEndian.Uint64(key[1:])
		if m.references[id] == 0 {
			return m.delete(key)
		}
		return m.put(idKey(kindBodyCount, id), appendNumbers(nil, m.references[id], uint64(len(value))))
	})
}

func (m *mender) mendTimeline(series Series, indexed bool, tally *Tally) error {
	err := m.scanPrefix(series.key(kindTimedCount), func(key, value []byte) error {
		count, _ := binary.Uvarint(value)
		tally.Counted += int64(count)
		return m.delete(key)
	})
	timeline, counts := m.store.NewTimeline(series.Owner, true, nil), map[string]uint64{}
	timeline.indexed = indexed
	err = errors.Join(err, m.scanPrefix(series.key(kindTimed), func(key, value []byte) error {
		timed, err := decodeTimed(momentOf(key), string(value))
		if err != nil {
			return err
		}
		counts[strings.Clone(timed.Note)]++
		tally.Saved, m.lastID = tally.Saved+1, max(m.lastID, timed.ID)
		if key := timeline.indexKey(&timed); key != nil {
			return m.put(key, nil)
		}
		return nil
	}))
	for note, count := range counts {
		err = errors.Join(err, m.put(series.countKey(note), appendNumbers(nil, count)))
	}
	return err
}
