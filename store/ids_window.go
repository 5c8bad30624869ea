package store

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"
)

// A time for each id would take half as much memory again, and a deletion each. So the window is
// cut into slices. Each has the ids of at most a tenth of it, and goes whole once its latest id is
// a window old. No id is then forgotten early, and none is kept more than a tenth too long.
//
// On disk a slice is a run of numbered records, and an epoch puts its new hashes in one.

const (
	slicesPerWindow = 10
	// sliceBytes is what a slice takes beside its table.
	sliceBytes = 192
	// A record with fewer hashes is written again with the next ones. A publisher that waits
	// for each confirm would otherwise leave a record for each id, and slow the next start.
	minRecordBytes = 16 * hashSize
	// A slice with more records is deleted as a range, which slows every read and so must be rare.
	maxSingleDeletions = 1024
	// clockSlack is how far a slice may be ahead of the clock before that counts as a step back.
	// Publishers on two connections read the clock in one order and arrive in another.
	clockSlack = int64(time.Second)
)

type idSlice struct {
	ids           *IDs
	id            uint64
	first, latest int64
	// enteredBy stands in for latest while that is in the future, and is 0 otherwise.
	enteredBy int64
	table     idTable

	// tail has the hashes of the record with the number index, the only one that may still change.
	tail  []byte
	index uint64
	// records and storedBytes are how much of the slice has been sealed.
	records     uint64
	storedBytes int

	touched, closed, dropped bool
	// hasUnstored is set once the table has an id that a restart would lose.
	hasUnstored bool
}

// InWindow reports whether an id was added less than a window ago, or up to a tenth more.
func (ids *IDs) InWindow(h IDHash, window time.Duration, now int64) bool {
	for _, slice := range ids.window {
		slice.table.prefetch(h)
	}
	for _, slice := range ids.window {
		if slice.latest+int64(window) > now && slice.table.has(h) {
			return true
		}
	}
	return false
}

// AddToWindow adds an id that is not InWindow. It outlasts a restart only if it is to be stored.
func (ids *IDs) AddToWindow(h IDHash, window time.Duration, now int64, stored bool) {
	slice := ids.openSlice(window, now)
	if slice == nil {
		slice = ids.startSlice(ids.store.NewID(), now)
	}
	slice.add(h, now, stored)
}

func (s *idSlice) add(h IDHash, now int64, stored bool) {
	s.first, s.latest = min(s.first, now), max(s.latest, now)
	s.ids.addTo(&s.table, h)
	s.hasUnstored = s.hasUnstored || !stored
	if stored {
		s.ids.record()
		s.tail = h.appendTo(s.tail)
		s.touch()
		s.ids.store.addPending(hashSize)
	}
}

// openSlice returns the slice that takes an id now, or nil if that needs a new one.
func (ids *IDs) openSlice(window time.Duration, now int64) *idSlice {
	if len(ids.window) == 0 {
		return nil
	}
	last := ids.window[len(ids.window)-1]
	if last.closed || max(last.latest, now)-min(last.first, now) > int64(window/slicesPerWindow) {
		return nil
	}
	return last
}

// startSlice closes the last slice, and adds one.
func (ids *IDs) startSlice(id uint64, now int64) *idSlice {
	if len(ids.window) > 0 {
		last := ids.window[len(ids.window)-1]
		last.closed = true
		if !last.touched {
			last.tail = nil
		}
	}
	return ids.addSlice(id, now)
}

func (ids *IDs) addSlice(id uint64, at int64) *idSlice {
	slice := &idSlice{ids: ids, id: id, first: at, latest: at}
	ids.window = append(ids.window, slice)
	ids.Charge(sliceBytes)
	return slice
}

// Expire forgets the ids that are a window old, or all if that is 0. It returns when the next will be, or Never.
func (ids *IDs) Expire(window time.Duration, now int64) (next int64) {
	next = Never
	ids.window = slices.DeleteFunc(ids.window, func(slice *idSlice) bool {
		latest := slice.latest
		if latest > now+clockSlack {
			// The clock has stepped back, perhaps by years. The ids have entered by now, whatever it said then.
			// Their own time is kept, since it may be this reading that is wrong, and soon corrected.
			slice.enteredBy = min(cmp.Or(slice.enteredBy, Never), now+clockSlack)
			latest = slice.enteredBy
		} else {
			slice.enteredBy = 0
		}
		if end := latest + int64(window); end > now && window > 0 {
			next = min(next, end)
			return false
		}
		ids.Charge(-sliceBytes - slice.table.bytes)
		slice.table, slice.tail, slice.dropped = idTable{}, nil, true
		if slice.records > 0 {
			slice.touch()
		}
		return true
	})
	return next
}

func (s *idSlice) touch() {
	if !s.touched {
		s.touched = true
		s.ids.store.touch(s)
	}
}

func (s *idSlice) key(index uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(idKey(kindIDWindow, s.ids.owner), s.id), index)
}

func (s *idSlice) seal(e *sealedEpoch) {
	s.touched = false
	switch {
	case !s.dropped:
		s.sealTail(e)
	case s.records > maxSingleDeletions:
		e.deleteRange(s.key(0), s.key(s.records))
	default:
		for index := range s.records {
			e.delete(s.key(index), s.storedBytes/int(s.records))
		}
	}
}

func (s *idSlice) sealTail(e *sealedEpoch) {
	e.durable = true
	value := make([]byte, 0, 2*binary.MaxVarintLen64+len(s.tail))
	e.put(s.key(s.index), append(appendNumbers(value, uint64(s.first), uint64(s.latest)), s.tail...))
	s.records = s.index + 1
	if len(s.tail) >= minRecordBytes || s.closed {
		s.storedBytes += len(s.tail)
		s.tail, s.index = nil, s.index+1
	}
}
