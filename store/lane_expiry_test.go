package store

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestOnlyAnEarlyMessageThatIsLikelyToBeDeliveredIsCopied(t *testing.T) {
	const entered = Stamp(1e12)
	after := func(d time.Duration) int64 { return int64(entered)*1e6 + int64(d) }
	for _, c := range []struct {
		life    time.Duration
		ceiling int64
		want    bool
	}{
		{time.Hour, after(2 * time.Hour), true},
		{5 * time.Second, after(9 * time.Second), false},
		{time.Hour, after(30 * 24 * time.Hour), false},
		{time.Hour, Never, false},
	} {
		if got := isWorthACopy(after(c.life), entered, c.ceiling); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

// A copy stays in its chunk when its message expires. It must not come back, even after a restart with the clock set back.
func TestTheCopyOfAnExpiredMessageIsNeverDelivered(t *testing.T) {
	for seed := range seeds(10) {
		random, fs := rand.New(rand.NewPCG(seed, 0)), vfs.NewMem()
		s, _ := open(t, fs)
		l := s.NewLane(Series{1, 0}, true, nobody)
		now := int64(1e18)
		var waiting []int
		add := func(count int) {
			for range count {
				n := int(l.End())
				deadline := now + int64(time.Hour) + random.Int64N(int64(time.Hour))
				s.gated(func() {
					l.AppendAt(Entry{Message: numbered(n, 1000), Deadline: deadline}, 0, stampAt(now))
					l.Tidy()
				})
				waiting = append(waiting, n)
			}
			must(t, s.Sync())
			s.gated(func() { l.Tidy() })
		}
		expire := func() (count int) {
			for at := now + int64(80*time.Minute); ; {
				var read *Read
				must(t, s.Sync())
				s.gated(func() { read = l.StartRead(at) })
				if read == nil {
					return count
				}
				must(t, read.Run())
				s.gated(func() {
					expired, err := read.Install()
					must(t, err)
					for _, entry := range expired {
						i := slices.Index(waiting, numberOf(entry.Message))
						waiting, count = slices.Delete(waiting, i, i+1), count+1
					}
				})
			}
		}
		// This one sets the ceiling, so all the others are early.
		s.gated(func() {
			l.AppendAt(Entry{Message: numbered(0, 1000), Deadline: now + int64(3*time.Hour)}, 0, stampAt(now))
		})
		waiting = append(waiting, 0)
		add(600)
		if count := expire(); count < 50 {
			t.Fatalf("only %d have expired", count)
		}
		if seed%2 == 0 {
			must(t, s.Close())
			var recovered *Recovered
			s, recovered = open(t, fs)
			l = recovered.ClaimLanes(1, nobody)[0]
		}
		now -= int64(30 * time.Minute)
		add(200)
		for _, want := range waiting {
			m, ref := takeNext(t, l)
			if got := numberOf(m); got != want {
				t.Fatalf("seed %d: got message %d, want %d", seed, got, want)
			}
			s.gated(func() { l.Settle(ref) })
		}
		s.gated(l.Drop)
		if left := census(t, s); len(left) > 0 {
			t.Fatalf("seed %d left behind %v", seed, left)
		}
	}
}
