package broker

import (
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// dispatch takes a message from an exchange to its queues, and to the schedule
// of each delayed exchange on the way. See queue.Arrival for insist.
func (b *Batch) dispatch(from *exchangeNode, m message.Message, insist bool) Published {
	due := b.delayedUntil(m)
	blind := b.route(from, m, due > b.now)
	queues, delaying := b.router.Queues, b.router.Delaying
	if m.DeadLettered() {
		queues = slices.DeleteFunc(queues, func(q *Queue) bool { return dlx.Cycles(m, q.spec.Name) })
	}
	result := Published{Routed: len(queues)+len(delaying) > 0}
	for _, x := range delaying {
		result.Scheduled, result.Epoch = b.schedule(schedule.WithDelaySpent(m, due, b.now), x, due), b.Epoch()
	}
	if blind {
		m = m.WithHeaders(message.Field{Name: "BCC"})
	}
	arrival := queue.Arrival{Message: m, SharedID: b.vhost.store.SharedID(m, len(queues)), Insist: insist}
	if len(b.router.Tapped) > 0 {
		b.showTaps(m)
	}
	for _, q := range queues {
		if q.engine == nil {
			b.post(q, store.Entry{Message: m, Deadline: mailbox.DeadlineOf(m, b.now), SharedID: arrival.SharedID}, &result)
			continue
		}
		b.lock(q)
		accepted := q.engine.Enqueue(arrival, b.now, &b.effects)
		if q.engine.Persists(m) {
			result.Epoch = b.Epoch()
		}
		q.mu.Unlock()
		if accepted {
			result.copies++
		} else {
			result.Refused = true
		}
	}
	return result
}

// hasRoute reports whether dispatch would find the message somewhere to go.
// The answer holds until the batch ends, since topology changes only outside it.
func (b *Batch) hasRoute(from *exchangeNode, m message.Message) bool {
	b.route(from, m, b.delayedUntil(m) > b.now)
	takes := func(q *Queue) bool { return !m.DeadLettered() || !dlx.Cycles(m, q.spec.Name) }
	return len(b.router.Delaying) > 0 || slices.ContainsFunc(b.router.Queues, takes)
}

// delayedUntil returns until when the message would wait at a delayed exchange, or 0.
func (b *Batch) delayedUntil(m message.Message) (due int64) {
	if delay := m.Headers().Get(schedule.Delay); delay.Present() {
		due, _ = schedule.DueAfter(schedule.Delay, delay, b.now) // a bad value is no delay: there is no publisher left to tell
	}
	return due
}

// route fills b.router, and reports whether the message has a BCC header.
func (b *Batch) route(from *exchangeNode, m message.Message, delayed bool) (blind bool) {
	blind = b.gatherKeys(m)
	b.router.Route(b.vhost.exchanges, from, m, b.keys, delayed)
	return blind
}

// gatherKeys fills b.keys with the message's key and those in its CC and BCC headers.
// An MQTT user property of such a name is text, not an array, and means nothing here.
func (b *Batch) gatherKeys(m message.Message) (blind bool) {
	b.keys = append(b.keys[:0], m.FullKey())
	for name, value := range m.Headers().All() {
		if name != "CC" && name != "BCC" || value.Tag() != message.TagArray || m.KeyAlone() {
			continue
		}
		blind = blind || name == "BCC"
		for item := range value.Items() {
			if key, _ := item.Text(); item.Tag() == message.TagString {
				b.keys = append(b.keys, key)
			}
		}
	}
	return blind
}
