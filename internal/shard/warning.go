package shard

import "time"

// warningPause is the least time between two lines of the log that say the same of one queue.
const warningPause = int64(time.Minute)

const keysFull = "a queue starts no new key, because the memory for keys is full: " +
	"consume or purge the queues that have many keys waiting, or raise --memory-limit"

// warning is when a queue or a stream last warned of one thing. The driver's lock guards it.
type warning struct{ loggedAt int64 }

// log leaves the writing to a task, outside the gate.
func (w *warning) log(b *Batch, q *Queue, text string) {
	if since := b.now - w.loggedAt; -warningPause < since && since < warningPause {
		return
	}
	w.loggedAt = b.now
	s := q.vhost.shard
	s.tasks.NewTask(func() {
		s.log.Warn().Str("vhost", q.vhost.name).Str("queue", q.spec.Name).Msg(text)
	}).Wake()
}

// unboundConsumers counts those that escape a limit on concurrency, because they need no acks.
func (q *Queue) unboundConsumers() (count int) {
	for sub := range q.subscriptions {
		if q.isUnbound(sub.consumer) {
			count++
		}
	}
	return count
}

// warnOfUnbound follows a policy that may have limited a queue's concurrency.
func (c *Change) warnOfUnbound(q *Queue) {
	if count := q.unboundConsumers(); count > 0 {
		c.Outside(func() {
			c.shard.log.Warn().Str("vhost", q.vhost.name).Str("queue", q.spec.Name).Int("consumers", count).
				Msg("a policy limits the concurrency of a queue whose consumers do not ack, so the limit does not bind them: turn their automatic acks off")
		})
	}
}
