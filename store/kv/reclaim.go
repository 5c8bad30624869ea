package kv

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// A deletion in Pebble is one more record, and the space comes back only when a compaction brings the
// two together. Pebble compacts as more is written, so a broker that has drained a backlog and then
// goes quiet would keep the backlog's disk space for good. Yet to compact after every deletion would
// rewrite the messages that still wait, over and over.
//
// So the reclaimer sums what each commit deletes, by ranges of keys: one for each owner that may have
// much. Every few seconds it takes the ranges in which the deleting has stopped, or has gone on for
// long, and compacts those of which enough is dead. A range that is not worth it is merged with the
// others of its kind, so that many small queues together are reclaimed like one large one.

const (
	// reclaimPause is the time between two rounds of compaction, each of which may flush a memtable early.
	reclaimPause = 5 * time.Second
	// A range that is still being deleted from is left for so many rounds.
	reclaimPatience = 6
	// A range is compacted once reclaimBytes of it, and a reclaimShare, are deleted.
	reclaimBytes, reclaimShare = 1 << 20, 4
	// Measuring one range lists every table. A round takes only so many ranges that it lists this many tables in all.
	reclaimListings = 1 << 20
	// Owners may come and go faster than rounds take their ranges. Beyond maxRanges they are summed by kind.
	maxRanges = 1 << 15

	// ownerKeySize is that of a kind and an owner.
	ownerKeySize = 9
	// whole stands for the deleted bytes of a range that has nothing left.
	whole = math.MaxInt64 >> 20
)

// freed is a range of keys in which so many bytes were deleted.
type freed struct {
	prefix   string
	from, to []byte
	bytes    int64
	// busy is set if single keys were deleted since the last round.
	busy   bool
	rounds int
}

func (f *freed) include(from, to []byte, size int64) {
	if f.from == nil || bytes.Compare(from, f.from) < 0 {
		f.from = append(f.from[:0], from...)
	}
	if bytes.Compare(to, f.to) > 0 {
		f.to = append(f.to[:0], to...)
	}
	f.bytes = min(f.bytes+size, whole)
}

// reclaimer compacts what was deleted. Pebble by itself does that only when more is written.
type reclaimer struct {
	owned []byte // see Layout

	mu sync.Mutex
	// ranges are by the prefix of their keys, which is a kind and an owner. It is the kind alone
	// if that has no large owners, and for the ranges that were too small by themselves.
	ranges map[string]*freed
	wake   chan struct{}
}

func (r *reclaimer) rangeOf(prefix []byte) *freed {
	f := r.ranges[string(prefix)]
	if f == nil && len(prefix) > 1 && len(r.ranges) >= maxRanges {
		return r.rangeOf(prefix[:1])
	}
	if f == nil {
		f = &freed{prefix: string(prefix)}
		r.ranges[f.prefix] = f
	}
	return f
}

// prefixOf returns the name of the range in which deletions from one key to another are summed.
func (r *reclaimer) prefixOf(from, to []byte) []byte {
	if slices.Contains(r.owned, from[0]) {
		// A deletion of all that an owner has ends at the next owner's prefix, and touches none of that one's records.
		if len(to) == ownerKeySize || len(from) >= ownerKeySize && bytes.HasPrefix(to, from[:ownerKeySize]) {
			return from[:min(len(from), ownerKeySize)]
		}
	}
	return from[:1]
}

// note records the deletions among changes that have been written.
func (r *reclaimer) note(changes iter.Seq[change]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range changes {
		switch c.kind {
		case changeDeleteRange:
			r.rangeOf(r.prefixOf(c.key, c.value)).include(c.key, c.value, whole)
		case changeDelete:
			f := r.rangeOf(r.prefixOf(c.key, c.key))
			f.include(c.key, c.key, int64(len(c.key)+c.deletedSize))
			f.busy = true
		case changePut:
		}
	}
	r.wakeIfNeeded()
}

func (r *reclaimer) wakeIfNeeded() {
	if len(r.ranges) > 0 && len(r.wake) == 0 {
		r.wake <- struct{}{} // only with mu held, so there is room
	}
}

// take removes and returns the ranges that are due in this round.
func (r *reclaimer) take() (due []*freed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for prefix, f := range r.ranges {
		f.rounds++
		if f.busy && f.rounds <= reclaimPatience {
			f.busy = false
			continue
		}
		due = append(due, f)
		delete(r.ranges, prefix)
	}
	r.wakeIfNeeded()
	return due
}

// largest returns at most so many of the taken ranges, and keeps the others for a later round.
func (r *reclaimer) largest(due []*freed, most int) []*freed {
	if len(due) <= most {
		return due
	}
	slices.SortFunc(due, func(a, b *freed) int { return cmp.Compare(b.bytes, a.bytes) })
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range due[most:] {
		r.addLocked(f)
	}
	return due[:most]
}

func (r *reclaimer) addLocked(f *freed) {
	r.rangeOf([]byte(f.prefix)).include(f.from, f.to, f.bytes)
	r.wakeIfNeeded()
}

// putOff adds a range that is not worth a compaction to the others of its kind, which together may be.
func (r *reclaimer) putOff(f *freed, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rangeOf(f.from[:1]).include(f.from, f.to, size)
	r.wakeIfNeeded()
}

func (d *DB) startReclaimer() { d.reclaiming.Go(d.runReclaimer) }

func (d *DB) runReclaimer() {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-d.halted
		cancel()
	}()
	if err := d.noteStoredDeletions(ctx); err != nil && ctx.Err() == nil {
		d.log.Error().Err(err).Msg("cannot find the disk space that an earlier run freed")
	}
	for ctx.Err() == nil {
		select {
		case <-d.reclaimer.wake:
		case <-ctx.Done():
		}
		tables := int(d.pebble.Metrics().Total().TablesCount)
		for _, f := range d.reclaimer.largest(d.reclaimer.take(), 1+reclaimListings/(1+tables)) {
			if err := d.reclaim(ctx, f); err != nil && ctx.Err() == nil {
				d.log.Error().Err(err).Msg("cannot give disk space back")
			}
		}
		select {
		case <-time.After(d.reclaimPause):
		case <-ctx.Done():
		}
	}
}

func (d *DB) reclaim(ctx context.Context, f *freed) (err error) {
	defer catchFatal(&err)
	if ctx.Err() != nil {
		return nil
	}
	end := append(f.to, 0)
	// What was deleted before it reached a table takes no space there.
	stored, err := d.bytesInTables(f.from, end)
	if size := min(f.bytes, stored); err != nil || size == 0 {
		return err
	} else if size < reclaimBytes || size < stored/reclaimShare {
		d.reclaimer.putOff(f, size)
		return nil
	}
	return d.pebble.Compact(ctx, f.from, end, false)
}

// bytesInTables estimates what the keys from one to before another take on disk.
// Pebble's EstimateDiskUsage would be shorter, but in v2.1 it races with the choice of compactions.
func (d *DB) bytesInTables(from, end []byte) (size int64, err error) {
	levels, err := d.pebble.SSTables(pebble.WithKeyRangeFilter(from, end), pebble.WithApproximateSpanBytes())
	for _, tables := range levels {
		for _, table := range tables {
			size += int64(table.ApproximateSpanBytes)
		}
	}
	return size, err
}
