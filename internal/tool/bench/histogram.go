package bench

import (
	"math"
	"math/bits"
	"time"
)

// Each power of two is cut into 64 buckets, so the middle of a bucket is within
// 0.8% of every value in it.
const (
	precisionBits = 6
	bucketCount   = (64 - precisionBits) << precisionBits
)

// histogram counts non-negative durations in a fixed space. The zero value is empty.
type histogram struct {
	buckets [bucketCount]uint64
	count   uint64
	max     time.Duration
}

func bucketOf(d time.Duration) int {
	shift := max(bits.Len64(uint64(d))-precisionBits-1, 0)
	return shift<<precisionBits + int(d>>shift)
}

func middleOf(bucket int) time.Duration {
	shift := max(bucket>>precisionBits-1, 0)
	return time.Duration(bucket-shift<<precisionBits)<<shift + 1<<shift>>1
}

func (h *histogram) record(d time.Duration) {
	h.buckets[bucketOf(d)]++
	h.count++
	h.max = max(h.max, d)
}

func (h *histogram) merge(other *histogram) {
	for bucket, count := range &other.buckets {
		h.buckets[bucket] += count
	}
	h.count += other.count
	h.max = max(h.max, other.max)
}

// quantile returns the least value that the fraction q of all values do not exceed.
func (h *histogram) quantile(q float64) time.Duration {
	rank := uint64(math.Ceil(q * float64(h.count)))
	var seen uint64
	for bucket, count := range &h.buckets {
		seen += count
		if seen >= rank {
			return min(middleOf(bucket), h.max)
		}
	}
	return h.max
}

func (h *histogram) percentiles() Percentiles {
	return Percentiles{
		P50:  milliseconds(h.quantile(0.5)),
		P99:  milliseconds(h.quantile(0.99)),
		P999: milliseconds(h.quantile(0.999)),
		Max:  milliseconds(h.max),
	}
}
