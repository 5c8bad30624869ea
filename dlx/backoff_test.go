package dlx

import (
	"math"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const tenYears = message.MaxMillis * time.Millisecond

func TestBackoffGrowsToItsCap(t *testing.T) {
	for exponential, want := range map[bool][]time.Duration{false: {2, 4, 6, 8, 9, 9}, true: {2, 4, 8, 9, 9, 9}} {
		b := Backoff{Min: 2 * time.Second, Max: 9 * time.Second, Exponential: exponential}
		for i, seconds := range want {
			if got := b.Wait(uint32(i+1), 7); got != seconds*time.Second {
				t.Errorf("%+v: attempt %d waits %v", b, i+1, got)
			}
		}
	}
}

func TestBackoffStaysWithinItsBounds(t *testing.T) {
	for _, bounds := range [][2]time.Duration{{0, 0}, {time.Second, time.Second}, {time.Millisecond, tenYears}, {tenYears - 1, tenYears}} {
		for _, jitter := range []int64{0, 1, 100} {
			for _, exponential := range []bool{false, true} {
				b := Backoff{bounds[0], bounds[1], exponential, jitter}
				var previous time.Duration
				for _, attempts := range []uint32{1, 2, 40, 63, 64, 65, 1025, math.MaxInt32, math.MaxUint32} {
					for _, serial := range []uint64{1, 2, math.MaxUint64} {
						wait := b.Wait(attempts, serial)
						if wait < b.Min || wait > b.Max || jitter == 0 && wait < previous {
							t.Errorf("%+v: attempt %d waits %v, after %v", b, attempts, wait, previous)
						}
						previous = wait
					}
				}
			}
		}
	}
}

func TestJitterIsSpreadEvenlyAlsoAtTheCap(t *testing.T) {
	b := Backoff{Min: 10 * time.Second, Max: 100 * time.Second, JitterPercent: 20}
	for attempts, span := range map[uint32][2]time.Duration{1: {10, 12}, 5: {50, 60}, 50: {80, 100}} {
		from, to := span[0]*time.Second, span[1]*time.Second
		var tenths [10]int
		for serial := range uint64(1000) {
			wait := b.Wait(attempts, serial)
			if wait < from || wait >= to {
				t.Fatalf("attempt %d waits %v, not %v to %v", attempts, wait, from, to)
			}
			tenths[(wait-from)*10/(to-from)]++
		}
		for _, n := range tenths {
			if n < 95 || n > 105 {
				t.Fatalf("attempt %d: the tenths of the range got %v", attempts, tenths)
			}
		}
	}
}
