package queue

import (
	"cmp"
	"slices"
	"time"
)

// This file tells an operator why ready messages wait. Nothing here decides a message's fate.

// Limit is something that keeps ready messages from a consumer that has room.
type Limit string

// The limits. The first two are the whole queue's.
const (
	NoLimit          Limit = ""
	RateLimit        Limit = "rate"
	ConcurrencyLimit Limit = "concurrency"
	// KeyLimit says that every ready message waits for its key.
	KeyLimit Limit = "keys"
)

// Limited is the time spent at each Limit.
type Limited struct{ Rate, Concurrency, Keys time.Duration }

func (l *Limited) add(other Limited) {
	l.Rate += other.Rate
	l.Concurrency += other.Concurrency
	l.Keys += other.Keys
}

// JobStatus is a queue's keys and limits at one moment.
type JobStatus struct {
	// AtLimit is the limit that holds the queue back now.
	AtLimit Limit
	// HasKeys says that the queue goes by keys, or still has messages that were parked while it did.
	HasKeys bool
	// Keys counts those with messages out or waiting behind them, and KeysInRetry those with a waiting retry. A key may be in both.
	Keys, KeysInRetry int
	// MostWaiting is how many messages wait behind the key that has the most.
	MostWaiting int64
	// KeysFull says that the queue starts no new key, because their share of memory is full.
	KeysFull bool
}

// Wait is why a key's next message waits.
type Wait string

// The reasons.
const (
	// WaitsForAck says that the key has as many messages out as it may.
	WaitsForAck Wait = "concurrency"
	// WaitsForRetry says that an earlier message of the key waits for its retry.
	WaitsForRetry Wait = "retry"
	// WaitsForRate says that the key is at its rate limit.
	WaitsForRate Wait = "rate"
	// WaitsForTurn says that the key may go, and waits for a consumer or for a limit of the whole queue.
	WaitsForTurn Wait = "turn"
)

// KeyStatus is one key at one moment.
type KeyStatus struct {
	// Key is empty for the messages that have none. A long one is shortened. It need not be UTF-8.
	Key string
	// Waiting are ready, Out are delivered and not settled, and InRetry wait for a retry.
	Waiting, Out, InRetry int64
	Why                   Wait
}

// MaxTopKeys is the most that TopKeys returns.
const MaxTopKeys = 10

// JobStatus returns the queue's. It looks at no more than a few keys.
func (q *Queue) JobStatus() JobStatus {
	status := JobStatus{AtLimit: q.atLimit}
	k := q.keys
	if k == nil {
		return status
	}
	status.HasKeys, status.Keys, status.KeysFull = true, k.byName.Len(), k.starved
	if q.waiting != nil {
		status.KeysInRetry, _ = q.waiting.Notes()
	}
	if k.byLength.Len() > 0 {
		status.MostWaiting = k.byLength.First().key.waiting()
	} else if top := k.sample(stagedPerKey); len(top) > 0 {
		status.MostWaiting = top[0].waiting()
	}
	return status
}

// TopKeys returns the keys with the most messages waiting, the most first.
func (q *Queue) TopKeys(now int64) (top []KeyStatus) {
	k := q.keys
	if k == nil {
		return nil
	}
	k.now = now
	for _, one := range k.sample(1 << MaxTopKeys) {
		if len(top) < MaxTopKeys && one.waiting() > 0 {
			top = append(top, KeyStatus{one.name, one.waiting(), one.out, 0, k.why(one, one.next())})
			if one.name != "" {
				top[len(top)-1].InRetry = q.inRetry(one.name)
			}
		}
	}
	return top
}

// sample returns the keys of the longest lines and up to count others, those with most waiting first.
// The n longest lines are among the first 2^n of their heap. A key without a line has only a few waiting.
func (k *keyed) sample(count int) (keys []*key) {
	for _, ln := range k.byLength.Unordered()[:min(k.byLength.Len(), count)] {
		keys = append(keys, ln.key)
	}
	if len(keys) < count {
		for _, one := range k.byName.All() {
			if len(keys) == 2*count {
				break
			}
			keys = append(keys, one)
		}
	}
	slices.SortFunc(keys, func(a, b *key) int { return cmp.Or(cmp.Compare(b.waiting(), a.waiting()), cmp.Compare(a.name, b.name)) })
	return slices.Compact(keys)
}

// Unbound reports whether the queue limits concurrency, and the consumer escapes that because it needs no acks.
func (q *Queue) Unbound(c *Consumer) bool { return c.AutoAck && q.settings.limitsConcurrency() }
