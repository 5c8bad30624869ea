package kv

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// segmentSurvey is what the segments of a journal say of themselves. As for Pebble's logs (survey.go),
// the question about a bad record is whether it had been synced. Three things can prove that: the
// sync marks, the first record of the next segment, and a record of a later commit.
type segmentSurvey struct {
	survey
	index *segmentIndex
	// salvaging is set for a repair, which also takes the sound records that follow damage.
	salvaging bool
}

// surveySegments changes nothing, and replays what it reads.
func surveySegments(fs vfs.FS, dir string, salvaging bool) (*segmentSurvey, error) {
	s := &segmentSurvey{survey{fs: fs, dir: dir, marks: readSyncMarks(fs, dir)}, &segmentIndex{fs: fs, dir: dir, notes: map[string][]byte{}}, salvaging}
	names, err := fs.List(dir)
	if err != nil {
		return nil, err
	}
	ids, last := segmentsAmong(names), uint64(0)
	for i, id := range ids {
		if i > 0 && id.number != last+1 {
			s.foundMissing(last + 1)
		}
		last = id.number
		if err := s.replay(id, ids[i+1:]); err != nil {
			return nil, err
		}
	}
	isLater := func(mark uint64) bool { return mark&segmentBit != 0 && mark&^segmentBit > last }
	if len(ids) == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(s.marks)), isLater) {
		s.foundMissing(last + 1)
	}
	return s, nil
}

func (s *segmentSurvey) foundMissing(number uint64) {
	s.found(s.fs.PathJoin(s.dir, fmt.Sprintf("%06d-*.segment", number)), "is missing")
}

// lengthBy returns what the first of the later segments says that the length of this one is, or 0 if it does not say.
func (s *segmentSurvey) lengthBy(id segmentID, later []segmentID) int64 {
	if len(later) == 0 || later[0].number != id.number+1 {
		return 0
	}
	file, err := s.fs.Open(s.index.pathOf(later[0]))
	if err != nil {
		return 0 // Its own replay reports that.
	}
	defer func() { _ = file.Close() }() // it was only read
	header, _ := io.ReadAll(io.LimitReader(file, recordHeaderSize))
	if r, sound := later[0].decode(header); sound && r.recordType == beginRecord {
		return int64(r.Index)
	}
	return 0
}

func (s *segmentSurvey) replay(id segmentID, later []segmentID) error {
	path := s.index.pathOf(id)
	content, whole, err := s.read(path)
	if err != nil {
		return err
	}
	synced := int64(s.marks[segmentBit|id.number])
	if length := s.lengthBy(id, later); length > 0 {
		// What lies beyond is a broken write, which an earlier start has dropped.
		content, synced = content[:min(length, int64(len(content)))], length
	}
	in := &segment{segmentID: id}
	synced = max(synced, s.applyCommits(in, content))
	// A segment is created only after the one before has a commit. So only the last may have none, and not the only one.
	mayBeEmpty := len(later) == 0 && len(s.index.segments) > 0
	known := len(s.damage)
	switch {
	case !whole:
	case in.length < synced || in.length == 0 && !mayBeEmpty:
		s.found(path, "is damaged at or after byte %d, which had been synced", in.length)
	case !allZero(content[in.length:]):
		s.doubt = &Damage{path, fmt.Sprintf("ends in a broken commit at byte %d", in.length)}
	}
	if s.salvaging && (!whole || len(s.damage) > known) {
		for offset, r := range id.records(content[in.length:]) {
			s.index.apply(&r, in, in.length+offset)
		}
	}
	s.index.segments = append(s.index.segments, in)
	return nil
}

// applyCommits applies the whole commits before a segment's first bad record, which gives its
// length. It returns how much of the segment the records prove to have been synced.
func (s *segmentSurvey) applyCommits(in *segment, content []byte) (synced int64) {
	var commit []segmentRecord
	var soundTo int64
	for offset, r := range in.records(content) {
		synced = max(synced, r.commit)
		if offset != soundTo {
			continue
		}
		soundTo, commit = offset+r.size(), append(commit, r)
		if !r.last {
			continue
		}
		for _, r := range commit {
			s.index.apply(&r, in, in.length)
			in.length += r.size()
		}
		commit = commit[:0]
	}
	return synced
}
