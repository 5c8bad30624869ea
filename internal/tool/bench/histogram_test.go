package bench

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestHistogramIsWithinOnePercentOfExactPercentiles(t *testing.T) {
	distributions := map[string]func(*rand.Rand) float64{
		"constant":        func(*rand.Rand) float64 { return 1_234_567 },
		"tiny":            func(r *rand.Rand) float64 { return r.Float64() * 200 },
		"uniform":         func(r *rand.Rand) float64 { return r.Float64() * 1e9 },
		"long tail":       func(r *rand.Rand) float64 { return 1e6 * math.Exp(2*r.NormFloat64()) },
		"every magnitude": func(r *rand.Rand) float64 { return math.Exp2(r.Float64() * 63) },
	}
	for name, draw := range distributions {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			values := make([]time.Duration, 20_000)
			var halves [2]histogram
			for i := range values {
				values[i] = time.Duration(draw(random))
				halves[i%2].record(values[i])
			}
			h := &halves[0]
			h.merge(&halves[1])
			slices.Sort(values)

			for _, q := range []float64{0.001, 0.5, 0.9, 0.99, 0.999, 1} {
				got, exact := h.quantile(q), values[int(math.Ceil(q*float64(len(values))))-1]
				if (got - exact).Abs() > exact/100 {
					t.Errorf("quantile %v is %d, want %d", q, got, exact)
				}
			}
			if want := slices.Max(values); h.max != want {
				t.Errorf("max is %d, want %d", h.max, want)
			}
		})
	}
}

func TestHistogramHoldsTheLongestDuration(t *testing.T) {
	var h histogram
	h.record(math.MaxInt64)
	if got := h.quantile(1); got < math.MaxInt64/100*99 {
		t.Errorf("got %d", got)
	}
}
