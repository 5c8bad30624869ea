package shard

import "github.com/cairnmq/cairnmq/internal/base/message"

// Offer is Publish for a caller that offers a refused message again and again. If a queue is full, it does nothing. A publish
// would give a copy to the other queues each time, and so would a queue that dead-letters what it refuses.
func (b *Batch) Offer(m message.Message, mandatory bool) (Published, error) {
	x, due, _, err := b.check(m)
	if err != nil {
		return Published{}, err
	}
	if due <= b.now {
		b.route(x, m, b.delayedUntil(m) > b.now)
		for _, to := range b.router.Queues {
			if q, isQueue := to.Queue(); isQueue && b.wouldRefuse(q, m) {
				return refusedWhole(), nil
			}
		}
	}
	return b.Publish(m, mandatory)
}

func (b *Batch) wouldRefuse(q *Queue, m message.Message) bool {
	target, isQueue := q.engine.(*queueEngine)
	if !isQueue {
		return false
	}
	b.Lock(&q.driver)
	defer q.driver.Unlock()
	return target.WouldRefuse(m, b.now, &b.effects)
}

func refusedWhole() Published { return Published{Routed: true, Remarks: Remarks{Refused: true}} }
