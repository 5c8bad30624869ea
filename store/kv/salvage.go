package kv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/sstable/block"
)

// Pebble gives up at the first bad byte of a folder, and changes the folder as it opens it. So a
// check or a repair reads the files itself. Every write has a sequence number, and the database is
// simply the newest version of each key that no range deletion hides. Salvage finds the sound blocks
// of each table and the sound commits of the logs, and merges them by key (salvage_merge.go).
//
// A bad block then costs only its own records. What it cannot know is what those were: an older
// version of such a key may show through, and a deleted record come back. Package store mends that.

// salvage is all that can be read of a database. Making one checks every checksum.
type salvage struct {
	*survey
	contents  []Content
	runs      []*run
	deletions []rangeDeletion
}

// run is a sorted series of versions: the sound blocks of a table, or all that the logs hold.
type run struct {
	path   string
	listed *listedTable // nil without a sound manifest
	blocks []block.Handle
	// first is at or before its first key.
	first []byte

	// These are for the merge, which has file open from the first block to the last.
	file     *tableFile
	versions []version
}

func newSalvage(ctx context.Context, found *survey, contents []Content) (*salvage, error) {
	s := &salvage{survey: found, contents: contents}
	runs, err := s.tableRuns()
	for _, r := range runs {
		err = cmp.Or(err, ctx.Err())
		if err == nil {
			err = s.examine(r)
		}
	}
	if err != nil {
		return nil, err
	}
	return s, errors.Join(s.readLogs(), s.checkOptions())
}

// tableRuns takes the manifest's word for which tables are in use. If that is damaged, it takes all
// in the folder: Pebble deletes a table as soon as it is spent, so few are likely to be.
func (s *salvage) tableRuns() (runs []*run, _ error) {
	if !s.manifestSound {
		for _, number := range slices.Sorted(maps.Keys(s.tables)) {
			runs = append(runs, &run{path: s.tables[number]})
		}
		return runs, nil
	}
	tables, err := s.listedTables()
	for _, table := range tables {
		runs = append(runs, &run{path: s.pathOf(table), listed: &table})
	}
	return runs, err
}

// examine finds a table's sound blocks, and takes in its range deletions.
func (s *salvage) examine(r *run) error {
	file, err := openTableFile(s.fs, r.path)
	if problem := unreadable(err); problem != "" {
		s.found(r.path, "%s%s", problem, s.describeContent(r))
		return nil
	} else if err != nil {
		return err
	}
	defer file.close()
	blocks, indexErr := file.dataBlocks()
	if indexErr != nil {
		blocks = file.findDataBlocks()
	}
	var bad []block.Handle
	for _, at := range blocks {
		versions, err := file.readBlock(at)
		if err != nil {
			bad = append(bad, at)
			continue
		}
		r.blocks = append(r.blocks, at)
		if r.first == nil && len(versions) > 0 {
			r.first = versions[0].key
		}
	}
	deletions, deletionsErr := file.rangeDeletions()
	for _, deletion := range deletions {
		s.deletions = append(s.deletions, r.listed.confine(deletion))
	}
	switch {
	case len(bad) > 0:
		s.found(r.path, "is damaged at byte %d, in %d of its %d blocks%s", bad[0].Offset, len(bad), len(blocks), s.describeContent(r))
	case cmp.Or(indexErr, deletionsErr, file.checkProperties(), file.checkFilters()) != nil:
		s.found(r.path, "is damaged in or before its index, and the first %d of its blocks are sound%s", len(blocks), s.describeContent(r))
	}
	if r.first != nil {
		s.runs = append(s.runs, r)
	}
	return nil
}

// describeContent returns the end of a sentence about a damaged table, which says what it held if that is known.
func (s *salvage) describeContent(r *run) string {
	if r.listed == nil {
		return ""
	}
	mayHold := func(kind byte) bool { return r.listed.first < string(kind+1) && string(kind) < r.listed.end }
	var words []string
	for _, c := range s.contents {
		if slices.ContainsFunc(c.Kinds, mayHold) {
			words = append(words, c.Words)
		}
	}
	if len(words) == 0 {
		return ""
	}
	return "; it is a table of " + strings.Join(words, " or ")
}

// readLogs makes one run of their sound commits, also those after a bad one.
func (s *salvage) readLogs() error {
	logged := &run{}
	for _, number := range s.liveLogs() {
		content, err := readFile(s.fs, s.logs[number])
		if err != nil && unreadable(err) == "" {
			return err
		}
		for commit := range (logContent{content, uint32(number)}).records {
			if err := s.readCommit(commit, logged); err != nil {
				return fmt.Errorf("%s: %w", s.logs[number], err)
			}
		}
	}
	slices.SortFunc(logged.versions, compareVersions)
	if len(logged.versions) > 0 {
		logged.first = logged.versions[0].key
		s.runs = append(s.runs, logged)
	}
	return nil
}

func (s *salvage) readCommit(commit []byte, into *run) error {
	header, _ := batchrepr.ReadHeader(commit)
	for reader, sequence := batchrepr.Read(commit), uint64(header.SeqNum); ; sequence++ {
		kind, key, value, more, err := reader.Next()
		switch {
		case !more:
			return err
		case kind == pebble.InternalKeyKindRangeDelete || kind == pebble.InternalKeyKindExcise:
			s.deletions = append(s.deletions, rangeDeletion{key, value, sequence})
		case kind != pebble.InternalKeyKindIngestSST:
			into.versions = append(into.versions, version{key, value, sequence, !isPut(kind)})
		}
	}
}

// checkOptions reads the file in which Pebble keeps its settings. It holds no data, but a start stops at it.
func (s *salvage) checkOptions() error {
	names, err := s.fs.List(s.dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !isOptions(name) })
	if len(names) == 0 {
		return err
	}
	path := s.fs.PathJoin(s.dir, slices.MaxFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }))
	content, whole, err := s.read(path)
	if whole && pebble.DefaultOptions().CheckCompatibility(s.dir, string(content)) != nil {
		s.found(path, "is damaged; it holds no data")
	}
	return err
}

// compareVersions orders by key, and puts the newest of a key first.
func compareVersions(a, b version) int {
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(b.sequence, a.sequence))
}
