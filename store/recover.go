package store

import (
	"encoding/binary"
)

// Recovered is what an earlier run left in the store.
type Recovered struct {
	// Fresh is true if nothing was ever stored.
	Fresh bool
	// Definitions are in order of id, so each follows those it refers to.
	Definitions []Definition

	store *Store
	// These are by owner, until they are claimed.
	lanes     map[uint64][]*Lane
	lines     map[uint64][]*Lane
	timelines map[uint64]*Timeline
	logs      map[uint64]*Log
	bookmarks map[uint64][]Bookmark
	leases    map[uint64][]Lease
	recoveredIDs
}

// ClaimLanes hands an owner its lanes, in order of number. A nil Recovered has none.
func (r *Recovered) ClaimLanes(id uint64, owner Waiter) []*Lane {
	if r == nil {
		return nil
	}
	lanes := r.lanes[id]
	delete(r.lanes, id)
	for _, l := range lanes {
		l.adopt(owner)
	}
	return lanes
}

// ClaimTimeline hands an owner its timeline, or nil if that was empty.
func (r *Recovered) ClaimTimeline(id uint64, owner Waiter) *Timeline {
	if r == nil || r.timelines[id] == nil {
		return nil
	}
	t := r.timelines[id]
	delete(r.timelines, id)
	t.owner = owner
	return t
}

// DropUnclaimed removes what belonged to owners that were not durable.
func (r *Recovered) DropUnclaimed() {
	for _, byOwner := range []map[uint64][]*Lane{r.lanes, r.lines} {
		for _, lanes := range byOwner {
			for _, l := range lanes {
				l.Drop()
			}
		}
	}
	for _, t := range r.timelines {
		t.Purge()
	}
	for queue := range r.leases {
		r.store.DropLeases(queue)
	}
	r.dropUnclaimedIDs()
}

func (s *Store) recover() (*Recovered, error) {
	s.batch = s.db.NewBatch()
	lastID, err := s.db.Get([]byte{kindLastID})
	if err != nil {
		return nil, err
	}
	s.storedID, _ = binary.Uvarint([]byte(lastID))
	s.lastID.Store(s.storedID)
	s.retired = s.storedID
	recovered := &Recovered{Fresh: lastID == "", lanes: map[uint64][]*Lane{}, timelines: map[uint64]*Timeline{}}

	err = ScanDefinitions(s.db, func(d Definition) { recovered.Definitions = append(recovered.Definitions, d) })
	if err != nil {
		return nil, err
	}
	err = s.scanKind(kindLane, func(key, value []byte) error {
		series := seriesOf(key)
		lane, err := s.recoverLane(series, string(value))
		recovered.lanes[series.Owner] = append(recovered.lanes[series.Owner], lane)
		return err
	})
	if err != nil {
		return nil, err
	}
	err = s.scanKind(kindTimedCount, func(key, value []byte) error {
		owner := seriesOf(key).Owner
		if recovered.timelines[owner] == nil {
			recovered.timelines[owner] = s.NewTimeline(owner, true, nil)
		}
		return recovered.timelines[owner].recoverCount(string(key[seriesKeySize:]), string(value))
	})
	if err != nil {
		return nil, err
	}
	if err := s.recoverEntryTimes(recovered); err != nil {
		return nil, err
	}
	if err := s.recoverLines(recovered); err != nil {
		return nil, err
	}
	if err := s.recoverLogs(recovered); err != nil {
		return nil, err
	}
	if err := s.recoverIDs(recovered); err != nil {
		return nil, err
	}
	if err := s.recoverLeases(recovered); err != nil {
		return nil, err
	}
	return recovered, s.finishSweeps()
}

// finishSweeps completes the purges that the last run left. That cannot be left to the
// background: a recovered lane would take a purged early message for one of its own.
func (s *Store) finishSweeps() error {
	err := s.scanKind(kindSweep, func(key, value []byte) error {
		d := decoder{rest: string(value)}
		s.sweeps = append(s.sweeps, newSweep(seriesOf(key), sequenceOf(key), d.number(), kindChunk))
		return d.err
	})
	for err == nil && len(s.sweeps) > 0 {
		err = s.write(&s.sealed)
	}
	return err
}

func (s *Store) scanKind(kind byte, visit func(key, value []byte) error) error {
	return s.db.Scan([]byte{kind}, []byte{kind + 1}, visit)
}
