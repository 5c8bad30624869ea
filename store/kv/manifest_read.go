package kv

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const sectorSize = 512

func isManifest(name string) bool { return strings.HasPrefix(name, "MANIFEST-") }

// checkManifest is given the name that the folder's marker has, which is empty if there is no marker.
func (s *survey) checkManifest(name string) error {
	if name == "" {
		// Pebble would start a new database here, and delete the tables.
		s.manifestSound = len(s.tables)+len(s.logs) == 0
		if !s.manifestSound {
			s.foundNoMarker("manifest")
		}
		return nil
	}
	path := s.fs.PathJoin(s.dir, name)
	content, whole, err := s.read(path)
	s.manifest, s.manifestPath = logContent{bytes: content}, path
	for record := range s.manifest.records {
		s.firstLog = max(s.firstLog, (&editDecoder{decoder{rest: record}}).firstLog())
	}
	if !whole {
		return err
	}
	end := s.manifest.soundTo()
	// A manifest's first record is synced before the marker names it.
	s.manifestSound = end > 0 && end >= s.marks[fileNumber(name)|manifestBit] && (end == len(content) || s.manifest.wasCutOff(end))
	if !s.manifestSound {
		s.found(path, "is damaged at byte %d", end)
	}
	return nil
}

// wasCutOff reports whether a crash can explain a manifest's bad fragment: it is short or has a
// sector that was never written, and no record follows, since each is synced before the next.
func (l logContent) wasCutOff(at int) bool {
	for later := at + 1; later < min(len(l.bytes), at+2*logBlockSize); later++ {
		if f := l.fragmentAt(later); f.sound && f.part <= firstFragment {
			return false
		}
	}
	end := at + plainHeader + l.lengthAt(at)
	for from := at; end <= len(l.bytes) && from < end; from += sectorSize - from%sectorSize {
		if allZero(l.bytes[from:min(from+sectorSize-from%sectorSize, len(l.bytes))]) {
			return true
		}
	}
	return end > len(l.bytes)
}

// A manifest's record is an edit to the list of tables: a series of tags, each followed by its
// fields. These are the tags that Pebble writes with the store's options. It exports no reader for them.
const (
	tagComparator, tagFirstLog, tagNextFile, tagLastSequence = 1, 2, 3, 4
	tagDeletedTable, tagNewTable, tagNewTableWithExtras      = 6, 100, 103
	tagNewBacking, tagDeletedBacking                         = 105, 106

	extrasEnd, extraBacking = 1, 66
)

// listedTable is a table as the manifest has it. It may be only part of a file.
type listedTable struct {
	file uint64
	// Its keys are in [first, end).
	first, end string
	// sequence, unless 0, stands for that of each of its records.
	sequence uint64
}

// listedTables returns those that the manifest has in use, in order of number.
func (s *survey) listedTables() (tables []listedTable, _ error) {
	listed := map[uint64]listedTable{}
	for record := range s.manifest.records {
		if err := (&editDecoder{decoder{rest: record}}).applyTo(listed); err != nil {
			return nil, fmt.Errorf("%s: %w", s.manifestPath, err)
		}
	}
	for _, number := range slices.Sorted(maps.Keys(listed)) {
		tables = append(tables, listed[number])
	}
	return tables, nil
}

func (s *survey) pathOf(t listedTable) string {
	return s.fs.PathJoin(s.dir, fmt.Sprintf("%06d.sst", t.file))
}

type editDecoder struct{ decoder }

// firstLog returns the oldest log that is in use after the edit, or 0 if it does not say.
func (d *editDecoder) firstLog() uint64 {
	tag := d.number()
	if tag == tagComparator {
		d.field()
		tag = d.number()
	}
	if tag != tagFirstLog {
		return 0
	}
	return d.number()
}

// applyTo changes tables, which are by their numbers. The deletions of an edit come first, so a table that moves stays.
func (d *editDecoder) applyTo(tables map[uint64]listedTable) error {
	for d.more() {
		switch tag := d.number(); tag {
		case tagComparator:
			d.field()
		case tagFirstLog, tagNextFile, tagLastSequence, tagDeletedBacking:
			d.number()
		case tagNewBacking:
			_, _ = d.number(), d.number()
		case tagDeletedTable:
			d.number() // its level
			delete(tables, d.number())
		case tagNewTable, tagNewTableWithExtras:
			d.number() // its level
			number := d.number()
			d.number() // its size
			tables[number] = d.table(number, tag == tagNewTableWithExtras)
		default:
			return fmt.Errorf("it has the unknown tag %d", tag)
		}
	}
	return d.err
}

func (d *editDecoder) table(number uint64, hasExtras bool) listedTable {
	t := listedTable{file: number}
	t.first, _ = d.bound()
	last, exclusive := d.bound()
	t.end = last
	if !exclusive {
		t.end += "\x00"
	}
	if lowest, highest := d.number(), d.number(); lowest == highest {
		t.sequence = highest
	}
	for hasExtras && d.more() {
		switch d.number() {
		case extrasEnd:
			return t
		case extraBacking:
			t.file = d.number()
		default:
			d.field()
		}
	}
	return t
}

// bound reads a key, which is followed by its kind and its sequence. The highest sequence marks the end of a range.
func (d *editDecoder) bound() (key string, exclusive bool) {
	const trailerSize, highestSequence = 8, 1<<56 - 1
	key = string(d.field())
	if len(key) < trailerSize {
		d.err = ErrMalformed
		return "", false
	}
	key, trailer := key[:len(key)-trailerSize], key[len(key)-trailerSize:]
	return key, binary.LittleEndian.Uint64([]byte(trailer))>>8 == highestSequence
}
