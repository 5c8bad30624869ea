package shard

import (
	"github.com/cairnmq/cairnmq/queue"
)

// refusals is when a queue or a stream last warned of refusing ids. The driver's lock guards it.
type refusals struct{ idsWarning warning }

// turnAway returns the answer for a message that was not admitted, and that would persist or not.
func (r *refusals) turnAway(b *Batch, q *Queue, admission queue.Admission, persists bool) Acceptance {
	switch admission {
	case queue.Repeat:
		// The first may be persistent although this one is not, and not be on disk yet.
		return Acceptance{Remarks: Remarks{Repeat: true}, Stored: q.Stored()}
	case queue.NoRoomForID:
		r.idsWarning.log(b, q, idsFull) // It gives the reason that AMQP's nack cannot.
	}
	// Even a refusal waits for the commit, which may have the message as a dead letter.
	return Acceptance{Remarks: Remarks{Refused: true, IDsFull: admission == queue.NoRoomForID}, Stored: persists}
}

const idsFull = "a queue refuses messages with new ids, because it has no memory left to remember them: " +
	"shorten its de-duplication window, consume it, or raise --memory-limit"

// Refusal says why a message was Refused.
func (r Remarks) Refusal() string {
	if r.IDsFull {
		return idsFull
	}
	return "a queue refused the message: it is full"
}

// holderCopy is the form of a shared message for the queues in which it will hold its id.
// Without it each of those would make and store a copy of its own.
type holderCopy struct{ queue.Arrival }

// choose returns the form of an arrival that suits a destination, which is one of so many.
func (c *holderCopy) choose(b *Batch, to *Endpoint, a queue.Arrival, destinations int) queue.Arrival {
	// This needs no lock, since a queue's settings change only while the gate is held exclusively.
	if engine, isQueue := to.Destination.(*queueEngine); !isQueue || !engine.WouldHoldID(a.Message) {
		return a
	}
	if c.SharedID == 0 {
		c.Arrival = queue.Arrival{Message: a.Message.WithHoldsID(true), Insist: a.Insist, Run: a.Run}
		c.SharedID = b.vhost.shard.store.SharedID(c.Message, destinations)
	}
	return c.Arrival
}
