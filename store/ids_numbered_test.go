package store

import (
	"math"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func TestEachNumberedIDKeepsItsNumberThroughARestart(t *testing.T) {
	const window, count = time.Hour, 5000
	fs := vfs.NewMem()
	s, _ := open(t, fs)
	ids, numbers := s.NewIDs(7), make([]uint64, count)
	hashOf := func(i int) IDHash { return ids.Hash(message.Int(int64(i))) }
	s.gated(func() {
		for i := range numbers {
			if i == count/2 { // The rest are too far from the first for one slice.
				s.SkipIDs(numbers[0] + math.MaxUint32 - 2)
			}
			numbers[i] = s.NewID()
			ids.AddNumbered(hashOf(i), numbers[i], window, 0, true)
		}
	})
	must(t, s.Close())
	_, recovered := open(t, fs)
	ids = recovered.ClaimIDs(7)
	for i, want := range numbers {
		got, found := ids.FindNumbered(hashOf(i), window, 0)
		_, foundOther := ids.FindNumbered(hashOf(count+i), window, 0)
		_, foundLate := ids.FindNumbered(hashOf(i), window, int64(window))
		if !found || got != want || foundOther || foundLate {
			t.Fatalf("id %d has the number %d, want %d. Found it: %t, another: %t, after the window: %t", i, got, want, found, foundOther, foundLate)
		}
	}
}
