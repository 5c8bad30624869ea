package kv

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"math"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
)

// A journal has one of two forms. The first release keeps it in a Pebble database, which writes each
// entry to its own log and then again to a table. Later ones keep it in segments, which are written
// once. A node must be able to go back to the first release until its cluster has left format 1,
// so every journal begins in Pebble, and is converted when Follow is told of a later format.

const (
	// JournalFolder is where a node of a cluster has its Journal, within its data folder.
	JournalFolder = "raft"

	// segmentFormat is in the marker of a journal that is in segments.
	segmentFormat Format = 2
	// doubtName is an empty file that is there while the journal is in doubt.
	doubtName = "in-doubt"
	// conversionStep is how much of a journal is in memory while it is converted.
	conversionStep = 4 << 20
)

// JournalEntry is an entry of a cluster's log.
type JournalEntry struct {
	Index, Term uint64
	// Kind is 0 if Data is for Replica.Apply.
	Kind byte
	Data []byte
}

// journalForm is what a Journal does in either form.
type journalForm interface {
	// Note returns a note, which is empty if there is none. It need not know of a change that is not synced.
	Note(name string) ([]byte, error)
	// Scan lends the committed entries in [from, to), until visit reports false.
	Scan(from, to uint64, visit func(JournalEntry) bool) error
	// SetNote replaces a note.
	SetNote(name string, value []byte)
	// Add stores an entry after the last one. Its data must not change before Commit.
	Add(JournalEntry)
	// Drop removes the entries in [from, to). None may lie beyond that range.
	Drop(from, to uint64)
	// Commit writes the changes as one. Unless it syncs, a crash may undo them, and all that follow.
	Commit(sync bool) error
	// Forget frees the entries before an index, and needs no Commit. Scan may still find some of them.
	Forget(before uint64) error
	// Close needs all other calls to have returned.
	Close() error
}

// Journal keeps a cluster's log, and a few named notes. Changes gather until Commit.
// One goroutine at a time may use it, and a second may call Forget meanwhile, except during Follow.
type Journal struct {
	*Halter
	journalForm
	options Options
	inDoubt bool
}

// OpenJournal opens a folder, which it creates if need be.
func OpenJournal(options Options) (_ *Journal, err error) {
	options.Layout, options.FS = Layout{}, cmp.Or(options.FS, vfs.Default)
	j := &Journal{Halter: NewHalter(options.Dir), options: options}
	segmented, err := hasSegments(options.FS, options.Dir)
	switch {
	case err != nil:
		return nil, err
	case segmented:
		j.journalForm, err = openSegments(options, j.Halter, j.recordDoubt)
	default:
		j.journalForm, err = openPebbleJournal(options, j.Halter, j.recordDoubt)
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

// hasSegments goes by the marker, since a conversion that was cut off leaves files of both forms.
// A copy of the folder may have left out the marker, which is an empty file.
func hasSegments(fs vfs.FS, dir string) (bool, error) {
	names, err := fs.List(dir)
	if err != nil {
		return false, nil // The folder is new, or opening it will fail in the same way.
	}
	marker, err := atomicfs.ReadMarker(fs, dir, formatMarker)
	return marker == segmentFormat.String() || marker == "" && len(segmentsAmong(names)) > 0, err
}

// recordDoubt runs before the broken write that gave rise to a doubt is dropped. The doubt must outlast another crash.
func (j *Journal) recordDoubt(doubt *Damage) error {
	if doubt == nil {
		_, err := j.options.FS.Stat(j.doubtPath())
		j.inDoubt = err == nil
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	j.inDoubt = true
	file, err := j.options.FS.Create(j.doubtPath(), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close(), syncFolder(j.options.FS, j.options.Dir))
}

func (j *Journal) doubtPath() string { return j.options.FS.PathJoin(j.options.Dir, doubtName) }

// InDoubt reports whether a start has dropped an end of the journal that may have been synced.
func (j *Journal) InDoubt() bool { return j.inDoubt }

// EndDoubt is for when the journal is known to lack nothing. After a crash the doubt may be back, which is safe.
func (j *Journal) EndDoubt() error {
	j.inDoubt = false
	return j.options.FS.Remove(j.doubtPath())
}

// Lags reports whether Follow has anything to do for a cluster of that format.
func (j *Journal) Lags(format Format) bool {
	_, inPebble := j.journalForm.(*pebbleJournal)
	return inPebble && format >= segmentFormat
}

// Follow converts a journal that lags, leaving out the entries before an index. All changes must be committed.
// After a crash the journal is whole, in one form or the other. After an error it can only be closed.
func (j *Journal) Follow(first uint64) error {
	old := j.journalForm.(*pebbleJournal)
	segments := newSegments(j.options, j.Halter)
	err := removeFiles(j.options, isSegment)
	if err == nil {
		err = old.copyTo(segments, first)
	}
	if err == nil {
		err = moveMarker(j.options.FS, j.options.Dir, segmentFormat.String())
	}
	if err != nil {
		return errors.Join(err, segments.closeFiles())
	}
	j.journalForm = segments
	if err := old.closeFiles(); err != nil {
		return err
	}
	return segments.takeOverFolder()
}

func (p *pebbleJournal) copyTo(s *segmentJournal, first uint64) error {
	var gathered int
	var commitErr error
	err := p.Scan(first, math.MaxUint64, func(e JournalEntry) bool {
		e.Data = bytes.Clone(e.Data)
		s.Add(e)
		gathered += len(e.Data)
		if gathered > conversionStep {
			gathered, commitErr = 0, s.Commit(true)
		}
		return commitErr == nil
	})
	notesErr := p.DB.Scan([]byte{journalNote}, []byte{journalNote + 1}, func(key, value []byte) error {
		s.SetNote(string(key[1:]), value)
		return nil
	})
	if err := errors.Join(err, commitErr, notesErr, s.Commit(true)); err != nil {
		return err
	}
	// One more segment proves that the copy was synced. Damage to its end could otherwise pass for a broken write.
	return s.write(true)
}

// isPebbles reports whether a file of a journal's folder is one of Pebble's own.
func isPebbles(name string) bool {
	return isLog(name) || isTable(name) || isManifest(name) || isOptions(name) || name == "LOCK" ||
		strings.HasPrefix(name, "marker.") && !strings.Contains(name, formatMarker)
}

// removeFiles returns once a crash would not bring them back.
func removeFiles(options Options, matches func(name string) bool) error {
	names, err := options.FS.List(options.Dir)
	for _, name := range names {
		if err == nil && matches(name) {
			err = options.FS.Remove(options.FS.PathJoin(options.Dir, name))
		}
	}
	return cmp.Or(err, syncFolder(options.FS, options.Dir))
}
