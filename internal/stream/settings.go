package stream

import (
	"hash/crc32"
	"math"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// The headers of a stream's deliveries. The first is also the argument that says where to start.
const (
	OffsetHeader    = "x-stream-offset"
	PartitionHeader = "x-stream-partition"
)

// settings is what a declaration and its policy mean.
type settings struct {
	partitions   int
	byRoutingKey bool

	maxAge                 time.Duration // 0 for no limit, like segmentBytes
	maxBytes, segmentBytes int64

	handoverTimeout, consumerTimeout time.Duration
	deduplicationWindow              time.Duration // 0 for none
}

func newSettings(spec queue.Spec, policy message.Table) settings {
	s := settings{partitions: 1, maxBytes: math.MaxInt64, handoverTimeout: queue.DefaultHandoverTimeout}
	for _, setting := range spec.Effective(policy) {
		number, _ := setting.Value.Int()
		text, _ := setting.Value.Text()
		switch setting.Name {
		case "stream-partitions":
			s.partitions = int(number)
		case "stream-partition-by":
			s.byRoutingKey = text == queue.PartitionByRoutingKey
		case "max-age":
			s.maxAge, _ = queue.ParseAge(text)
		case "max-length-bytes":
			s.maxBytes = number
		case "stream-max-segment-size-bytes":
			s.segmentBytes = number
		case "stream-handover-timeout":
			s.handoverTimeout = time.Duration(number) * time.Millisecond
		case "deduplication-window":
			s.deduplicationWindow = time.Duration(number) * time.Millisecond
		case "consumer-timeout":
			s.consumerTimeout = time.Duration(number) * time.Millisecond
		}
	}
	return s
}

// within returns the settings less those that a store of this format cannot have.
func (s settings) within(format store.Format) settings {
	if format < store.JobsFormat {
		s.deduplicationWindow = 0
	}
	return s
}

// Partitions returns how many a stream has, which no policy changes.
func Partitions(spec queue.Spec) int { return newSettings(spec, message.Table{}).partitions }

// partitionOf must never change: a key's order would break where it did.
func partitionOf(key string, partitions int) int {
	return int(crc32.ChecksumIEEE([]byte(key)) % uint32(partitions))
}
