package amqp

import (
	"container/list"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// waitList is the consumers that have refused a delivery for one reason, and that their queues pass over until they are resumed.
//
// The outbox's lock guards it. Invariant: a consumer is in one list at most, and in none once it has
// ended. The reason may last for ever, so a list would otherwise keep every consumer that came and went.
type waitList struct{ consumers list.List }

func (w *waitList) add(c *consumer) {
	c.stopWaiting()
	c.waitingIn, c.place = w, w.consumers.PushBack(c)
}

func (c *consumer) stopWaiting() {
	if c.waitingIn != nil {
		c.waitingIn.consumers.Remove(c.place)
		c.waitingIn, c.place = nil, nil
	}
}

// takeAll empties the list, and returns the subscriptions in the order in which to resume them. The one that
// was refused first comes last: it is the one that used up the room, and would take all of it again.
func (w *waitList) takeAll() []*broker.Subscription {
	if w.consumers.Len() == 0 {
		return nil
	}
	w.consumers.MoveToBack(w.consumers.Front())
	taken := make([]*broker.Subscription, 0, w.consumers.Len())
	for w.consumers.Len() > 0 {
		c := w.consumers.Front().Value.(*consumer)
		c.stopWaiting()
		taken = append(taken, c.subscription)
	}
	return taken
}

func resumeAll(batch *broker.Batch, subscriptions []*broker.Subscription) {
	for _, s := range subscriptions {
		batch.Resume(s)
	}
}
