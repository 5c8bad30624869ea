package amqp

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// listStep is how many deliveries are copied in one hold of the outbox's lock, which a queue may be waiting for inside the gate.
const listStep = 1024

// Unsettled makes a connection a broker.DeliveryHolder.
func (c *connection) Unsettled(visit func(broker.Unsettled)) {
	var channels []*channel
	c.out.locked(func() { channels = slices.Collect(maps.Values(c.channels)) })
	var step, inTransaction []unackedEntry
	for _, ch := range channels {
		show := func(entries []unackedEntry) {
			for _, e := range entries {
				if !isHole(e) {
					visit(broker.Unsettled{From: e.from, Ref: e.ref, Since: e.deliveredAt, Channel: int(ch.id)})
				}
			}
		}
		for next := uint64(0); ; next = step[len(step)-1].tag + 1 {
			c.out.locked(func() { step, inTransaction = ch.unacked.appendFrom(step[:0], next), ch.settledInTransactionLocked() })
			show(step)
			if len(step) < listStep {
				break
			}
		}
		show(inTransaction)
	}
}

// appendFrom adds up to listStep entries from a tag on, holes included.
func (u *unacked) appendFrom(to []unackedEntry, tag uint64) []unackedEntry {
	rest := u.entries[u.start:]
	first, _ := slices.BinarySearchFunc(rest, tag, func(e unackedEntry, tag uint64) int { return cmp.Compare(e.tag, tag) })
	return append(to, rest[first:min(first+listStep, len(rest))]...)
}

// settledInTransactionLocked returns the deliveries that stay unacked in their queues until the next commit.
func (ch *channel) settledInTransactionLocked() []unackedEntry {
	if ch.transaction == nil {
		return nil
	}
	return ch.transaction.settled
}
