package shard

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

// origin is what dispatch needs to know of where a message comes from.
type origin struct {
	// publisher is the id of the MQTT client that has just published it, or empty.
	publisher string
	// insist is for a message whose publisher can no longer be told of a refusal. A full queue holds it until there is room.
	insist bool
	// run is for a run of a series, which also insists.
	run bool
}

// dispatch takes a message from an exchange to its destinations, and to the schedule of each
// delayed exchange on the way. It counts the copies that destinations took. If one refuses it,
// the caller must call routeUnstored.
func (b *Batch) dispatch(from *Exchange, m message.Message, o origin) (result Published, copies int) {
	var due int64
	var blind bool
	if m.Properties().Has(message.Headers) {
		due = b.delayedUntil(m)
		blind = b.route(from, m, due > b.now)
	} else { // it has one key and no delay, which saves two searches
		b.keys = append(b.keys[:0], m.FullKey())
		b.router.Route(b.vhost.exchanges, from, m, b.keys, false)
	}
	destinations, delaying := b.router.Queues, b.router.Delaying
	if m.DeadLettered() {
		destinations = b.withoutLoops(destinations, m, o.insist)
	}
	result.Routed = len(destinations)+len(delaying) > 0
	stored := len(delaying) > 0
	for _, x := range delaying {
		result.Scheduled = b.schedule(schedule.WithDelaySpent(m, due, b.now), x, due)
	}
	if blind {
		m = m.WithHeaders(message.Field{Name: "BCC"})
	}
	sharedID := b.vhost.shard.store.SharedID(m, len(destinations))
	arrival := queue.Arrival{Message: m, SharedID: sharedID, Insist: o.insist, Run: o.run}
	b.publisher = o.publisher
	if len(b.router.Tapped) > 0 {
		b.showTaps(arrival)
	}
	var forHolders holderCopy
	for _, to := range destinations {
		offered := arrival
		if sharedID != 0 {
			offered = forHolders.choose(b, to, arrival, len(destinations))
		}
		acceptance := to.Accept(b, offered)
		if acceptance.Taken {
			copies++
		} else {
			result.Remarks = result.with(acceptance.Remarks)
		}
		stored = stored || acceptance.Stored
	}
	if stored {
		result.Ticket = b.Ticket()
	}
	return result, copies
}

// Publisher is for a Destination. It returns the id of the MQTT client that has just published the message, or "".
func (b *Batch) Publisher() string { return b.publisher }

// hasRoute reports whether dispatch would find the message somewhere to go.
// The answer holds until the batch ends, since topology changes only outside it.
func (b *Batch) hasRoute(from *Exchange, m message.Message) bool {
	b.route(from, m, b.delayedUntil(m) > b.now)
	takes := func(to *Endpoint) bool { return !cycles(m, to) }
	return len(b.router.Delaying) > 0 || slices.ContainsFunc(b.router.Queues, takes)
}

// delayedUntil returns until when the message would wait at a delayed exchange, or 0.
func (b *Batch) delayedUntil(m message.Message) (due int64) {
	if delay := m.Headers().Get(schedule.Delay); delay.Present() {
		// A publisher has been told of a bad value already. A dead letter has nobody to tell, and goes without delay.
		due, _ = schedule.DueAfter(schedule.Delay, delay, b.now)
	}
	return due
}

// route fills b.keys and b.router, and reports whether the message has a BCC header.
func (b *Batch) route(from *Exchange, m message.Message, delayed bool) (blind bool) {
	b.keys, blind = appendKeys(b.keys[:0], m)
	b.router.Route(b.vhost.exchanges, from, m, b.keys, delayed)
	return blind
}

// appendKeys appends the message's key and those in its CC and BCC headers, and reports whether it has
// the latter. An MQTT user property of such a name is text, not an array, and means nothing here.
func appendKeys(keys []string, m message.Message) (_ []string, blind bool) {
	keys = append(keys, m.FullKey())
	for name, value := range m.Headers().All() {
		if name != "CC" && name != "BCC" || value.Tag() != message.TagArray || m.KeyAlone() {
			continue
		}
		blind = blind || name == "BCC"
		for item := range value.Items() {
			if key, _ := item.Text(); item.Tag() == message.TagString {
				keys = append(keys, key)
			}
		}
	}
	return keys, blind
}

// Explain returns the queues that a message would reach, in order of name, and
// the steps that lead there. It publishes nothing.
func (a *Actor) Explain(m message.Message) (queues []string, steps []exchange.Step, err error) {
	mayRead := a.account.JudgeRight(access.Read, "exchange", m.Exchange())
	batch := a.NewBatch()
	batch.Enter()
	defer batch.End()
	x, missing := a.vhost.exchanges.Lookup(m.Exchange())
	if err := cmp.Or(mayRead.Err(), missing); err != nil {
		return nil, nil, err
	}
	batch.route(x, m, false)
	for _, to := range batch.router.Queues {
		if q, ok := to.Queue(); ok {
			queues = append(queues, q.spec.Name)
		}
	}
	findSteps := a.vhost.exchanges.Explain(x, m, batch.keys)
	batch.End()
	slices.Sort(queues)
	return queues, findSteps(), nil
}
