package kv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Under the race detector this also shows that measuring is safe beside Pebble's own work.
func TestARangeIsMeasuredWhileTablesAreWritten(t *testing.T) {
	const owners, records = 200, 8
	d := open(t, vfs.NewMem())
	key := func(owner uint64, record byte) []byte { return keyOf(owner, int(record)) }

	written := make(chan struct{})
	var measuring sync.WaitGroup
	measuring.Go(func() {
		for {
			select {
			case <-written:
				return
			default:
			}
			if _, err := d.bytesInTables(key(0, 0), key(owners, 0)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop := sync.OnceFunc(func() { close(written); measuring.Wait() })
	defer stop()
	for owner := range uint64(owners) {
		for record := range byte(records) {
			must(t, d.pebble.Set(key(owner, record), make([]byte, blockSize), pebble.NoSync))
		}
		must(t, d.pebble.Flush())
		for range 20 {
			d.DiskUsage()
		}
	}
	stop()

	for name, c := range map[string]struct {
		from, end []byte
		blocks    int64
	}{
		"all tables":      {key(0, 0), key(owners, 0), owners * records},
		"one owner":       {key(7, 0), key(7, records), records},
		"part of a table": {key(7, 2), key(7, 5), 3},
		"past the end":    {key(owners+1, 0), key(owners+2, 0), 0},
	} {
		got, err := d.bytesInTables(c.from, c.end)
		must(t, err)
		// A block at either edge may count, and so does each table's index.
		if least, most := c.blocks*blockSize, (c.blocks+c.blocks/50+2)*blockSize; got < least || got > most {
			t.Errorf("%s: %d bytes, want %d to %d", name, got, least, most)
		}
	}
}

func TestRangesPastARoundsShareWaitWholeAndTheLargestGoFirst(t *testing.T) {
	r := reclaimer{ranges: map[string]*freed{}, wake: make(chan struct{}, 1)}
	free := func(owner uint64, size int64) {
		prefix := ownerKey(owner)
		r.rangeOf(prefix).include(prefix, ownerKey(owner+1), size)
	}
	round := func(want ...int64) {
		t.Helper()
		var got []int64
		for _, f := range r.largest(r.take(), 2) {
			got = append(got, f.bytes)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("the round has ranges of %v bytes, want %v", got, want)
		}
	}
	for owner := range uint64(5) {
		free(owner, 10*int64(owner+1))
	}
	round(40, 50)
	if len(r.wake) == 0 {
		t.Fatal("nothing wakes the reclaimer for the ranges that wait")
	}
	free(0, 25)
	round(30, 35)
	round(20)
	round()
}

// tableBytes sums the files that are not write-ahead logs, which are reused and so never shrink.
func tableBytes(t *testing.T, fs vfs.FS) (total int64) {
	names, err := fs.List("data")
	must(t, err)
	for _, name := range names {
		if info, err := fs.Stat(fs.PathJoin("data", name)); err == nil && !strings.HasSuffix(name, ".log") {
			total += info.Size()
		}
	}
	return total
}

func awaitTableBytes(t *testing.T, fs vfs.FS, most int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); tableBytes(t, fs) > most; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are still on disk, want %d at most", tableBytes(t, fs), most)
		}
	}
}

func TestSpaceComesBackAfterARestart(t *testing.T) {
	for name, c := range map[string]struct {
		count, size int
		byRange     bool
	}{"large records": {75, 64_000, false}, "small records": {800, 6000, false}, "a range": {75, 64_000, true}} {
		for _, crash := range []bool{false, true} {
			if testing.Short() && crash {
				continue // it is slow under the race detector, and starts no other goroutine
			}
			t.Run(fmt.Sprint(name, ", crash ", crash), func(t *testing.T) {
				fs := vfs.NewCrashableMem()
				options := testOptions(fs)
				options.ReclaimPause = time.Hour
				d, err := Open(options, loadNothing)
				must(t, err)
				// The neighbours of owner 2 stay, and share its tables.
				commit(t, d, func(changes *Changes) {
					changes.Put(keyOf(1, 0), nil)
					changes.Put(keyOf(3, 0), nil)
				})
				for n := range c.count {
					commit(t, d, func(changes *Changes) { changes.Put(keyOf(2, n), numbered(n, c.size)) })
				}
				must(t, d.Compact(t.Context()))
				// Pebble acts on some deletions by itself, unless a snapshot still needs what they delete.
				snapshot := d.pebble.NewSnapshot()
				commit(t, d, func(changes *Changes) {
					if c.byRange {
						changes.DeleteRange(keyOf(2, 0), keyOf(2, c.count))
						return
					}
					for n := range c.count {
						changes.Delete(keyOf(2, n), c.size)
					}
				})
				if !crash {
					must(t, d.Flush())
				}
				left := fs.CrashClone(vfs.CrashCloneCfg{})
				must(t, errors.Join(snapshot.Close(), d.Close()))
				if size := tableBytes(t, left); size < 3<<20 {
					t.Fatalf("only %d bytes were left to give back", size)
				}
				open(t, left)
				awaitTableBytes(t, left, reclaimBytes+256<<10)
			})
		}
	}
}

func TestEndlessOwnersShareOneRange(t *testing.T) {
	r := reclaimer{ranges: map[string]*freed{}, wake: make(chan struct{}, 1)}
	for owner := range uint64(maxRanges + 100) {
		r.rangeOf(ownerKey(owner)).include(ownerKey(owner), ownerKey(owner+1), 1)
	}
	if shared := r.rangeOf(ownerKey(0)[:1]); len(r.ranges) != maxRanges+1 || shared.bytes != 100 {
		t.Errorf("there are %d ranges, and that of the kind has %d bytes", len(r.ranges), shared.bytes)
	}
}
