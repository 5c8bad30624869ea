package store

import (
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestCommitsGoOnWhileManyWaitersAreAnswered(t *testing.T) {
	s, _ := open(t, vfs.NewMem())
	var told sync.WaitGroup
	release := make(chan struct{})
	s.gated(func() {
		for range 3 * answerGroup {
			told.Add(1)
			epoch := s.Epoch()
			s.NotifyApart(epoch, WaiterFunc(func() {
				defer told.Done()
				if !s.IsCommitted(epoch) {
					t.Error("a waiter was told before its commit")
				}
				<-release
			}))
		}
	})
	must(t, s.Sync())
	must(t, s.Sync())
	close(release)
	told.Wait()
}
