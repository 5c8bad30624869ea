package store

import (
	"encoding/binary"
	"slices"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Recovered is what an earlier run left in the store.
type Recovered struct {
	// Fresh is true if nothing was ever stored.
	Fresh bool
	// Definitions are in order of id, so each follows those it refers to.
	Definitions []Definition

	store *Store
	// staged are the owners of a vhost that is arriving. A start reads all records but theirs, and with ofStaged it is the reverse.
	staged   []uint64
	ofStaged bool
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
	s.SkipIDs(s.storedID)
	s.retired = s.storedID

	r := &Recovered{Fresh: lastID == "", store: s}
	if err := ScanDefinitions(s.db, func(d Definition) { r.Definitions = append(r.Definitions, d) }); err != nil {
		return nil, err
	}
	if err := s.recoverOwners(r); err != nil {
		return nil, err
	}
	return r, s.finishSweeps()
}

// recoverOwners reads all that is kept in memory of the queues, the sessions and the schedules.
func (s *Store) recoverOwners(r *Recovered) (err error) {
	r.staged, err = s.stagedOwners()
	for _, step := range []func(*Recovered) error{
		s.recoverLanes, s.recoverTimelines, s.recoverEntryTimes, s.recoverIDs, s.recoverHandover, s.recoverLines, s.recoverLogs, s.recoverLeases,
	} {
		if err == nil {
			err = step(r)
		}
	}
	return err
}

func (s *Store) recoverLanes(r *Recovered) error {
	r.lanes = map[uint64][]*Lane{}
	return r.scan(kindLane, func(key, value []byte) error {
		series := seriesOf(key)
		lane, err := s.recoverLane(series, string(value))
		r.lanes[series.Owner] = append(r.lanes[series.Owner], lane)
		return err
	})
}

func (s *Store) recoverTimelines(r *Recovered) error {
	r.timelines = map[uint64]*Timeline{}
	return r.scan(kindTimedCount, func(key, value []byte) error {
		owner := seriesOf(key).Owner
		if r.timelines[owner] == nil {
			r.timelines[owner] = s.NewTimeline(owner, true, nil)
		}
		return r.timelines[owner].recoverCount(string(key[seriesKeySize:]), string(value))
	})
}

// scan visits, in order, the records of a kind that belong to the owners who are being recovered.
func (r *Recovered) scan(kind byte, visit kv.Visitor) error {
	if r.ofStaged {
		for _, owner := range r.staged {
			if err := r.store.db.Scan(idKey(kind, owner), idKey(kind, owner+1), visit); err != nil {
				return err
			}
		}
		return nil
	}
	return r.store.scanKind(kind, func(key, value []byte) error {
		if len(key) >= ownerKeySize {
			if _, isStaged := slices.BinarySearch(r.staged, ownerOf(key)); isStaged {
				return nil
			}
		}
		return visit(key, value)
	})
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
