package queue

import (
	"math"
	"time"
)

// utilisationMemory is how long it takes for the past to count 1/e as much as the present.
const utilisationMemory = 5 * time.Second

// backpressure is a moving average of the time in which messages were ready, and no consumer could take one.
type backpressure struct {
	// share was the average at the time since, when active last changed.
	share  float32
	active bool
	since  int64
}

func (b *backpressure) shareAt(now int64) float64 {
	// The clock may have stepped back.
	kept := math.Exp(-float64(max(now-b.since, 0)) / float64(utilisationMemory))
	if b.active {
		return 1 - (1-float64(b.share))*kept
	}
	return float64(b.share) * kept
}

// noteBackpressure follows each round of deliveries.
func (q *Queue) noteBackpressure(now int64) {
	active := (q.willing.Len() == 0 || q.paused) && q.ConsumerCount() > 0 && q.hasReady() && q.mayHaveNext() &&
		q.queueLimit(now) == NoLimit
	if active != q.backpressure.active {
		q.backpressure = backpressure{float32(q.backpressure.shareAt(now)), active, now}
	}
}

// Utilisation returns the share of the last few seconds in which no message had to wait for
// the consumers, from 0 to 1. It is 0 for a queue that has none.
func (q *Queue) Utilisation(now int64) float64 {
	if q.ConsumerCount() == 0 {
		return 0
	}
	return 1 - q.backpressure.shareAt(now)
}

// stall is a time in which a queue waits for its consumers, and they settle nothing. Any settlement ends it.
type stall struct {
	active bool
	since  int64
}

// noteStall follows noteBackpressure. A consumer that needs no acks stalls by not reading its socket.
func (q *Queue) noteStall(now int64) {
	active := q.backpressure.active && !q.paused || q.unacked() > 0
	if active != q.stall.active {
		q.stall = stall{active, now}
	}
}

// StalledFor returns how long the queue has waited for its consumers without their settling anything.
func (q *Queue) StalledFor(now int64) time.Duration {
	if !q.stall.active {
		return 0
	}
	return time.Duration(max(now-q.stall.since, 0))
}
