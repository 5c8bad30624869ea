package kv

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func openInPebble(options Options) (*pebbleJournal, error) {
	options.Layout = Layout{}
	return openPebbleJournal(options, NewHalter(options.Dir), func(*Damage) error { return nil })
}

// Pebble cancels the flush, and reports that as it would a failure.
func TestAJournalForgetsDuringAFlush(t *testing.T) {
	var armed atomic.Bool
	flushing, forgotten := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(flushing)
		<-forgotten
	})
	j, err := openInPebble(testOptions(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if armed.Load() && op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") {
			hold()
		}
		return nil
	}))))
	must(t, err)
	add := func(index uint64) {
		j.SetNote("note", nil)
		j.Add(JournalEntry{Index: index})
		must(t, j.Commit(true))
	}
	add(1)
	must(t, j.Flush())
	add(2)
	armed.Store(true)
	flushed := make(chan error)
	go func() { flushed <- j.Flush() }()
	<-flushing
	must(t, j.Forget(2))
	close(forgotten)
	must(t, <-flushed)

	var left []uint64
	must(t, j.Scan(0, 9, func(e JournalEntry) bool { left = append(left, e.Index); return true }))
	must(t, j.Close())
	if len(left) != 1 || left[0] != 2 {
		t.Fatalf("the entries are %v", left)
	}
}

func TestAJournalKeepsEntriesOfAnySize(t *testing.T) {
	j, err := OpenJournal(testOptions(vfs.NewMem()))
	must(t, err)
	defer func() { must(t, j.Close()) }()
	for i, size := range []int{0, 1, copyStep, 2*copyStep + 1} {
		index, data := uint64(i), make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		j.Add(JournalEntry{Index: index, Data: data})
		must(t, j.Commit(false))
		same := false
		must(t, j.Scan(index, index+1, func(e JournalEntry) bool { same = bytes.Equal(e.Data, data); return true }))
		if !same {
			t.Errorf("an entry of %d bytes has changed", size)
		}
	}
}
