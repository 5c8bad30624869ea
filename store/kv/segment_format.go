package kv

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
)

// A segment is a series of records, which are never changed. Each is, in little-endian,
//
//	salt (8)  checksum (4)  type (1)  kind (1)  size (4)  commit (8)  index (8)  term (8)  payload
//
// The salt is random, and is also in the file's name. So a reader can find the next record after
// a bad one, and no message's body can be made to look like a record. The checksum covers all that
// follows it. "commit" is the offset at which the record's commit begins. A commit is synced before
// the next is written, so a sound record proves that all before that offset had been synced.
const recordHeaderSize = 42

type recordType byte

const (
	// beginRecord is the first of a segment. Its index is the length of the segment before.
	beginRecord recordType = iota + 1
	// entryRecord replaces the entries from its index on.
	entryRecord
	// dropRecord removes the entries from its index on.
	dropRecord
	// noteRecord has a name and then a value. Its index is the length of the name.
	noteRecord

	// endsCommit is added to the type of a commit's last record.
	endsCommit = 0x80
)

// segmentRecord is a record without its place. Only an entryRecord uses all fields of the JournalEntry.
type segmentRecord struct {
	JournalEntry
	recordType
	last   bool
	commit int64
}

func newNoteRecord(name string, value []byte) segmentRecord {
	return segmentRecord{recordType: noteRecord, JournalEntry: JournalEntry{Index: uint64(len(name)), Data: append([]byte(name), value...)}}
}

func (r *segmentRecord) size() int64 { return recordHeaderSize + int64(len(r.Data)) }

// segmentID is what a segment's name says.
type segmentID struct{ number, salt uint64 }

var segmentName = regexp.MustCompile(`^(\d{6,18})-([0-9a-f]{16})\.segment$`)

func isSegment(name string) bool { return segmentName.MatchString(name) }

func (id segmentID) name() string { return fmt.Sprintf("%06d-%016x.segment", id.number, id.salt) }

func (id segmentID) next() segmentID { return segmentID{id.number + 1, rand.Uint64()} }

// segmentsAmong returns those of a folder's files that are segments, oldest first.
func segmentsAmong(names []string) (ids []segmentID) {
	for _, name := range names {
		if match := segmentName.FindStringSubmatch(name); match != nil {
			number, _ := strconv.ParseUint(match[1], 10, 64) // the pattern admits only what fits
			salt, _ := strconv.ParseUint(match[2], 16, 64)
			ids = append(ids, segmentID{number, salt})
		}
	}
	slices.SortFunc(ids, func(a, b segmentID) int { return cmp.Compare(a.number, b.number) })
	return ids
}

func (id segmentID) appendHeader(dst []byte, r *segmentRecord) []byte {
	kind := byte(r.recordType)
	if r.last {
		kind |= endsCommit
	}
	start := len(dst)
	dst = append(binary.LittleEndian.AppendUint64(dst, id.salt), 0, 0, 0, 0, kind, r.Kind)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(r.Data)))
	for _, number := range [...]uint64{uint64(r.commit), r.Index, r.Term} {
		dst = binary.LittleEndian.AppendUint64(dst, number)
	}
	binary.LittleEndian.PutUint32(dst[start+8:], crc32.Update(crc32.Checksum(dst[start+12:], castagnoli), castagnoli, r.Data))
	return dst
}

// decode returns the record that some bytes begin with, which points into them.
func (id segmentID) decode(content []byte) (r segmentRecord, sound bool) {
	if len(content) < recordHeaderSize || binary.LittleEndian.Uint64(content) != id.salt {
		return r, false
	}
	end := recordHeaderSize + int64(binary.LittleEndian.Uint32(content[14:]))
	if end > int64(len(content)) || crc32.Checksum(content[12:end], castagnoli) != binary.LittleEndian.Uint32(content[8:]) {
		return r, false
	}
	r.recordType, r.last, r.Kind = recordType(content[12]&^endsCommit), content[12]&endsCommit != 0, content[13]
	r.commit = int64(binary.LittleEndian.Uint64(content[18:]))
	r.Index, r.Term, r.Data = binary.LittleEndian.Uint64(content[26:]), binary.LittleEndian.Uint64(content[34:]), content[recordHeaderSize:end]
	return r, r.recordType != noteRecord || r.Index <= uint64(len(r.Data))
}

// records yields the sound records of a segment with their offsets, and passes over all else.
func (id segmentID) records(content []byte) func(yield func(int64, segmentRecord) bool) {
	salt := binary.LittleEndian.AppendUint64(nil, id.salt)
	return func(yield func(int64, segmentRecord) bool) {
		for at := 0; ; {
			skipped := bytes.Index(content[at:], salt)
			if skipped < 0 {
				return
			}
			at += skipped
			r, sound := id.decode(content[at:])
			if !sound {
				at++
				continue
			}
			if !yield(int64(at), r) {
				return
			}
			at += int(r.size())
		}
	}
}
