package harness

import (
	"fmt"
	"time"
)

// FIFOIdentity is what the broker calls a message of a FIFO queue.
type FIFOIdentity struct {
	MessageID string
	Sequence  uint64
}

// FIFOSend is an answer of success to the send of one job, whose key is its group.
type FIFOSend struct {
	Job
	FIFOIdentity
}

// FIFOMessage is one message in the answer to a receive.
type FIFOMessage struct {
	Job
	FIFOIdentity
	// Sending differs for each time that a job was sent.
	Sending int
	// Receives is its ApproximateReceiveCount.
	Receives int
	// Done says that the worker went on to delete it, and not to give it back.
	Done bool
}

// FIFOReceive is a receive that returned messages.
type FIFOReceive struct {
	Began    time.Duration
	Messages []FIFOMessage
}

// FIFOHistory is what SQS clients saw of one FIFO queue. Times count from the start of the traffic.
type FIFOHistory struct {
	Sends []FIFOSend
	// Receives are in the order in which they were noted, each before any of its messages was deleted or given back.
	Receives []FIFOReceive
	// Deleted has the time at which a job's delete was first answered with success.
	Deleted map[Job]time.Duration
}

// Check wants each job queued once, and handled in its group's order. It is stricter than JobHistory's, since
// an SQS call is answered only after its commit: no fault may undo a delete, or the count of a receive.
func (h *FIFOHistory) Check() error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	identities := map[Job]FIFOIdentity{}
	identify := func(job Job, as FIFOIdentity) {
		if first, known := identities[job]; known && first != as {
			fault("%v is known both as %v and as %v", job, first, as)
		}
		identities[job] = as
	}
	for _, s := range h.Sends {
		identify(s.Job, s.FIFOIdentity)
	}

	type count struct {
		Job
		receives int
	}
	done, sendings, counted := map[Job]bool{}, map[Job]int{}, map[count]bool{}
	for _, r := range h.Receives {
		ahead := map[Job]bool{} // in this answer
		for _, m := range r.Messages {
			identify(m.Job, m.FIFOIdentity)
			sending, seen := sendings[m.Job]
			deletedAt, deleted := h.Deleted[m.Job]
			switch {
			case seen && sending != m.Sending:
				fault("%v was queued twice", m.Job)
			case deleted && deletedAt < r.Began:
				fault("%v came after its delete", m.Job)
			case counted[count{m.Job, m.Receives}]:
				fault("%v came twice with the receive count %d", m.Job, m.Receives)
			case m.Number > 0 && !done[m.previous()] && !ahead[m.previous()]:
				fault("%v came before the delete of the one ahead of it", m.Job)
			case ahead[Job{m.Key, m.Number + 1}]:
				fault("%v came behind a later one, in one answer", m.Job)
			}
			sendings[m.Job], counted[count{m.Job, m.Receives}], ahead[m.Job] = m.Sending, true, true
			done[m.Job] = done[m.Job] || m.Done
		}
	}

	for job, identity := range identities {
		if before, known := identities[job.previous()]; known && before.Sequence >= identity.Sequence {
			fault("%v has the sequence number %d, after %d", job, identity.Sequence, before.Sequence)
		}
	}
	for _, s := range h.Sends {
		if !done[s.Job] {
			fault("%v was sent, and is lost", s.Job)
		}
	}
	return summarise(faults)
}

func (j Job) previous() Job { return Job{j.Key, j.Number - 1} }
