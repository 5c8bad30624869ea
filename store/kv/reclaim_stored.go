package kv

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// noteStoredDeletions tells the reclaimer what earlier runs deleted and did not get to compact.
// Nothing has to be kept for that, through a crash either: a deletion stays in a table until a
// compaction has freed its space, and each table's properties say how many it has.
func (d *DB) noteStoredDeletions(ctx context.Context) (err error) {
	defer catchFatal(&err)
	levels, err := d.pebble.SSTables(pebble.WithProperties())
	for _, table := range slices.Concat(levels...) {
		if err != nil || ctx.Err() != nil {
			break
		}
		if table.Properties.NumPointDeletions() > 0 {
			err = d.notePointDeletions(table)
		}
		if err == nil && table.Properties.NumRangeDeletions > 0 {
			err = d.noteRangeDeletions(table)
		}
	}
	return err
}

// notePointDeletions has to estimate the small records, since Pebble is told only the size of a large one.
func (d *DB) notePointDeletions(table pebble.SSTableInfo) error {
	from, to, has := table.Smallest.UserKey, table.Largest.UserKey, table.Properties
	average, err := d.averageRecordSize(from, append(slices.Clone(to), 0))
	size := int64(has.RawPointTombstoneValueSize) + int64(has.NumPointDeletions()-has.NumSizedDeletions)*min(average, minSizedDelete)
	d.reclaimer.mu.Lock()
	defer d.reclaimer.mu.Unlock()
	d.reclaimer.addLocked(&freed{prefix: string(d.reclaimer.prefixOf(from, to)), from: from, to: to, bytes: size})
	return err
}

// noteRangeDeletions reads their own bounds, since the table's may also take in a backlog that is still wanted.
func (d *DB) noteRangeDeletions(table pebble.SSTableInfo) error {
	file, err := openTableFile(d.fs, d.fs.PathJoin(d.dir, table.BackingSSTNum.String()+".sst"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // a compaction has just taken it
	} else if err != nil {
		return err
	}
	defer file.close()
	deletions, err := file.rangeDeletions()
	d.reclaimer.note(func(yield func(change) bool) {
		for _, r := range deletions {
			if !yield(change{kind: changeDeleteRange, key: r.from, value: r.to}) {
				return
			}
		}
	})
	return err
}

// averageRecordSize is over the tables that reach into a range, and leaves out their deletions.
func (d *DB) averageRecordSize(from, end []byte) (int64, error) {
	levels, err := d.pebble.SSTables(pebble.WithKeyRangeFilter(from, end), pebble.WithProperties())
	var size, records uint64
	for _, table := range slices.Concat(levels...) {
		has := table.Properties
		size, records = size+has.RawKeySize+has.RawValueSize, records+has.NumEntries-has.NumDeletions
	}
	return int64(size / max(records, 1)), err
}
