// Package metrics shows the broker to Prometheus. A metric has RabbitMQ's name
// where it means the same, and else starts with cairnmq_. Apart from two timings
// and the calls of SQS, everything is read from the broker when a scrape asks for it.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/sharding"
	"github.com/cairnmq/cairnmq/internal/shovel"
)

// Timings are measured as they happen, so they must exist before the broker does.
type Timings struct{ sync, lateness prometheus.Histogram }

// NewTimings returns empty histograms.
func NewTimings() Timings {
	return Timings{
		sync: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "cairnmq_sync_duration_seconds", Help: "Time taken to write a commit and sync it to disk.",
			Buckets: []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5},
		}),
		lateness: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "cairnmq_scheduled_lateness_seconds", Help: "Time from when a scheduled message was due until it was routed.",
			Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, 1, 5, 30, 300},
		}),
	}
}

// ObserveSync records a synced commit.
func (t Timings) ObserveSync(took time.Duration) { t.sync.Observe(took.Seconds()) }

// ObserveRelease records the routing of a scheduled message.
func (t Timings) ObserveRelease(lateness time.Duration) { t.lateness.Observe(lateness.Seconds()) }

// Options says what to report on.
type Options struct {
	// Broker is nil on a node that does not lead.
	Broker        *broker.Broker
	Timings       Timings
	Version, Node string
	// ClusterName holds until one is set.
	ClusterName   string
	MemoryLimit   int64
	DiskFreeLimit int64
	Alarm         *alarm.Alarm
	Descriptors   func() socket.Descriptors
	// LogLinesDropped is nil if the log drops none.
	LogLinesDropped func() int64
	// SQSCalls may be nil.
	SQSCalls *SQSCalls
	// Nodes is nil on a single node.
	Nodes func() []sharding.NodeStatus
	// Shards is nil unless the cluster has a map, and the metrics are those of one node.
	Shards func() []cluster.ShardStatus
	// Shares and Disk stand in for the broker where there is none.
	Shares *budget.Shares
	Disk   func() (used, free int64)
	// Standing is nil unless the metrics are those of one node. Shovels may be nil.
	Standing func() cluster.Standing
	Shovels  func() []shovel.Status
}
