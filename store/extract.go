package store

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/backup"
	"github.com/cairnmq/cairnmq/store/kv"
)

// An extract is a part of a store, as of one commit: some definitions, and all that some owners have.
// It takes a vhost to another shard, and a cluster's backup is one extract of each shard. It has
// the form of a backup, with its records in this order:
//
//	the last id, and the time of the upgrade
//	for each owner, and each of its lines: a record of kindStagedOwner, those of a Handover, and all its own
//	the shared bodies that those refer to, with their counts
//	the definitions
//
// Nearly all is copied unchanged. But a purge may still be sweeping, also of a queue that has been
// deleted and is no part of the extract. So what a sweep has yet to delete is left out, and the
// references to shared bodies are counted anew.

// movedKinds are all whose keys go on with an owner, but for sweeps.
var movedKinds = []byte{
	kindChunk, kindSegment, kindEntryTimes, kindTimedCount, kindLane, kindTimedIndex, kindLogPage, kindBookmark,
	kindLine, kindBodyRefs, kindTimed, kindLiveID, kindRetained, kindIDWindow, kindTimedName, kindLease,
}

// Snapshot is a store as of one commit. It must be closed, and one goroutine at a time may use it.
type Snapshot struct {
	// Handover, unless nil, goes into each extract. It must have been collected before the Snapshot was taken.
	Handover *Handover

	view   kv.View
	format Format
	// sweeps are by series, and in order of their ranges.
	sweeps map[Series][]sweep
	// bodiesAtOnce bounds the memory for counting references to shared bodies.
	bodiesAtOnce int
}

// Snapshot returns the store as it is after a commit of all that has been done so far. It holds nobody up.
func (s *Store) Snapshot() (*Snapshot, error) {
	if err := s.Sync(); err != nil {
		return nil, err
	}
	view, err := s.db.View()
	if err != nil {
		return nil, err
	}
	return &Snapshot{view: view, format: s.Format(), bodiesAtOnce: 1 << 18}, nil
}

// Close lets the store delete the files that only the snapshot needed.
func (s *Snapshot) Close() { s.view.Close() }

// Definitions shows a function all of them, in order of id.
func (s *Snapshot) Definitions(visit func(Definition)) error {
	return scanDefinitions(s.view.Scan, kindDefinition, visit)
}

// Extract writes some definitions, with all that some owners have.
func (s *Snapshot) Extract(w io.Writer, definitions []Definition, owners []uint64) error {
	owners, err := s.withLines(owners)
	if err == nil {
		err = s.readSweeps()
	}
	if err != nil {
		return err
	}
	return backup.Write(w, s.format.String(), func(visit backup.Visitor) error {
		err := s.visitKeys(visit, []byte{kindLastID}, []byte{kindEntryTimes})
		for i := 0; err == nil && i < len(owners); i++ {
			err = s.visitOwner(owners[i], visit)
		}
		if err == nil {
			err = s.visitBodies(owners, visit)
		}
		for i := 0; err == nil && i < len(definitions); i++ {
			err = visit(idKey(kindDefinition, definitions[i].ID), []byte(definitions[i].Fields.Encoded()))
		}
		return err
	})
}

