package kv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"
)

// A cluster's log is written at its end, dropped from its front, and hardly ever read. So it needs
// no sorting and no compaction: it is a row of files, of which only the last is written.
//
//	000007-*.segment     000008-*.segment     000009-*.segment
//	[notes, entries ...] [notes, entries ...] [notes, entries ... ] zeros
//	 ^ Forget deletes whole segments                              ^ Commit writes here, and syncs
//
// Each segment begins with all the notes, so the older ones can be deleted. A commit is synced by
// the goroutine that makes it, before any other is written. A start never appends to a file of an
// earlier run, whose end may be a broken write: it begins a new one, which says where the last ended.

// gatheredBytes is the most that is copied in order to write several records with one call.
const gatheredBytes = 32 << 10

// segmentJournal is the journalForm of format 2.
type segmentJournal struct {
	*segmentIndex
	halter      *Halter
	log         zerolog.Logger
	marks       syncMarks
	segmentSize int64

	// active is the last segment, and file is nil until this run has begun one.
	active *segment
	file   *logFile

	changes      []segmentRecord
	changedNotes map[string][]byte
	gathered     []byte
}

func newSegments(options Options, halter *Halter) *segmentJournal {
	return &segmentJournal{
		segmentIndex: &segmentIndex{fs: options.FS, dir: options.Dir, notes: map[string][]byte{}},
		halter:       halter, log: options.Log, segmentSize: options.MemTableSize, active: &segment{}, changedNotes: map[string][]byte{},
	}
}

func openSegments(options Options, halter *Halter, recordDoubt func(*Damage) error) (*segmentJournal, error) {
	s := newSegments(options, halter)
	if err := s.open(recordDoubt); err != nil {
		return nil, fmt.Errorf("data folder %s: %w", options.Dir, errors.Join(err, s.closeFiles()))
	}
	return s, nil
}

func (s *segmentJournal) open(recordDoubt func(*Damage) error) error {
	if err := s.syncLastSegment(); err != nil {
		return err
	}
	found, err := surveySegments(s.fs, s.dir, false)
	if err != nil {
		return err
	} else if len(found.damage) > 0 {
		return fmt.Errorf("%w: %s", found.damage[0], nodeRemedy)
	} else if found.doubt != nil {
		warnOfDoubt(s.log, found.doubt)
	}
	if err := recordDoubt(found.doubt); err != nil {
		return err
	}
	s.segmentIndex = found.index
	if last := s.segments[len(s.segments)-1]; last.length == 0 {
		s.segments = s.segments[:len(s.segments)-1]
		if err := s.fs.Remove(s.pathOf(last.segmentID)); err != nil {
			return err
		}
	}
	s.active = s.segments[len(s.segments)-1]
	return s.takeOverFolder()
}

// syncLastSegment makes sure that what a start reads is on the disk. A process that was killed may have left a
// commit whole, but not synced. And after a sync has failed, Linux keeps what it could not write, as if it had.
func (s *segmentJournal) syncLastSegment() error {
	names, err := s.fs.List(s.dir)
	ids := segmentsAmong(names)
	if len(ids) == 0 {
		return err
	}
	file, err := s.fs.OpenReadWrite(s.pathOf(ids[len(ids)-1]), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	err = file.Sync()
	uncache(file)
	return errors.Join(err, file.Close())
}

// takeOverFolder removes what is left of the journal's first form, and begins to keep the sync marks.
func (s *segmentJournal) takeOverFolder() error {
	if err := removeFiles(Options{FS: s.fs, Dir: s.dir}, isPebbles); err != nil {
		return err
	}
	return s.marks.open(s.fs, s.dir)
}

func (s *segmentJournal) Note(name string) ([]byte, error) { return s.notes[name], nil }

func (s *segmentJournal) Scan(from, to uint64, visit func(JournalEntry) bool) error {
	err := s.scan(from, to, func(e JournalEntry) error {
		if !visit(e) {
			return ErrStop
		}
		return nil
	})
	if _, damaged := errors.AsType[Damage](err); damaged {
		s.halter.Fail(fmt.Errorf("%w: %s", err, nodeRemedy))
		return s.halter.Err()
	}
	return err
}

// SetNote ignores a note that is as it was. A node that fails at every start then leaves no segment each time.
func (s *segmentJournal) SetNote(name string, value []byte) {
	if stored, found := s.notes[name]; found && slices.Equal(stored, value) {
		delete(s.changedNotes, name)
		return
	}
	s.changedNotes[name] = slices.Clone(value)
}

func (s *segmentJournal) Add(e JournalEntry) {
	s.changes = append(s.changes, segmentRecord{recordType: entryRecord, JournalEntry: e})
}

func (s *segmentJournal) Drop(from, _ uint64) {
	s.changes = append(s.changes, segmentRecord{recordType: dropRecord, JournalEntry: JournalEntry{Index: from}})
}

// Commit writes nothing that it does not sync. Notes that need no sync wait in memory for the next commit that does.
func (s *segmentJournal) Commit(sync bool) error {
	if err := s.halter.Err(); err != nil || len(s.changes) == 0 && (!sync || len(s.changedNotes) == 0) {
		return err
	}
	if err := s.write(s.file == nil || s.active.length >= s.segmentSize); err != nil {
		s.halter.Fail(err)
	}
	return s.halter.Err()
}

func (s *segmentJournal) write(inNewSegment bool) error {
	if inNewSegment {
		if err := s.beginSegment(); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.changedNotes)) {
		s.changes = append(s.changes, newNoteRecord(name, s.changedNotes[name]))
	}
	if err := s.writeChanges(); err != nil {
		return err
	}
	if err := s.file.SyncData(); err != nil {
		return err
	}
	for i := range s.changes {
		s.apply(&s.changes[i], s.active, s.active.length)
		s.active.length += s.changes[i].size()
	}
	if inNewSegment { // Only now that it has the notes may Forget delete the one before.
		s.mu.Lock()
		s.segments = append(s.segments, s.active)
		s.mu.Unlock()
	}
	s.changes = emptied(s.changes)
	clear(s.changedNotes)
	return nil
}

