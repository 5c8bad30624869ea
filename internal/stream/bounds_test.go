package stream

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func newStream(t *testing.T, partitions int) *script {
	s := newScript(t)
	s.Hold(func() { s.create(map[string]string{"stream-partitions": fmt.Sprint(partitions)}) })
	return s
}

func (s *script) addGroups(count int) {
	s.Hold(func() {
		for n := range count {
			_, err := s.stream.MoveGroup(fmt.Sprint("g", n), AllPartitions, Start{}, s.Now)
			s.Must(err)
		}
	})
	s.Rest()
}

func (s *script) charged() int64 {
	shares := s.Store.Shares()
	return shares.Topology.Used() + shares.Clients.Used() + shares.Deliveries.Used()
}

func (s *script) joinMany(count int, group func(n int) string) {
	s.Hold(func() {
		for n := range count {
			s.join(fmt.Sprint("r", n), group(n), Start{}, 100)
		}
	})
}

func (s *script) delivered() int { return int(s.stream.Totals().Delivered) }

func TestADeletionWritesNothingForEachGroupAndLeavesNone(t *testing.T) {
	s := newStream(t, 1)
	s.addGroups(2000)
	s.Hold(func() {
		// The log is touched first, and then comes a group that is not on disk yet.
		s.append("a", "")
		_, err := s.stream.MoveGroup("late", AllPartitions, Start{}, s.Now)
		s.Must(err)
		before := s.Store.Pending()
		s.stream.Delete()
		if added := s.Store.Pending() - before; added > 100 {
			t.Errorf("it has added %d bytes to the commit", added)
		}
	})
	s.Restart()
	if left := len(s.stream.Groups()); left > 0 {
		t.Errorf("%d groups are still on disk", left)
	}
}

func TestWorkForManyGroupsIsSpreadOverCalls(t *testing.T) {
	const groups, partitions = 100, 512
	s := newStream(t, partitions)
	s.addGroups(groups)
	s.joinMany(groups, func(n int) string { return fmt.Sprint("g", n) })
	s.Rest()

	s.Hold(func() {
		for range partitions {
			s.append("m", "")
		}
	})
	s.Must(s.Store.Sync())
	if effects := s.Hold(func() {}); !effects.Unfinished || s.stream.behind.empty() {
		t.Error("one call has woken every cursor")
	}
	s.Rest()
	if s.delivered() != groups*100 {
		t.Fatalf("%d messages were delivered", s.delivered())
	}

	effects := s.Hold(func() {
		s.stream.Pause(true)
		for _, c := range s.clients {
			s.settle(c, []string{"all"}, queue.Acked)
		}
	})
	if !effects.Unfinished || s.stream.saver.inRound.empty() {
		t.Error("one call has saved every group")
	}
	s.Rest()
	if effects := s.Hold(func() {}); effects.WakeAt != store.Never {
		t.Error("some groups are still to be saved")
	}

	scan, parts, acked := s.stream.ScanGroups(), 0, uint64(0)
	for ; !scan.Done(); parts++ {
		for _, g := range scan.Next() {
			for _, position := range g.Positions {
				acked += position
			}
		}
	}
	if parts < groups*partitions/maxSteps || acked != groups*100 {
		t.Errorf("a scan of %d parts finds %d acks", parts, acked)
	}
}

func TestTheChargeForGroupsIsCloseToTheHeap(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for partitions, groups := range map[int]int{1: 30_000, 64: 1000} {
		s := newStream(t, partitions)
		s.addGroups(groups)
		s.Restart() // so that the store has nothing of its own to free
		charged, freed := s.charged(), int64(0)
		s.Hold(func() { // which keeps the store from writing, and so from allocating
			before := heap()
			s.stream.Delete()
			freed = before - heap()
		})
		if freed < charged*3/4 || freed > charged*5/4 {
			t.Errorf("%d groups of %d partitions were charged %d bytes, and took %d", groups, partitions, charged, freed)
		}
	}
}

func TestTheSharesReturnToZeroWithoutADeletion(t *testing.T) {
	for seed := range uint64(5) {
		s, random := newStream(t, 3), rand.New(rand.NewPCG(seed, 0))
		groups := []string{"", "a", "b"}
		for step := range 200 {
			c, group := s.clients[fmt.Sprint(step-random.IntN(20))], groups[random.IntN(len(groups))]
			s.Hold(func() {
				switch n := random.IntN(10); {
				case n < 3:
					s.join(fmt.Sprint(step), group, AtOffset(0), 1+random.IntN(200))
				case n < 5:
					for range 50 {
						s.append("m", "")
					}
				case n == 5 && group != "":
					s.report(s.stream.DeleteGroup(group))
				case c == nil:
					s.Now += int64(10 * time.Second)
				case n < 8:
					s.stream.RemoveConsumer(&c.Consumer, s.Now)
				default:
					s.settle(c, []string{"all"}, queue.Outcome(random.IntN(3)))
				}
			})
			s.Rest()
		}
		if s.Store.Shares().Deliveries.Used() == 0 {
			t.Fatalf("seed %d has charged no deliveries", seed)
		}
		s.Hold(func() {
			for _, c := range s.clients {
				s.stream.RemoveConsumer(&c.Consumer, s.Now)
				s.settle(c, []string{"all"}, queue.Failed)
			}
			for _, g := range s.stream.Groups() {
				s.Must(s.stream.DeleteGroup(g.Name))
			}
		})
		for _, share := range s.Store.Shares().All() {
			if share.Used() != 0 {
				t.Errorf("seed %d leaves %d bytes for %s", seed, share.Used(), share.Name)
			}
		}
	}
}

func TestAReaderGetsNoMoreSlotsWhileTheirShareIsFull(t *testing.T) {
	s := newStream(t, 1)
	s.Store.Shares().Deliveries.Limit = 1
	s.joinMany(1, func(int) string { return "" })
	s.Hold(func() {
		for range 100 {
			s.append("m", "")
		}
	})
	s.Rest()
	held := s.delivered()
	if held < ownSlots || held == 100 {
		t.Fatalf("it holds %d", held)
	}
	s.Hold(func() { s.settle(s.clients["r0"], []string{"all"}, queue.Acked) })
	if s.delivered() != 2*held {
		t.Errorf("after its acks it has got %d", s.delivered())
	}
}
