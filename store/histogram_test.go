package store

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/budget"
)

func TestAHistogramOverstatesAnAgeByATenthAtMostInBoundedMemory(t *testing.T) {
	const start, day, count = Stamp(1 << 40), Stamp(24 * 3600 * 1000), 50_000
	s, random := &Store{shares: &budget.Shares{}}, rand.New(rand.NewPCG(1, 2))
	var a ages
	stamps := make([]Stamp, count)
	for i := range stamps {
		// Ages of every order of size are the hardest case, since each needs buckets of its own.
		stamps[i] = start + day - Stamp(random.Int64N(int64(day>>random.IntN(20))))
		a.add(stamps[i], true, s)
		if len(a.buckets) > 220 {
			t.Fatalf("%d Stamps of one day take %d buckets", i+1, len(a.buckets))
		}
	}
	var recovered ages
	recovered.recover(&decoder{rest: string(a.appendTo(nil))}, s)
	a.clear(s)
	slices.Sort(stamps)
	for _, entered := range stamps {
		if early := entered - recovered.oldest(); early < 0 || early > max(1000, (start+day-entered)/10) {
			t.Fatalf("an age of %d ms is overstated by %d", start+day-entered, early)
		}
		recovered.remove(entered, true, s)
	}
	if recovered.total() != 0 || s.shares.Lanes.Used() != 0 {
		t.Errorf("%d messages and %d bytes are left", recovered.total(), s.shares.Lanes.Used())
	}
}
