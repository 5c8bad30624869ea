package store

import (
	"encoding/binary"
	"slices"
)

const (
	sliceKeySize = ownerKeySize + 16
	setKeySize   = ownerKeySize + 1 + hashSize

	// prefetchRun is how many hashes have their slots loaded together.
	prefetchRun = 32
)

type recoveredIDs struct {
	ids map[uint64]*IDs // by owner, until they are claimed
}

// ClaimIDs hands an owner its ids, or nil if it has none. A nil Recovered has none.
func (r *Recovered) ClaimIDs(owner uint64) *IDs {
	// Hashes are of no use without their secret, which a repair may have lost.
	if r == nil || r.ids[owner] == nil || !r.ids[owner].recorded {
		return nil
	}
	ids := r.ids[owner]
	delete(r.ids, owner)
	return ids
}

func (r *Recovered) dropUnclaimedIDs() {
	for _, ids := range r.ids {
		ids.Drop()
	}
	r.ids = nil
}

// recoverIDs reads the windows twice. The first pass counts, so that the second fills tables that need not grow.
func (s *Store) recoverIDs(r *Recovered) error {
	r.ids = map[uint64]*IDs{}
	idsOf := func(key []byte) *IDs {
		owner := binary.BigEndian.Uint64(key[1:])
		if r.ids[owner] == nil {
			r.ids[owner] = s.NewIDs(owner)
		}
		return r.ids[owner]
	}
	var inOrder []*idSlice
	err := r.scan(kindIDWindow, func(key, value []byte) error {
		switch {
		case len(key) == ownerKeySize && len(value) == secretSize:
			ids := idsOf(key)
			ids.secret, ids.recorded = [secretSize]byte(value), true
			return nil
		case len(key) != sliceKeySize:
			return errMalformed
		case len(inOrder) == 0 || !inOrder[len(inOrder)-1].hasKey(key):
			inOrder = append(inOrder, idsOf(key).addSlice(binary.BigEndian.Uint64(key[ownerKeySize:]), 0))
		}
		return inOrder[len(inOrder)-1].countRecord(key, value)
	})
	if err != nil {
		return err
	}
	if err := r.fillSlices(inOrder); err != nil {
		return err
	}
	return r.scan(kindLiveID, func(key, _ []byte) error {
		if len(key) != setKeySize {
			return errMalformed
		}
		ids := idsOf(key)
		set := &ids.Queued
		if key[ownerKeySize] == ids.Held.number {
			set = &ids.Held
		}
		set.hasRecords = true
		set.Add(readHash(key[ownerKeySize+1:]), false)
		return nil
	})
}

func (s *idSlice) hasKey(key []byte) bool {
	return binary.BigEndian.Uint64(key[1:]) == s.ids.owner && binary.BigEndian.Uint64(key[ownerKeySize:]) == s.id
}

func splitSliceRecord(value []byte) (first, latest int64, hashes []byte, err error) {
	head := string(value[:min(len(value), 2*binary.MaxVarintLen64)])
	d := decoder{rest: head}
	first, latest = int64(d.number()), int64(d.number())
	hashes = value[len(head)-len(d.rest):]
	if len(hashes)%hashSize != 0 {
		return 0, 0, nil, errMalformed
	}
	return first, latest, hashes, d.err
}

// countRecord is given the slice's records in order. The times in the last one hold for all.
func (s *idSlice) countRecord(key, value []byte) (err error) {
	var hashes []byte
	s.first, s.latest, hashes, err = splitSliceRecord(value)
	s.records = binary.BigEndian.Uint64(key[sliceKeySize-8:]) + 1
	s.index, s.storedBytes = s.records, s.storedBytes+len(hashes)
	return err
}

func (r *Recovered) fillSlices(inOrder []*idSlice) error {
	for _, slice := range inOrder {
		slice.table.reserve(slice.storedBytes / hashSize)
		slice.ids.Charge(slice.table.bytes)
	}
	return r.scan(kindIDWindow, func(key, value []byte) error {
		if len(key) == ownerKeySize {
			return nil
		}
		if !inOrder[0].hasKey(key) {
			inOrder = inOrder[1:]
		}
		slice := inOrder[0]
		_, _, hashes, err := splitSliceRecord(value)
		for run := range slices.Chunk(hashes, prefetchRun*hashSize) {
			for at := 0; at < len(run); at += hashSize {
				slice.table.prefetch(readHash(run[at:]))
			}
			for at := 0; at < len(run); at += hashSize {
				slice.ids.addTo(&slice.table, readHash(run[at:]))
			}
		}
		return err
	})
}
