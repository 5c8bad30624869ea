package queue

import (
	"time"

	"github.com/cairnmq/cairnmq/store"
)

// Each lane, line and timeline knows its oldest message: see store/lane_oldest.go. A queue asks
// its few lanes when it is asked itself. It may have very many lines, so it keeps those in a heap.

// noteOldest follows the changes to a line's messages.
func (s *lineSet) noteOldest(ln *line) {
	if entered, found := ln.Oldest(); found && (entered != ln.entered || !ln.inEntries.Listed()) {
		ln.entered = entered
		s.byEntry.Put(ln)
	}
}

// oldestLine returns the line with the message that entered first, or nil.
func (q *Queue) oldestLine() *line {
	if q.keys == nil || q.keys.byEntry.Len() == 0 {
		return nil
	}
	return q.keys.byEntry.First()
}

// firstEntered returns the Stamp of the message that entered first, whatever its state, or store.Never if there is none.
func (q *Queue) firstEntered() store.Stamp {
	oldest := store.Stamp(store.Never)
	consider := func(entered store.Stamp, found bool) {
		if found {
			oldest = min(oldest, entered)
		}
	}
	for _, l := range q.stored {
		if l != q.delayedInOrder {
			consider(l.Oldest())
		}
	}
	if q.waiting != nil {
		consider(q.waiting.Oldest())
	}
	if ln := q.oldestLine(); ln != nil {
		consider(ln.Oldest())
	}
	return oldest
}

// OldestAge returns how long ago the oldest message entered the queue, whatever its state, or 0 if there is none.
// A delayed message enters when it is due.
func (q *Queue) OldestAge(now int64) time.Duration {
	oldest := q.firstEntered()
	if oldest == store.Never {
		return 0
	}
	return time.Duration(max(now-q.store.TimeOf(oldest), 0)).Truncate(time.Millisecond)
}

// HeadTimestamp returns what RabbitMQ calls the head message's timestamp, or 0 if there is none. That is the lower timestamp
// property of two messages in the highest priority that has any: the first that is ready, and the first that is unacked.
func (q *Queue) HeadTimestamp() (timestamp int64) {
	top := -1
	consider := func(l *lane) {
		priority := int(l.Number() / lanesPerPriority)
		if l.IsEmpty() || priority < top {
			return
		}
		if priority > top {
			top, timestamp = priority, 0
		}
		for _, sentAt := range [...]int64{l.FrontSentAt(), l.HeadSentAt()} {
			if sentAt != 0 && (timestamp == 0 || sentAt < timestamp) {
				timestamp = sentAt
			}
		}
	}
	for _, l := range q.lanes {
		consider(l)
	}
	if ln := q.oldestLine(); ln != nil {
		consider(&ln.lane)
	}
	return timestamp
}
