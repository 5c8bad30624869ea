package kv

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"runtime"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// JournalFolder is where a node of a cluster has its Journal, within its data folder.
const JournalFolder = "raft"

const (
	journalNote  = 'd' // name
	journalEntry = 't' // index

	journalHeaderSize = 9
	copyStep          = 2 << 20

	// doubtName is an empty file that is there while the journal is in doubt.
	doubtName = "in-doubt"
)

// JournalEntry is an entry of a cluster's log.
type JournalEntry struct {
	Index, Term uint64
	// Kind is 0 if Data is for Replica.Apply.
	Kind byte
	Data []byte
}

// Journal keeps a cluster's log, and a few named notes, in a database of its own. Changes gather until Commit.
// One goroutine at a time may use it, and a second may call Forget meanwhile.
type Journal struct {
	*DB
	batch   *pebble.Batch
	err     error // of the changes so far
	inDoubt bool
}

// OpenJournal opens a folder, which it creates if need be.
func OpenJournal(options Options) (*Journal, error) {
	options.Layout = Layout{}
	j := &Journal{DB: newDB(options, nodeRemedy)}
	if err := j.open(options, j.recordDoubt); err != nil {
		return nil, j.abandon(err)
	}
	j.batch = j.newPebbleBatch()
	return j, nil
}

// recordDoubt runs before Pebble deletes the log that gave rise to a doubt, which must outlast another crash.
func (j *Journal) recordDoubt(found *survey) error {
	path := j.fs.PathJoin(j.dir, doubtName)
	if found.doubt == nil {
		_, err := j.fs.Stat(path)
		j.inDoubt = err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	j.inDoubt = true
	file, err := j.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), syncFolder(j.fs, j.dir))
}

// InDoubt reports whether a start has dropped an end of the journal that may have been synced.
func (j *Journal) InDoubt() bool { return j.inDoubt }

// EndDoubt is for when the journal is known to lack nothing. After a crash the doubt may be back, which is safe.
func (j *Journal) EndDoubt() error {
	j.inDoubt = false
	return j.fs.Remove(j.fs.PathJoin(j.dir, doubtName))
}

// Note returns a note as it was committed, which is empty if there is none.
func (j *Journal) Note(name string) ([]byte, error) {
	value, err := j.Get(append([]byte{journalNote}, name...))
	return []byte(value), err
}

// Scan lends the committed entries in [from, to), until visit reports false.
func (j *Journal) Scan(from, to uint64, visit func(JournalEntry) bool) error {
	return j.DB.Scan(entryKey(from), entryKey(to), func(key, value []byte) error {
		entry, err := decodeJournalEntry(key, value)
		if err == nil && !visit(entry) {
			return ErrStop
		}
		return err
	})
}

func entryKey(index uint64) []byte { return binary.BigEndian.AppendUint64([]byte{journalEntry}, index) }

func decodeJournalEntry(key, value []byte) (JournalEntry, error) {
	if len(value) < journalHeaderSize {
		return JournalEntry{}, ErrMalformed
	}
	return JournalEntry{binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(value), value[8], value[journalHeaderSize:]}, nil
}

// SetNote replaces a note.
func (j *Journal) SetNote(name string, value []byte) {
	j.err = errors.Join(j.err, j.batch.Set(append([]byte{journalNote}, name...), value, nil))
}

// Add stores an entry, in place of any with its index.
func (j *Journal) Add(e JournalEntry) {
	value := reserve(j.batch, entryKey(e.Index), journalHeaderSize+len(e.Data))
	binary.BigEndian.PutUint64(value, e.Term)
	value[8] = e.Kind
	// A copy cannot be preempted, and one of a whole large entry could keep heartbeats from running.
	for at := 0; at < len(e.Data); at += copyStep {
		if at > 0 {
			runtime.Gosched()
		}
		copy(value[journalHeaderSize+at:], e.Data[at:min(at+copyStep, len(e.Data))])
	}
}

// Drop removes the entries in [from, to).
func (j *Journal) Drop(from, to uint64) {
	j.err = errors.Join(j.err, j.batch.DeleteRange(entryKey(from), entryKey(to), nil))
}

// Forget frees the entries before an index, at once and apart from Commit. A range deletion
// would share a table with the newest entries, and have Pebble rewrite all that lies between.
func (j *Journal) Forget(before uint64) (err error) {
	defer catchFatal(&err)
	return j.pebble.Excise(context.Background(), pebble.KeyRange{Start: entryKey(0), End: entryKey(before)})
}

// Commit writes the changes as one. Unless it syncs, a crash may undo them, and all that follow.
func (j *Journal) Commit(sync bool) (err error) {
	defer catchFatal(&err)
	if j.err != nil || j.batch.Empty() {
		return j.err
	}
	j.err = j.batch.Commit(&pebble.WriteOptions{Sync: sync})
	if j.err == nil {
		j.batch.Reset()
	}
	return j.err
}
