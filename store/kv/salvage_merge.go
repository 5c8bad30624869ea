package kv

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

// each visits, in order of key, the newest version that could be read of every key that is not deleted.
// To end early without an error, visit returns ErrStop.
func (s *salvage) each(visit func(key, value []byte) error) error {
	slices.SortFunc(s.runs, func(a, b *run) int { return bytes.Compare(a.first, b.first) })
	slices.SortFunc(s.deletions, func(a, b rangeDeletion) int { return bytes.Compare(a.from, b.from) })
	// A run is opened when the merge reaches its first key. Those that overlap are few: one for each of Pebble's levels.
	var open []*run
	defer func() {
		for _, r := range open {
			r.close()
		}
	}()
	var last []byte
	deletions := coverage{waiting: s.deletions}
	for waiting := s.runs; len(waiting)+len(open) > 0; {
		var next *run
		if len(open) > 0 {
			next = slices.MinFunc(open, func(a, b *run) int { return compareVersions(a.versions[0], b.versions[0]) })
		}
		if len(waiting) > 0 && (next == nil || bytes.Compare(waiting[0].first, next.versions[0].key) <= 0) {
			next, waiting = new(*waiting[0]), waiting[1:] // a copy, which the merge uses up
			open = append(open, next)
		} else {
			newest := next.versions[0]
			next.versions = next.versions[1:]
			hidden := bytes.Equal(newest.key, last) || deletions.hides(newest)
			last = newest.key
			if !hidden && !newest.deleted {
				if err := visit(newest.key, newest.value); errors.Is(err, ErrStop) {
					return nil
				} else if err != nil {
					return err
				}
			}
		}
		if err := s.refill(next); err != nil {
			return err
		} else if len(next.versions) == 0 {
			next.close()
			open = slices.DeleteFunc(open, func(r *run) bool { return r == next })
		}
	}
	return nil
}

// coverage follows the range deletions along rising keys. Those that wait are in order of their starts.
type coverage struct{ waiting, covering []rangeDeletion }

func (c *coverage) hides(v version) bool {
	for len(c.waiting) > 0 && bytes.Compare(c.waiting[0].from, v.key) <= 0 {
		c.covering, c.waiting = append(c.covering, c.waiting[0]), c.waiting[1:]
	}
	c.covering = slices.DeleteFunc(c.covering, func(d rangeDeletion) bool { return bytes.Compare(d.to, v.key) <= 0 })
	return slices.ContainsFunc(c.covering, func(d rangeDeletion) bool { return d.sequence > v.sequence })
}

// refill leaves a run without versions only at its end.
func (s *salvage) refill(r *run) (err error) {
	for ; len(r.versions) == 0 && len(r.blocks) > 0; r.blocks = r.blocks[1:] {
		if r.file == nil {
			r.file, err = openTableFile(s.fs, r.path)
			if err != nil {
				return err
			}
		}
		versions, err := r.file.readBlock(r.blocks[0])
		if err != nil { // a failing disk need not give a block twice
			s.found(r.path, "is damaged at byte %d%s", r.blocks[0].Offset, s.describeContent(r))
		}
		r.versions = r.listed.keep(versions)
	}
	return nil
}

func (r *run) close() {
	if r.file != nil {
		r.file.close()
		r.file = nil
	}
}

// keep returns the versions of a file that are the table's. A nil table has them all.
func (t *listedTable) keep(versions []version) []version {
	if t == nil {
		return versions
	}
	for i := range versions {
		versions[i].sequence = cmp.Or(t.sequence, versions[i].sequence)
	}
	return slices.DeleteFunc(versions, func(v version) bool { return string(v.key) < t.first || string(v.key) >= t.end })
}

// confine returns the part of a file's range deletion that is the table's. A nil table has it all.
func (t *listedTable) confine(d rangeDeletion) rangeDeletion {
	if t == nil {
		return d
	}
	return rangeDeletion{[]byte(max(string(d.from), t.first)), []byte(min(string(d.to), t.end)), cmp.Or(t.sequence, d.sequence)}
}
