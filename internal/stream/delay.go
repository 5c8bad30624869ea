package stream

import (
	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// A member that wants to retry a message later could keep it unsettled meanwhile. But to keep
// order it has a prefetch of 1, and so all its partitions would wait. Instead it returns the
// message at once, and the one partition waits here. The wait belongs to the group's cursor, so it
// holds for a new owner too. It is not stored: after a restart the message comes again at once.

func newDelays() heap.Heap[*cursor] {
	return heap.New(
		func(a, b *cursor) bool { return a.delayedUntil < b.delayedUntil },
		func(c *cursor) *heap.Position { return &c.inDelays })
}

// DelayPartition keeps a group from getting anything of a delivery's partition before a time. It
// is called before the Settle that returns the delivery. Of two delays, the later end holds. It
// does nothing outside a group, or if the delivery has been taken back or its group moved.
func (s *Stream) DelayPartition(consumer *queue.Consumer, ref queue.Ref, until int64) {
	r := s.reader(consumer)
	if r == nil {
		return
	}
	held := r.slots[ref.Slot]
	if c := held.cursor; c != nil && !held.void && (!c.inDelays.Listed() || until > c.delayedUntil) {
		c.delayedUntil = until
		s.delays.Put(c)
	}
}

// endDelays returns the end of the next delay, which has passed if the work was cut short.
func (s *Stream) endDelays(now int64) int64 {
	for steps := 0; s.delays.Len() > 0; steps += stepsPerDelay {
		c := s.delays.First()
		if c.delayedUntil > now || steps >= maxSteps {
			return c.delayedUntil
		}
		s.delays.Remove(c)
		s.relist(c, now)
	}
	return store.Never
}
