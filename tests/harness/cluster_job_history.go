package harness

import "fmt"

// Job is a message's id. The jobs of a key are numbered from 0, in the order of their first publishes.
type Job struct{ Key, Number int }

func (j Job) String() string { return fmt.Sprintf("job %d of key %d", j.Number, j.Key) }

// JobDelivery is one delivery in a JobHistory.
type JobDelivery struct {
	Job
	// Sending differs for each time that a job was published.
	Sending     int
	Channel     int
	Redelivered bool
	// Acked says that the worker went on to ack it, and not to reject it.
	Acked bool
}

// JobHistory is what clients saw of a queue with a window, and a concurrency of 1 for each key.
type JobHistory struct {
	Confirmed []Job
	Resent    int
	// Deliveries are in the order in which they were noted, each before its ack or its rejection was sent.
	Deliveries []JobDelivery
}

// Check wants each job queued once, and handled in its key's order. A new leader may go back to
// a job whose ack was not committed, but it serves new channels, so no one channel sees a key go back.
func (h *JobHistory) Check() error {
	var faults []error
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	acked, cameAsNew, sendings := map[Job]bool{}, map[Job]bool{}, map[Job]int{}
	type view struct{ channel, key int }
	latest := map[view]int{}
	for _, d := range h.Deliveries {
		sending, seen := sendings[d.Job]
		switch {
		case seen && sending != d.Sending:
			fault("%v was queued twice", d.Job)
		case cameAsNew[d.Job] && !d.Redelivered:
			fault("%v came again as new", d.Job)
		case d.Number > 0 && !acked[Job{d.Key, d.Number - 1}]:
			fault("%v came before the ack of the one ahead of it", d.Job)
		case d.Number < latest[view{d.Channel, d.Key}]:
			fault("%v came after a later one, on one channel", d.Job)
		}
		sendings[d.Job], latest[view{d.Channel, d.Key}] = d.Sending, d.Number
		acked[d.Job], cameAsNew[d.Job] = acked[d.Job] || d.Acked, cameAsNew[d.Job] || !d.Redelivered
	}
	for _, job := range h.Confirmed {
		if !acked[job] {
			fault("%v was confirmed, and is lost", job)
		}
	}
	return summarise(faults)
}
