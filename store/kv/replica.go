package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

var positionKey, membersKey = []byte{kindPosition}, []byte{kindPosition, 1}

// Position is the last entry of a cluster's log that a Replica has applied. It is zero before the first.
type Position struct {
	Index, Term uint64
	// Members is the cluster's own record, as of that entry.
	Members []byte
}

// Replica is the data folder of a node in a cluster. It has no write-ahead log, since all its changes
// come from the cluster's log, which is synced already. A crash takes it back to its last flush. Its
// Position is written in the same batch as each change, and so says where to apply the log from again.
// While the node leads, a store reads it.
type Replica struct {
	*DB
	batch   *pebble.Batch
	changes []change
}

// OpenReplica opens a folder that is new, a single node's, or a replica already.
func OpenReplica(options Options) (*Replica, error) {
	r := &Replica{DB: newDB(options, nodeRemedy)}
	options.unlogged = true
	if err := r.open(options, r.makeRoom); err != nil {
		return nil, r.abandon(err)
	}
	if err := r.fs.RemoveAll(r.stagingDir()); err != nil {
		return nil, r.abandon(err)
	}
	if err := r.resetFormatIfEmpty(); err != nil {
		return nil, r.abandon(err)
	}
	r.batch = r.newPebbleBatch()
	r.startReclaimer()
	return r, nil
}

// resetFormatIfEmpty is for a folder that was raised, and then stopped before it had any record. The cluster
// that it joins may have an older format, and would take this node's for its own if the node came to lead.
func (r *Replica) resetFormatIfEmpty() error {
	last, err := r.LastKey(nil, nil)
	if err != nil || last != nil || r.Format() == FirstFormat {
		return err
	}
	return r.setFormat(FirstFormat)
}

// HasData reports whether a broker has ever run on the folder.
func (r *Replica) HasData() (bool, error) {
	value, err := r.Get(r.layout.Sentinel)
	return value != "", err
}

// Position returns where the replica is now.
func (r *Replica) Position() (Position, error) { return r.position() }

func (d *DB) position() (Position, error) { return d.positionBy(pebble.IterOptions{}) }

// Flushed returns the index that a crash would take the replica back to.
func (r *Replica) Flushed() (uint64, error) {
	at, err := r.positionBy(pebble.IterOptions{OnlyReadGuaranteedDurable: true})
	return at.Index, err
}

func (d *DB) positionBy(options pebble.IterOptions) (at Position, err error) {
	options.LowerBound, options.UpperBound = positionKey, []byte{kindPosition + 1}
	iterator, err := d.pebble.NewIter(&options)
	if err != nil {
		return at, err
	}
	for valid := iterator.First(); valid && err == nil; valid = iterator.Next() {
		err = at.read(iterator.Key(), iterator.Value())
	}
	return at, errors.Join(err, iterator.Close())
}

// read takes in one of the two records of a position.
func (at *Position) read(key, value []byte) error {
	if len(key) > 1 {
		at.Members = slices.Clone(value)
		return nil
	}
	d := decoder{rest: value}
	at.Index, at.Term = d.number(), d.number()
	return d.err
}

// Apply makes the changes that Batch.Export returned, if there are any, and moves to a position in
// the same batch. Members that are nil stay as they were. One goroutine at a time may call it.
func (r *Replica) Apply(at Position, list []byte) (err error) {
	defer catchFatal(&err)
	defer func() { r.changes = emptied(r.changes) }()
	format, err := r.layout.formatOf(list)
	if err == nil {
		// The entry is committed, so the marker stays true even if a crash takes the replica back before it.
		err = r.raiseFormat(format)
	}
	if err != nil {
		return err
	}
	r.changes, err = decodeChanges(r.changes, list)
	if err != nil {
		return err
	}
	r.changes = append(r.changes, change{key: positionKey, value: binary.AppendUvarint(binary.AppendUvarint(nil, at.Index), at.Term)})
	if at.Members != nil {
		r.changes = append(r.changes, change{key: membersKey, value: at.Members})
	}
	for _, c := range r.changes {
		if err := c.addTo(r.batch); err != nil {
			return err
		}
	}
	r.admit(r.batch.Len())
	if err := r.batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	r.batch.Reset()
	r.reclaimer.note(slices.Values(r.changes))
	return nil
}

// Detach makes the folder a single node's.
func (r *Replica) Detach() (err error) {
	defer catchFatal(&err)
	if err := r.pebble.DeleteRange(positionKey, []byte{kindPosition + 1}, pebble.NoSync); err != nil {
		return err
	}
	return r.Flush()
}

// Clear removes all records, and the position, in one step that outlasts a crash. Their files go with them.
func (r *Replica) Clear() (err error) {
	defer catchFatal(&err)
	// As for a checkpoint, nothing may be left in memory.
	if err := r.Flush(); err != nil {
		return err
	}
	return r.pebble.Excise(context.Background(), pebble.KeyRange{Start: []byte{0}, End: []byte{0xff}})
}
