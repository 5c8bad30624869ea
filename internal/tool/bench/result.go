package bench

import (
	"slices"
	"time"
)

// Result is what a scenario measured. Figures that do not apply to it are zero.
type Result struct {
	Rate float64 `json:"messages_per_second"`
	// Latency ends at the consumer. For a delayed message it starts when the message is due.
	Latency        Percentiles `json:"latency_ms,omitzero"`
	ConfirmLatency Percentiles `json:"confirm_latency_ms,omitzero"`
	// ReleaseLag is from the last due time until all scheduled messages were in their queue.
	ReleaseLag float64 `json:"release_lag_ms,omitzero"`
	// Ahead is the most by which deliveries were seen ahead of a rate limit, over any span.
	// Stalled is the longest that the consumers' process had to wait, which may be part of that.
	Ahead   float64 `json:"ahead_ms,omitzero"`
	Stalled float64 `json:"stalled_ms,omitzero"`
	// Lost counts the deliveries at QoS 0 that never came. Any other loss fails the run.
	Lost uint64 `json:"lost,omitzero"`
	// Messages is how many the rate was taken over.
	Messages uint64 `json:"-"`

	KeptQueues    []string `json:"kept_queues,omitempty"`
	KeptExchanges []string `json:"kept_exchanges,omitempty"`
}

// Percentiles summarises latencies, in milliseconds.
type Percentiles struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// perSecond stays finite on a clock too coarse to see a short run.
func perSecond(count uint64, elapsed time.Duration) float64 {
	return float64(count) / max(elapsed, time.Microsecond).Seconds()
}

func (r *Result) figures() []*float64 {
	figures := []*float64{&r.Rate, &r.ReleaseLag, &r.Ahead, &r.Stalled}
	for _, p := range []*Percentiles{&r.Latency, &r.ConfirmLatency} {
		figures = append(figures, &p.P50, &p.P99, &p.P999, &p.Max)
	}
	return figures
}

// median returns the median of each figure by itself, and all that the runs lost or kept.
func median(runs []Result) (result Result) {
	values := make([]float64, len(runs))
	for i, figure := range result.figures() {
		for j := range runs {
			values[j] = *runs[j].figures()[i]
		}
		slices.Sort(values)
		*figure = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	for _, run := range runs {
		result.Lost += run.Lost
		result.KeptQueues = append(result.KeptQueues, run.KeptQueues...)
		result.KeptExchanges = append(result.KeptExchanges, run.KeptExchanges...)
	}
	return result
}
