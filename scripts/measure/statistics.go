//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// median sorts the values.
func median[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// estimate is a mean and its 95% confidence interval.
type estimate struct{ mean, low, high float64 }

func (e estimate) String() string { return fmt.Sprintf("%.2f (%.2f to %.2f)", e.mean, e.low, e.high) }

// geometricMean needs two values or more. The interval is Student's, on their logarithms.
func geometricMean(values []float64) estimate {
	n := float64(len(values))
	var mean, squares float64
	for _, v := range values {
		mean += math.Log(v) / n
	}
	for _, v := range values {
		deviation := math.Log(v) - mean
		squares += deviation * deviation
	}
	margin := studentT(len(values)-1) * math.Sqrt(squares/(n-1)/n)
	return estimate{math.Exp(mean), math.Exp(mean - margin), math.Exp(mean + margin)}
}

// studentT returns the 97.5th percentile of Student's distribution, to within 0.2%.
func studentT(degreesOfFreedom int) float64 {
	if few := []float64{12.706, 4.303, 3.182, 2.776, 2.571, 2.447}; degreesOfFreedom <= len(few) {
		return few[degreesOfFreedom-1]
	}
	// These are the first terms of its expansion around the normal distribution's percentile.
	n := float64(degreesOfFreedom)
	return 1.960 + 2.372/n + 2.823/(n*n) + 2.556/(n*n*n)
}
