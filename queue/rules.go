package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/dlx"
)

// FIFOWindow is how long a FIFO queue remembers the id of a message, and that of a receive.
const FIFOWindow = 5 * time.Minute

// Rules are what a queue's SQS attributes ask of it. Unlike arguments they can be changed in place, and
// a declaration need not repeat them. Where they say something, they overrule arguments and policies.
type Rules struct {
	// Delay is how long a new message waits before it is ready.
	Delay time.Duration
	// Retention is how long after it has entered a message is dropped, without a dead letter. With 0 it never is.
	Retention time.Duration

	// FIFO keeps the order of each key, and drops repeats for FIFOWindow.
	FIFO bool
	// DeduplicateByGroup has an id count only within its key. With DeduplicateByContent, a message without an id goes by its body.
	DeduplicateByGroup, DeduplicateByContent bool
	// Fair has the keys take turns.
	Fair bool

	// DeadLetterQueue, unless it is empty, gets the messages that have been delivered MaxReceives times and come back.
	DeadLetterQueue string
	MaxReceives     int64
}

// follow puts rules in force.
func (s *Settings) follow(rules Rules) {
	s.rules = rules
	if rules.FIFO {
		s.keyConcurrency, s.keyHeader, s.deduplicationWindow = 1, PartitionKeyHeader, FIFOWindow
		s.inRuns = true
	}
	if rules.Fair {
		if !s.hasKeys() {
			s.keyHeader = PartitionKeyHeader
		}
		s.keyFair = true
	}
	if rules.DeadLetterQueue != "" {
		s.deadLetters, s.deliveryLimit = true, rules.MaxReceives-1
		s.deadLetterTo = dlx.Target{Key: rules.DeadLetterQueue, HasKey: true, AtLeastOnce: true}
	}
}
