package kv

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/atomicfs"
	"github.com/rs/zerolog"
)

const testKind = 'c'

func testOptions(fs vfs.FS) Options {
	return Options{Dir: "data", FS: fs, Layout: Layout{Owned: []byte{testKind}}, MemTableSize: 1 << 20, ReclaimPause: time.Millisecond, Log: zerolog.Nop()}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loadNothing(*DB) error { return nil }

func open(t testing.TB, fs vfs.FS) *DB {
	t.Helper()
	d, err := Open(testOptions(fs), loadNothing)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

// seeds returns how many to try: one under -short, which is for the race detector, where the work is slow.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return 1
	}
	return all
}

func ownerKey(owner uint64) []byte { return binary.BigEndian.AppendUint64([]byte{testKind}, owner) }

func keyOf(owner uint64, n int) []byte {
	return binary.BigEndian.AppendUint64(ownerKey(owner), uint64(n))
}

func numbered(n, size int) []byte { return fmt.Appendf(nil, "%*d", size, n) }

func commit(t *testing.T, d *DB, fill func(*Changes)) {
	t.Helper()
	var changes Changes
	fill(&changes)
	must(t, d.NewBatch().Commit(&changes, true))
}

func TestANewerFormatIsRefusedByNameAndLeftUntouched(t *testing.T) {
	fs := vfs.NewMem()
	d, err := Open(testOptions(fs), loadNothing)
	must(t, err)
	must(t, d.Close())
	marker, _, err := atomicfs.LocateMarker(fs, "data", formatMarker)
	must(t, err)
	must(t, errors.Join(marker.Move("99"), marker.Close()))
	listing := func() []string {
		names, err := fs.List("data")
		must(t, err)
		slices.Sort(names)
		return names
	}
	before := listing()

	_, err = Open(testOptions(fs), loadNothing)
	if err == nil || !strings.Contains(err.Error(), `format "99"`) {
		t.Fatalf("opening gave %v", err)
	}
	if after := listing(); !slices.Equal(before, after) {
		t.Fatalf("the folder went from %v to %v", before, after)
	}
}

func TestAFolderThatIsOpenIsRefused(t *testing.T) {
	fs := vfs.NewMem()
	open(t, fs)
	if _, err := Open(testOptions(fs), loadNothing); !errors.Is(err, ErrInUse) {
		t.Fatalf("opening it again gave %v", err)
	}
}

func TestASmallDeletionIsNotChargedLikeItsLargeNeighbours(t *testing.T) {
	d := open(t, vfs.NewMem())
	commit(t, d, func(c *Changes) {
		c.Put(keyOf(1, 0), numbered(0, 100_000))
		c.Put(keyOf(1, 1), numbered(1, 1))
	})
	var c Changes
	for n := range 3 {
		c.Delete(keyOf(1, n), UnknownSize)
	}
	must(t, c.measureDeletions(d))
	if large, small, absent := c.list[0].deletedSize, c.list[1].deletedSize, c.list[2].deletedSize; large != 100_000 || small != 1 || absent != 0 {
		t.Errorf("they are charged %d, %d and %d bytes", large, small, absent)
	}
}
