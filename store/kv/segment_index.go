package kv

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// segmentIndex is what replaying a journal's segments comes to: its notes, and where each entry is.
type segmentIndex struct {
	fs    vfs.FS
	dir   string
	notes map[string][]byte

	// mu guards these two, which Forget shortens from another goroutine.
	mu       sync.Mutex
	segments []*segment
	places   []entryPlace // in order of index
}

type segment struct {
	segmentID
	// length is the end of its last whole commit.
	length int64
	// highest is the highest index that was ever added to it.
	highest uint64
}

type entryPlace struct {
	index        uint64
	segment      *segment
	offset, size int64
}

func (x *segmentIndex) pathOf(id segmentID) string { return x.fs.PathJoin(x.dir, id.name()) }

// before returns how many entries have a lower index. It needs the lock.
func (x *segmentIndex) before(index uint64) int {
	n, _ := slices.BinarySearchFunc(x.places, index, func(p entryPlace, index uint64) int { return cmp.Compare(p.index, index) })
	return n
}

// apply takes in a record that is at an offset of a segment.
func (x *segmentIndex) apply(r *segmentRecord, in *segment, offset int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch r.recordType {
	case entryRecord:
		x.places = append(x.places[:x.before(r.Index)], entryPlace{r.Index, in, offset, r.size()})
		in.highest = max(in.highest, r.Index)
	case dropRecord:
		x.places = x.places[:x.before(r.Index)]
	case noteRecord:
		x.notes[string(r.Data[:r.Index])] = slices.Clone(r.Data[r.Index:])
	}
}

// placeFrom returns the place of the first entry at or after an index.
func (x *segmentIndex) placeFrom(index uint64) (_ entryPlace, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if n := x.before(index); n < len(x.places) {
		return x.places[n], true
	}
	return entryPlace{}, false
}

// scan lends the entries in [from, to). To end early without an error, visit returns ErrStop.
func (x *segmentIndex) scan(from, to uint64, visit func(JournalEntry) error) (err error) {
	reader := entryReader{index: x}
	defer reader.close()
	for place, found := x.placeFrom(from); found && place.index < to && err == nil; place, found = x.placeFrom(place.index + 1) {
		var entry JournalEntry
		entry, err = reader.read(place)
		if err == nil {
			err = visit(entry)
		}
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// entryReader keeps one segment open.
type entryReader struct {
	index   *segmentIndex
	segment *segment
	file    vfs.File
	buffer  []byte
}

// read returns an entry that is valid until the next call.
func (r *entryReader) read(place entryPlace) (_ JournalEntry, err error) {
	path := r.index.pathOf(place.segment.segmentID)
	if r.segment != place.segment {
		r.close()
		r.file, err = r.index.fs.Open(path)
	}
	if err == nil {
		r.segment, r.buffer = place.segment, slices.Grow(r.buffer[:0], int(place.size))[:place.size]
		_, err = io.ReadFull(io.NewSectionReader(r.file, place.offset, place.size), r.buffer)
	}
	if problem := unreadable(err); problem != "" {
		return JournalEntry{}, Damage{path, problem}
	} else if err != nil {
		return JournalEntry{}, fmt.Errorf("%s: %w", path, err)
	}
	record, sound := place.segment.decode(r.buffer)
	if !sound || record.Index != place.index {
		return JournalEntry{}, Damage{path, fmt.Sprintf("is damaged at byte %d", place.offset)}
	}
	return record.JournalEntry, nil
}

func (r *entryReader) close() {
	if r.segment != nil {
		_ = r.file.Close() // it was only read
		r.segment = nil
	}
}
