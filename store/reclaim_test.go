package store

import (
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Under the race detector this also shows that measuring is safe beside Pebble's own work.
func TestARangeIsMeasuredWhileTablesAreWritten(t *testing.T) {
	const owners, records = 200, 8
	s, _ := open(t, vfs.NewMem())
	key := func(owner uint64, record byte) []byte { return append(idKey(kindChunk, owner), record) }

	written := make(chan struct{})
	var measuring sync.WaitGroup
	measuring.Go(func() {
		for {
			select {
			case <-written:
				return
			default:
			}
			if _, err := s.bytesInTables(key(0, 0), key(owners, 0)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop := sync.OnceFunc(func() { close(written); measuring.Wait() })
	defer stop()
	for owner := range uint64(owners) {
		for record := range byte(records) {
			must(t, s.db.Set(key(owner, record), make([]byte, blockSize), pebble.NoSync))
		}
		must(t, s.db.Flush())
		for range 20 {
			s.DiskUsage()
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
		got, err := s.bytesInTables(c.from, c.end)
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
		prefix := idKey(kindChunk, owner)
		r.rangeOf(prefix).include(prefix, idKey(kindChunk, owner+1), size)
	}
	round := func(want ...int64) {
		t.Helper()
		var got []int64
		for _, f := range r.largest(r.take(), 2) {
			got = append(got, f.bytes)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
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
