package store

import (
	"context"
	"encoding/binary"
	"errors"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
)

const (
	journalNote  = 'd' // name
	journalEntry = 't' // index

	journalHeaderSize = 9
	copyStep          = 2 << 20
)

// JournalEntry is an entry of a cluster's log.
type JournalEntry struct {
	Index, Term uint64
	Kind        byte
	Data        []byte
}

// Journal keeps a cluster's log, and a few named notes, in a database of its own. Changes gather until Commit.
// One goroutine at a time may use it, and another Forget.
type Journal struct {
	*disk
	batch *pebble.Batch
	err   error // of the changes so far
}

// OpenJournal opens a folder, which it creates if need be.
func OpenJournal(options Options) (*Journal, error) {
	j := &Journal{disk: newDisk(options)}
	if err := j.open(options, false); err != nil {
		return nil, j.abandon(err)
	}
	j.batch = j.newBatch()
	return j, nil
}

// Note returns a note as it was committed, which is empty if there is none.
func (j *Journal) Note(name string) ([]byte, error) {
	value, err := j.get(append([]byte{journalNote}, name...))
	return []byte(value), err
}

// Scan lends the committed entries in [from, to), until visit reports false.
func (j *Journal) Scan(from, to uint64, visit func(JournalEntry) bool) error {
	return j.scan(idKey(journalEntry, from), idKey(journalEntry, to), func(key, value []byte) error {
		if len(value) < journalHeaderSize {
			return errMalformed
		}
		if !visit(JournalEntry{binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(value), value[8], value[journalHeaderSize:]}) {
			return errStopScan
		}
		return nil
	})
}

// SetNote replaces a note.
func (j *Journal) SetNote(name string, value []byte) {
	j.err = errors.Join(j.err, j.batch.Set(append([]byte{journalNote}, name...), value, nil))
}

// Add stores an entry, in place of any with its index.
func (j *Journal) Add(e JournalEntry) {
	key := idKey(journalEntry, e.Index)
	put := j.batch.SetDeferred(len(key), journalHeaderSize+len(e.Data))
	copy(put.Key, key)
	binary.BigEndian.PutUint64(put.Value, e.Term)
	put.Value[8] = e.Kind
	// A copy cannot be preempted, and one of a whole large entry could keep heartbeats from running.
	for at := 0; at < len(e.Data); at += copyStep {
		if at > 0 {
			runtime.Gosched()
		}
		copy(put.Value[journalHeaderSize+at:], e.Data[at:min(at+copyStep, len(e.Data))])
	}
	j.err = errors.Join(j.err, put.Finish())
}

// Drop removes the entries in [from, to).
func (j *Journal) Drop(from, to uint64) {
	j.err = errors.Join(j.err, j.batch.DeleteRange(idKey(journalEntry, from), idKey(journalEntry, to), nil))
}

// Forget frees the entries before an index, at once and apart from Commit. A range deletion
// would share a table with the newest entries, and have Pebble rewrite all that lies between.
func (j *Journal) Forget(before uint64) (err error) {
	defer catchFatal(&err)
	return j.db.Excise(context.Background(), pebble.KeyRange{Start: idKey(journalEntry, 0), End: idKey(journalEntry, before)})
}

// Commit writes the changes as one. Unless it syncs, a crash may undo them, and all that follow.
func (j *Journal) Commit(sync bool) (err error) {
	defer catchFatal(&err)
	if j.err != nil || j.batch.Empty() {
		return j.err
	}
	if j.err = j.batch.Commit(&pebble.WriteOptions{Sync: sync}); j.err == nil {
		j.batch.Reset()
	}
	return j.err
}

// Close closes the folder.
func (j *Journal) Close() error {
	if j.Err() == nil {
		j.flushToClose()
	}
	return j.close()
}
