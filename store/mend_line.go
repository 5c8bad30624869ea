package store

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A line's records are under its own id, and only its record of kindLine says whose it is (see line.go).
// Mending first moves what it has found of each line to that line's queue. From then on a line is one
// more of the queue's lanes: it is counted with them, and is kept, adopted or dropped with them.
//
// If that record is lost, the line looks like the lane of a lost owner, and is adopted as one.

// gatherLines moves the holdings of lines to their queues, and deletes the record of a line that has no other left.
func (m *mender) gatherLines(holdings map[uint64]Holding) error {
	return m.scanPrefix([]byte{kindLine}, func(key, value []byte) error {
		queue, id := m.sawID(key), binary.BigEndian.Uint64(key[ownerKeySize:])
		m.lastID = max(m.lastID, id)
		line, found := holdings[id]
		if !found {
			return m.Delete(key)
		}
		delete(holdings, id)
		holding := holdings[queue]
		holding.Lanes = holding.Lanes || line.Lanes
		holding.lines = append(holding.lines, line.series...)
		holdings[queue] = holding
		d := decoder{rest: string(value)}
		since := d.number()
		for _, series := range line.series {
			m.sawOrigin(Series{queue, series.Number}, since)
		}
		return d.err
	})
}

// sawOrigin keeps a queue's lane from giving out again a sequence that one of its parked messages had.
func (m *mender) sawOrigin(lane Series, sequence uint64) {
	m.parkedUpTo[lane] = max(m.parkedUpTo[lane], sequence+1)
}

// allSeries returns all of a holding's series. The lines come first, so that their origins are known
// when the lanes that they came from are mended. Those are included even if nothing is left of them.
func (h Holding) allSeries(owner uint64) []Series {
	own := slices.Clone(h.series)
	for _, line := range h.lines {
		if from := (Series{owner, line.Number}); !slices.Contains(own, from) {
			own = append(own, from)
		}
	}
	return slices.Concat(h.lines, own)
}

func (m *mender) dropLines(queue uint64, lines []Series) error {
	err := m.scanPrefix(idKey(kindLine, queue), func(key, _ []byte) error { return m.Delete(key) })
	for _, line := range lines {
		err = errors.Join(err, m.dropOwner(line.Owner))
	}
	return err
}

// mendOrigins notes those in a line's chunk. From a lane that is no longer a line it removes
// them, since its new owner would take them for sequences of its own.
func (lm *laneMender) mendOrigins(first uint64, value string) error {
	if value == "" || value[0] != entryOrigin {
		return nil
	}
	var plain []byte
	d, isLine := decoder{rest: value}, lm.series.Owner != lm.ownerID
	for d.more() {
		before := d.time
		entry, form := d.entry()
		if isLine {
			lm.sawOrigin(Series{lm.ownerID, lm.series.Number}, d.origin.sequence())
		} else {
			plain = appendEntry(appendTimeChange(plain, before, d.time), &entry, form)
		}
	}
	if isLine || d.err != nil {
		return d.err
	}
	return lm.Put(lm.series.key(kindChunk, first), plain)
}