func (s *Snapshot) visitKeys(visit kv.Visitor, keys ...[]byte) error {
	for _, key := range keys {
		if err := s.view.Scan(key, append(slices.Clone(key), 0), visit); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) withLines(owners []uint64) ([]uint64, error) {
	all := slices.Clone(owners)
	for _, owner := range owners {
		err := s.scanOwned(kindLine, owner, func(key, _ []byte) error {
			all = append(all, binary.BigEndian.Uint64(key[ownerKeySize:]))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(all)
	return all, nil
}

func (s *Snapshot) readSweeps() error {
	s.sweeps = map[Series][]sweep{}
	return s.view.Scan([]byte{kindSweep}, []byte{kindSweep + 1}, func(key, value []byte) error {
		series, d := seriesOf(key), decoder{rest: string(value)}
		s.sweeps[series] = append(s.sweeps[series], sweep{from: sequenceOf(key), to: d.number()})
		return d.err
	})
}

// isSwept reports whether a record only waits for a sweep to delete it.
func (s *Snapshot) isSwept(key []byte) bool {
	var sequence uint64
	switch key[0] {
	case kindChunk, kindBodyRefs:
		sequence = sequenceOf(key)
	case kindTimed:
		sequence = momentOf(key).ID
	default:
		return false
	}
	return slices.ContainsFunc(s.sweeps[seriesOf(key)], func(w sweep) bool { return w.from <= sequence && sequence < w.to })
}

func (s *Snapshot) scanOwned(kind byte, owner uint64, visit kv.Visitor) error {
	return s.view.Scan(idKey(kind, owner), idKey(kind, owner+1), func(key, value []byte) error {
		if s.isSwept(key) {
			return nil
		}
		return visit(key, value)
	})
}

func (s *Snapshot) visitOwner(owner uint64, visit kv.Visitor) error {
	err := visit(idKey(kindStagedOwner, owner), nil)
	if err == nil {
		err = s.Handover.visit(owner, visit)
	}
	for i := 0; err == nil && i < len(movedKinds); i++ {
		err = s.scanOwned(movedKinds[i], owner, visit)
	}
	return err
}

// visitBodies goes over the references as many times as it takes to count them all in bounded memory.
func (s *Snapshot) visitBodies(owners []uint64, visit kv.Visitor) error {
	for from := uint64(0); from != math.MaxUint64; {
		counted := referenceCounts{counts: map[uint64]uint64{}, from: from, to: math.MaxUint64, most: s.bodiesAtOnce}
		for _, owner := range owners {
			if err := s.scanOwned(kindBodyRefs, owner, counted.add); err != nil {
				return err
			}
		}
		for _, id := range slices.Sorted(maps.Keys(counted.counts)) {
			err := s.visitKeys(func(key, body []byte) error {
				return cmp.Or(visit(key, body), visit(idKey(kindBodyCount, id), appendNumbers(nil, counted.counts[id], uint64(len(body)))))
			}, idKey(kindBody, id))
			if err != nil {
				return err
			}
		}
		from = counted.to
	}
	return nil
}

// referenceCounts has those of the bodies whose ids are in [from, to). It narrows that range when it has too many.
type referenceCounts struct {
	counts   map[uint64]uint64
	from, to uint64
	most     int
}

func (c *referenceCounts) add(_, references []byte) error {
	d := decoder{rest: string(references)}
	for d.more() {
		if id := d.number(); c.from <= id && id < c.to {
			c.counts[id]++
		}
	}
	if len(c.counts) > c.most {
		c.to = slices.Sorted(maps.Keys(c.counts))[(c.most+1)/2]
		maps.DeleteFunc(c.counts, func(id, _ uint64) bool { return id >= c.to })
	}
	return d.err
}

// JoinExtracts writes a backup that has all that is in some extracts. No two may have the same owner.
func JoinExtracts(w io.Writer, extracts ...io.Reader) error {
	return backup.Write(w, NewestFormat.String(), func(visit backup.Visitor) error {
		var lastID uint64
		hasUpgrade := false
		for _, extract := range extracts {
			err := readExtract(extract, func(key, value []byte) error {
				switch {
				case key[0] == kindLastID:
					id, _ := binary.Uvarint(value)
					lastID = max(lastID, id)
				case key[0] == kindStagedOwner, len(key) == 1 && hasUpgrade:
				default:
					hasUpgrade = hasUpgrade || len(key) == 1
					return visit(key, value)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		return visit([]byte{kindLastID}, appendNumbers(nil, lastID))
	})
}

func readExtract(extract io.Reader, visit kv.Visitor) error {
	reader, err := backup.NewReader(extract)
	if err != nil {
		return err
	} else if reader.Format != NewestFormat.String() {
		return fmt.Errorf("another shard has format %.20q, and this one %v", reader.Format, NewestFormat)
	}
	return reader.Each(visit)
}
