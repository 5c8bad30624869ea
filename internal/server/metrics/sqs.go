package metrics

import "github.com/prometheus/client_golang/prometheus"

// SQSCalls counts them as they are answered, since the broker does not see those that the front refuses.
type SQSCalls struct{ counts *prometheus.CounterVec }

// NewSQSCalls returns a counter that has no series until the first call.
func NewSQSCalls() *SQSCalls {
	return &SQSCalls{prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "cairnmq_sqs_calls_total", Help: "Calls of SQS's API, by action and by result: ok, or the code of the error.",
	}, []string{"action", "result"})}
}

// Count records one call.
func (c *SQSCalls) Count(action, result string) { c.counts.WithLabelValues(action, result).Inc() }
