package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/store"
)

const (
	// catchUp is how much lost time a rate makes up for. Timers fire late, and a
	// high rate that started afresh at each would fall well short of its limit.
	catchUp = int64(10 * time.Millisecond)
	// clockSkew is how far the times of two batches may be out of order without a step of the clock.
	clockSkew = int64(time.Second)
)

// bucket is the state of a rate, as in the generic cell rate algorithm. It is only
// in memory, so a restart starts with a full one, which is one extra burst.
type bucket struct {
	// turn is when the next delivery would be due if all so far had been evenly spaced.
	turn int64
}

// isImplausible reports whether a bucket can have come to so late a turn only by a step back of the clock.
func (r rate) isImplausible(turn, now int64) bool { return turn > now+r.tolerance+r.interval+clockSkew }

// limitTo brings the next turn forward, to the latest that this rate could have set by now.
func (b *bucket) limitTo(r rate, now int64) { b.turn = min(b.turn, now+r.tolerance+r.interval) }

// fullAt returns when the bucket is as good as new.
func (b *bucket) fullAt(r rate, now int64) int64 {
	if r.interval == 0 {
		return 0
	}
	if r.isImplausible(b.turn, now) {
		b.limitTo(r, now)
	}
	return b.turn
}

// readyAt returns when the next delivery may go.
func (b *bucket) readyAt(r rate, now int64) int64 { return b.fullAt(r, now) - r.tolerance }

// take counts a delivery. One that has waited for the bucket may be late through no fault of its own.
func (b *bucket) take(r rate, now int64, waited bool) {
	if waited {
		now -= catchUp
	}
	b.turn = max(b.turn, now) + r.interval
}

// limits is the state of the limits on a whole queue.
type limits struct {
	// out counts the deliveries that have not been settled.
	out    int64
	bucket bucket
	// atLimit has held the queue back from limitedSince on.
	atLimit      Limit
	limitedSince int64
	// leftRate is when the rate last held the queue back.
	leftRate int64
}

// queueLimit returns the limit of the whole queue that forbids a delivery now.
func (q *Queue) queueLimit(now int64) Limit {
	switch s := &q.settings; {
	case s.maxConcurrency > 0 && q.out >= s.maxConcurrency:
		return ConcurrencyLimit
	case s.rate.interval > 0 && q.bucket.readyAt(s.rate, now) > now:
		return RateLimit
	default:
		return NoLimit
	}
}

// useRate counts a delivery against the queue's rate. Catching up after a late timer
// may take several rounds of acks, so a delivery counts as having waited for a little while after the wait.
func (q *Queue) useRate(now int64) {
	q.bucket.take(q.settings.rate, now, q.atLimit == RateLimit || now-q.leftRate < 2*catchUp)
}

// noteLimit follows each round of deliveries. It returns when the rate next allows one that is waiting, or store.Never.
func (q *Queue) noteLimit(now int64) (wakeAt int64) {
	if q.atLimit != NoLimit {
		q.totals.Limited.add(q.limitedSoFar(now))
	}
	if q.atLimit == RateLimit {
		q.leftRate = now
	}
	q.atLimit, q.limitedSince = NoLimit, now
	if q.willing.Len() == 0 || q.paused || !q.hasReady() {
		return store.Never
	}
	q.atLimit = KeyLimit
	if q.mayHaveNext() {
		q.atLimit = q.queueLimit(now)
	}
	if q.atLimit == RateLimit {
		return q.bucket.readyAt(q.settings.rate, now)
	}
	return store.Never
}

// limitedSoFar returns the time at a limit that the totals do not have yet.
func (l *limits) limitedSoFar(now int64) (spent Limited) {
	switch elapsed := time.Duration(max(now-l.limitedSince, 0)); l.atLimit {
	case RateLimit:
		spent.Rate = elapsed
	case ConcurrencyLimit:
		spent.Concurrency = elapsed
	case KeyLimit:
		spent.Keys = elapsed
	}
	return spent
}
