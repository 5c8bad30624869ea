package stream

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

const (
	// Retention takes a segment at a time, so one is a small part of what is kept.
	segmentsPerLimit = 16
	// Each segment has an offset for each partition, on disk and in memory. These
	// keep that small beside the messages, however small or large the stream is.
	minSegmentBytes, segmentBytesPerPartition = 4 << 10, 64
	segmentsPerStream                         = 1024

	// retentionPause spaces out deletions of ranges, which slow every read until they are compacted.
	retentionPause = 100 * time.Millisecond
)

// pacer keeps some time between two runs of a job.
type pacer struct{ last, next int64 }

// allows does not let a step back of the clock stall the job.
func (p *pacer) allows(now int64) bool { return now >= p.next || now < p.last-int64(time.Second) }

func (p *pacer) ran(now int64, pause time.Duration) { p.last, p.next = now, now+int64(pause) }

func (s *Stream) segmentSize() int64 {
	wanted := s.settings.segmentBytes
	if wanted == 0 {
		wanted = queue.DefaultSegmentBytes
	}
	least := max(minSegmentBytes+segmentBytesPerPartition*int64(s.settings.partitions), s.log.Bytes()/segmentsPerStream)
	return max(min(wanted, s.settings.maxBytes/segmentsPerLimit), least)
}

func (s *Stream) rollIfDue(now int64) {
	bytes, opened := s.log.OpenSegment()
	if age := s.settings.maxAge; bytes >= s.segmentSize() || bytes > 0 && age > 0 && now-opened >= int64(age/segmentsPerLimit) {
		s.log.Roll(now)
	}
}

// retain drops the segments that are past a limit, and returns when it is next needed.
func (s *Stream) retain(now int64) (wakeAt int64) {
	allowed := s.retention.allows(now)
	for s.log.Bytes() > 0 {
		newest, open := s.log.OldestSegment()
		expires := int64(store.Never)
		if s.settings.maxAge > 0 {
			expires = newest + int64(s.settings.maxAge)
		}
		// The size limit spares the open segment, or a message larger than the limit could never be read.
		oversize := s.log.Bytes() > s.settings.maxBytes && !open
		switch {
		case expires > now && !oversize:
			return expires
		case !allowed:
			return s.retention.next
		case open:
			s.log.Roll(now)
		}
		if !s.log.DropOldest() {
			break
		}
		s.retention.ran(now, retentionPause)
	}
	return store.Never
}

// Excess returns what retain would drop at once if Configure gave the stream this policy.
func (s *Stream) Excess(spec queue.Spec, policy message.Table, now int64) queue.Excess {
	limits := newSettings(spec, policy)
	return queue.Excess{Messages: s.log.CountOldest(func(newest, bytes int64, open bool) bool {
		return limits.maxAge > 0 && newest+int64(limits.maxAge) <= now || bytes > limits.maxBytes && !open
	})}
}
