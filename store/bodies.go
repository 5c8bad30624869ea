package store

import (
	"bytes"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	// A message is stored once for all its queues when its copies would pass
	// shareBytes, unless it is so small that a reference would save nothing.
	shareBytes    = 16 << 10
	minSharedSize = 256
)

// SharedID returns the Entry.SharedID for a message that goes to so many lanes.
func (s *Store) SharedID(m message.Message, copies int) uint64 {
	if !shares(m, copies) {
		return 0
	}
	return s.NewID()
}

func shares(m message.Message, copies int) bool {
	return copies > 1 && m.Size() >= minSharedSize && m.Size()*copies > shareBytes
}

// ReserveCopy is for an owner that would rather have a copy of its own of a shared message. It reports false if
// the open epoch has so many that one wide fan-out would take all memory, or outgrow a commit.
func (s *Store) ReserveCopy(size int) bool {
	const mostPending = 256 << 20
	if s.Pending() > mostPending {
		return false
	}
	s.addPending(size) // A copy takes memory even if it is transient, and is never written.
	return true
}

// Weight returns about how many bytes it takes to store a message in so many lanes.
func Weight(m message.Message, copies int) int64 {
	if shares(m, copies) {
		return int64(m.Size() + entryOverhead*copies)
	}
	return int64(m.Size()+entryOverhead) * int64(copies)
}

// bodyChanges sums, for one commit, the references that each shared body gains
// and loses. Chunks hold the references, and the counts live on disk alone.
type bodyChanges map[uint64]bodyChange

type bodyChange struct {
	references int64
	message    message.Message
}

func (b bodyChanges) hold(entry *Entry) {
	b[entry.SharedID] = bodyChange{b[entry.SharedID].references + 1, entry.Message}
}

func (b bodyChanges) drop(references string) error {
	d := decoder{rest: references}
	for d.more() {
		id := d.number()
		b[id] = bodyChange{b[id].references - 1, b[id].message}
	}
	return d.err
}

// settleBodies writes each body that gains its first reference, and deletes
// each that loses its last.
func (s *Store) settleBodies(e *sealedEpoch, bodies bodyChanges) error {
	if len(bodies)+len(e.droppedRefs) == 0 {
		return nil
	}
	// A chunk can be both deleted and within a swept range.
	slices.SortFunc(e.droppedRefs, bytes.Compare)
	for _, key := range slices.CompactFunc(e.droppedRefs, bytes.Equal) {
		references, err := s.db.Get(key)
		if err == nil {
			err = bodies.drop(references)
		}
		if err != nil {
			return err
		}
		e.delete(key, len(references))
	}
	counts := s.db.Finder()
	defer counts.Close()
	for _, id := range slices.Sorted(maps.Keys(bodies)) {
		body := bodies[id]
		stored, err := counts.Get(idKey(kindBodyCount, id))
		if err != nil {
			return err
		}
		d := decoder{rest: stored}
		before, size := int64(d.number()), d.number()
		if before+body.references == 0 {
			e.delete(idKey(kindBodyCount, id), len(stored))
			e.delete(idKey(kindBody, id), int(size))
			continue
		}
		if before == 0 {
			size = uint64(body.message.Size())
			copy(s.batch.Reserve(idKey(kindBody, id), body.message.Size()), body.message.Record())
		}
		e.put(idKey(kindBodyCount, id), appendNumbers(nil, uint64(before+body.references), size))
	}
	return nil
}

// loadBody is fetchBody, but takes the copy in memory if there is one.
func (s *Store) loadBody(bodies *kv.Finder, entry *Entry) (found bool, err error) {
	if s.bodies.find(entry) {
		return true, nil
	}
	return fetchBody(bodies, entry)
}

// fetchBody fills in a shared entry's message. It reports false if the body has
// gone, which it may have if the entry was settled or purged meanwhile.
func fetchBody(bodies *kv.Finder, entry *Entry) (found bool, err error) {
	if entry.SharedID == 0 {
		return true, nil
	}
	record, err := bodies.Get(idKey(kindBody, entry.SharedID))
	if record == "" {
		return false, err
	}
	entry.Message, err = message.FromRecord(record)
	return err == nil, err
}