func (s *segmentJournal) beginSegment() error {
	if err := s.closeSegment(); err != nil {
		return err
	}
	id := s.active.next()
	file, err := s.fs.Create(s.pathOf(id), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	s.file = &logFile{File: file, fs: zeroingFS{s.fs, s.log, &s.marks}, number: segmentBit | id.number}
	s.changes = slices.Insert(s.changes, 0, segmentRecord{recordType: beginRecord, JournalEntry: JournalEntry{Index: uint64(s.active.length)}})
	s.active = &segment{segmentID: id}
	for name, value := range s.notes {
		if _, changed := s.changedNotes[name]; !changed {
			s.changedNotes[name] = value
		}
	}
	// The file must outlast a crash before any sync mark names it.
	return syncFolder(s.fs, s.dir)
}

// writeChanges gathers the headers and the small payloads. A large one is written from where it is.
func (s *segmentJournal) writeChanges() error {
	s.gathered = s.gathered[:0]
	for i := range s.changes {
		r := &s.changes[i]
		if len(r.Data) > math.MaxInt32 {
			return fmt.Errorf("an entry of %d bytes is too large for the cluster's log", len(r.Data))
		}
		r.commit, r.last = s.active.length, i == len(s.changes)-1
		s.gathered = s.active.appendHeader(s.gathered, r)
		if len(s.gathered)+len(r.Data) <= gatheredBytes {
			s.gathered = append(s.gathered, r.Data...)
			continue
		}
		if err := errors.Join(s.file.writeUnchanged(s.gathered), s.file.writeUnchanged(r.Data)); err != nil {
			return err
		}
		s.gathered = s.gathered[:0]
	}
	return s.file.writeUnchanged(s.gathered)
}

// Forget deletes from the front, and one at a time. A segment that outlasted a later one could bring back what that had dropped.
func (s *segmentJournal) Forget(before uint64) error {
	for spent := s.takeSpent(before); spent != nil; spent = s.takeSpent(before) {
		if err := cmp.Or(s.fs.Remove(s.pathOf(spent.segmentID)), syncFolder(s.fs, s.dir)); err != nil {
			return err
		}
	}
	return nil
}

// takeSpent returns the first segment if it is not the last, and has only entries before an index.
func (s *segmentJournal) takeSpent(before uint64) (spent *segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.places = s.places[s.before(before):]
	if len(s.segments) > 1 && s.segments[0].highest < before {
		spent, s.segments = s.segments[0], s.segments[1:]
	}
	return spent
}

func (s *segmentJournal) closeSegment() error {
	file := s.file
	if file == nil {
		return nil
	}
	s.file = nil
	// Only a node that has been away reads it. Until then it would take the place of queued messages in the system's cache.
	uncache(file)
	return file.Close()
}

func (s *segmentJournal) closeFiles() error { return errors.Join(s.closeSegment(), s.marks.close()) }

func (s *segmentJournal) Close() error {
	_ = s.Commit(true) // a failure is the halter's
	s.halter.MarkClosed()
	return errors.Join(s.halter.Failure(), s.closeFiles())
}
