package store

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A vhost that arrives from another shard is too large for one commit, yet must arrive whole or not at all.
// So its extract is first staged. The messages are written under their final keys, and two kinds of record
// keep them out of sight: each owner is marked, so that a start passes over it, and the definitions are
// stored apart. One small commit then adopts it all. A store has one staged extract at most.

// stagingBytes go in one commit, which others' confirms share.
const stagingBytes = 512 << 10

// rawChanges are written as they are.
type rawChanges struct{ kv.Changes }

func (r *rawChanges) seal(e *sealedEpoch) {
	e.durable = true
	e.changes.Append(&r.Changes)
}

// stager writes changes a little at a time.
type stager struct {
	store   *Store
	ctx     context.Context
	pending *rawChanges
	size    int
}

func (s *Store) newStager(ctx context.Context) *stager {
	return &stager{store: s, ctx: ctx, pending: &rawChanges{}}
}

// count commits if enough has gathered.
func (w *stager) count(bytes int) error {
	const perChange = 256
	w.size += bytes + perChange
	if w.size < stagingBytes {
		return nil
	}
	return w.commit()
}

func (w *stager) commit() error {
	s := w.store
	if flushed := s.Congested(); flushed != nil {
		select {
		case <-flushed:
		case <-s.Halted():
		case <-w.ctx.Done():
		}
	}
	if err := w.ctx.Err(); err != nil {
		return err
	}
	s.Gate.RLock()
	s.touch(w.pending)
	s.Gate.RUnlock()
	w.pending, w.size = &rawChanges{}, 0
	return s.Sync()
}

// clear deletes all that an owner has. It looks first, since each deletion of a range slows reads.
func (w *stager) clear(owner uint64) error {
	for _, kind := range movedKinds {
		from, to := idKey(kind, owner), idKey(kind, owner+1)
		if last, err := w.store.db.LastKey(from, to); err != nil {
			return err
		} else if last != nil {
			w.pending.DeleteRange(from, to)
		}
	}
	return nil
}

// Stage stores an extract out of sight, in place of any other. It takes the gate. After an error, a part may be staged.
func (s *Store) Stage(ctx context.Context, extract io.Reader) error {
	if err := s.DiscardStaged(ctx); err != nil {
		return err
	}
	if err := s.awaitSweeps(ctx); err != nil {
		return err
	}
	w := s.newStager(ctx)
	err := readExtract(extract, func(key, value []byte) error {
		d := decoder{}
		switch {
		case key[0] == kindLastID:
			d.rest = string(value)
			s.SkipIDs(d.number())
		case len(key) == 1:
			d.rest = string(value)
			if s.upgradedAt.CompareAndSwap(0, int64(d.number())) {
				w.pending.Put(key, value)
			}
		case key[0] == kindDefinition:
			w.pending.Put(idKey(kindStagedDefinition, ownerOf(key)), value)
		case key[0] == kindStagedOwner && len(key) == ownerKeySize:
			// The vhost may have been here before, and nothing that it left behind may mix with what it has now.
			d.err = w.clear(ownerOf(key))
			fallthrough
		default:
			w.pending.Put(key, value)
		}
		return cmp.Or(d.err, w.count(len(key)+len(value)))
	})
	if err != nil {
		return err
	}
	return w.commit()
}

// awaitSweeps returns when those that have begun have ended. One may be from the deletion of the very owners that are coming back.
func (s *Store) awaitSweeps(ctx context.Context) error {
	var begun [][]byte
	err := cmp.Or(s.Sync(), s.scanKind(kindSweep, func(key, _ []byte) error {
		begun = append(begun, bytes.Clone(key))
		return nil
	}))
	for err == nil && len(begun) > 0 {
		var record string
		record, err = s.db.Get(begun[0])
		if record == "" {
			begun = begun[1:]
		} else {
			err = cmp.Or(ctx.Err(), s.Sync())
		}
	}
	return err
}

// stagedOwners returns them in order.
func (s *Store) stagedOwners() (owners []uint64, err error) {
	err = s.scanKind(kindStagedOwner, func(key, _ []byte) error {
		if len(key) == ownerKeySize {
			owners = append(owners, ownerOf(key))
		}
		return nil
	})
	return owners, err
}

// DiscardStaged deletes what has been staged, if anything. It takes the gate, and can be run again after a crash.
func (s *Store) DiscardStaged(ctx context.Context) error {
	owners, err := s.stagedOwners()
	if err != nil || len(owners) == 0 {
		return err
	}
	w := s.newStager(ctx)
	for _, owner := range owners {
		// The bodies go first, since only these records lead to them.
		err := s.db.Scan(idKey(kindBodyRefs, owner), idKey(kindBodyRefs, owner+1), func(_, references []byte) error {
			d := decoder{rest: string(references)}
			for d.more() {
				id := d.number()
				w.pending.Delete(idKey(kindBody, id), kv.UnknownSize)
				w.pending.Delete(idKey(kindBodyCount, id), 0)
			}
			return cmp.Or(d.err, w.count(64*len(references)))
		})
		if err := cmp.Or(err, w.clear(owner), w.count(0)); err != nil {
			return err
		}
	}
	w.pending.DeleteRange([]byte{kindStagedOwner}, []byte{kindStagedDefinition + 1})
	return w.commit()
}

// RecoverStaged reads a whole staged extract as a start would. It needs no gate. The caller must go on to AdoptStaged.
func (s *Store) RecoverStaged() (*Recovered, error) {
	r := &Recovered{store: s, ofStaged: true}
	err := scanDefinitions(s.db.Scan, kindStagedDefinition, func(d Definition) { r.Definitions = append(r.Definitions, d) })
	if err != nil {
		return nil, err
	}
	return r, s.recoverOwners(r)
}

// AdoptStaged makes what has been staged a part of the store, with those of its definitions that are to be stored.
// The caller holds the gate exclusively.
func (s *Store) AdoptStaged(definitions []Definition) {
	s.DefineAll(definitions)
	marks := &rawChanges{}
	marks.DeleteRange([]byte{kindStagedOwner}, []byte{kindStagedDefinition + 1})
	s.touch(marks)
	// As after a restart, a new queue starts past those that the vhost has deleted.
	s.RetireSequences(s.LastID())
}
