package shard

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/queue"
)

// Selection says which messages to delete, move, retry or replay, and how. The zero Selection
// picks all ready ones. It never picks a message that enters its state after the work has begun.
type Selection struct {
	State queue.State
	// Positions, unless nil, are the only messages to consider.
	Positions []queue.Position
	Filter    queue.Filter
	// Limit, unless 0, is the most to act on. Skipped messages do not count.
	Limit int
	// Rate, unless 0, is the most to act on in a second, by the clock that messages live by.
	Rate float64
	// TrustXDeath has a replay believe the header of a letter that came from another broker, or from a forger.
	TrustXDeath bool
	// DryRun only counts, as fast as it can.
	DryRun bool
	// Alarm, unless nil, makes a move wait for as long as it is raised.
	Alarm *alarm.Alarm
	// Progress, unless nil, is told the outcome so far, and may keep it. The first call says that the
	// work has been accepted, and comes before any of it. No lock is held.
	Progress func(Outcome)
}

// SkipCause is why a selected message was left where it was.
type SkipCause string

// The causes.
const (
	// SkipNotFound is for a position at which no message is in the selected state. An unacked one is in none.
	SkipNotFound SkipCause = "not_found"
	// SkipNotDeadLetter is for a replay of a message that has no death, or none that is believed.
	SkipNotDeadLetter SkipCause = "not_dead_letter"
	// SkipQueueMissing and SkipQueueIsStream are about the queue where a letter last died.
	SkipQueueMissing  SkipCause = "queue_missing"
	SkipQueueIsStream SkipCause = "queue_is_stream"
	// SkipQueueFull is also for all later messages to that queue, which must not overtake the first.
	SkipQueueFull SkipCause = "queue_full"
	// SkipNoRoute is for a message that the target exchange leads nowhere.
	SkipNoRoute SkipCause = "no_route"
	// SkipNotAllowed is for a message that the user may not publish with its exchange and keys.
	SkipNotAllowed SkipCause = "not_allowed"
	// SkipUserID is for a message whose user_id property names another user.
	SkipUserID SkipCause = "user_id"
)

// maxSkipKinds bounds the queues that an Outcome names: every letter may have died in another.
const maxSkipKinds = 20

// Skip is a cause, and the queue that it is about. That is "" if there is none, and for those past maxSkipKinds.
type Skip struct {
	Cause SkipCause
	Queue string
}

// Outcome is what has been done with a Selection. It is also good beside an error.
type Outcome struct {
	// Total is how many messages were in the state at the start, and Scanned how many have been looked at.
	Total, Scanned int
	// Done is how many were deleted, moved, retried or replayed.
	Done, Skipped int
	// Skips divides Skipped by cause.
	Skips map[Skip]int
	// Paused is set while the work waits for an alarm to clear.
	Paused bool
}

func (o *Outcome) skip(why Skip, count int) {
	if count == 0 {
		return
	}
	if o.Skips == nil {
		o.Skips = map[Skip]int{}
	}
	if o.Skips[why] == 0 && len(o.Skips) >= maxSkipKinds {
		why.Queue = ""
	}
	why.Queue = strings.Clone(why.Queue) // or it would keep its message in memory
	o.Skips[why] += count
	o.Skipped += count
}
