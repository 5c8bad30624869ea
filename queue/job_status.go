package queue

import "time"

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

// JobStatus returns the queue's, in constant time.
func (q *Queue) JobStatus() JobStatus { return JobStatus{} }

// TopKeys returns the keys with the most messages waiting, the most first.
func (q *Queue) TopKeys(_ int64) []KeyStatus { return nil }

// Unbound reports whether the queue limits concurrency, and the consumer escapes that because it needs no acks.
func (q *Queue) Unbound(c *Consumer) bool { return c.AutoAck && q.settings.limitsConcurrency() }
