package shard

import "github.com/cairnmq/cairnmq/queue"

// Destination is where routing takes a message: a queue, a stream, an MQTT session, a group
// of such sessions, or a tap.
type Destination interface {
	// Accept offers it a copy, within an open batch.
	Accept(b *Batch, a queue.Arrival) Acceptance
}

// Acceptance is what a Destination did with its copy.
type Acceptance struct {
	// Taken is true if it has the copy.
	Taken bool
	Remarks
	// Stored is true if a confirm has to wait for the batch's commit.
	Stored bool
}

// Remarks are what a publisher is told of the destinations that did not take its message. The others have it.
type Remarks struct {
	// Refused is true if one was full, and IDsFull if what that had no room for was the message's id.
	Refused, IDsFull bool
	// Repeat is true if one dropped the message, because it has had another with that id.
	Repeat bool
	// Kept is true if the message was dropped, as it asked, because another waits under its name.
	Kept bool
}

func (r Remarks) with(other Remarks) Remarks {
	return Remarks{r.Refused || other.Refused, r.IDsFull || other.IDsFull, r.Repeat || other.Repeat, r.Kept}
}

// Endpoint is a Destination as the graph of exchanges knows it. The graph hashes
// and compares what it finds, and that is quicker for a pointer than for an interface.
type Endpoint struct{ Destination }

// Queue returns the queue or stream that the endpoint stands for, if it stands for one.
func (e *Endpoint) Queue() (*Queue, bool) {
	if engine, ok := e.Destination.(engine); ok {
		return engine.queue(), true
	}
	return nil, false
}
