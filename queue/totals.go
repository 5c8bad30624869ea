package queue

import "github.com/cairnmq/cairnmq/dlx"

// Totals counts what a queue has done since the broker started.
type Totals struct {
	// Published entered the queue. Refused did not, for a length limit.
	Published, Refused int64
	// These are deliveries to consumers, and answers to Get, by whether they need an ack.
	Delivered, DeliveredAutoAck int64
	Got, GotAutoAck, GotEmpty   int64
	Redelivered, Acked          int64
	// Retried went to wait for a retry.
	Retried int64
	// Repeats were dropped, because their ids had been seen.
	Repeats int64
	// Limited is the time in which a consumer had room, and a limit kept the ready messages from it.
	Limited Limited
	// Missed were for an MQTT client that had no room for them.
	Missed int64
	// Absent came at QoS 0 for an MQTT client that was away. Abandoned were left when its session ended.
	Absent, Abandoned int64
	// The queue gave up on these, with a dead-letter exchange or without.
	DeadLettered, Dropped Deaths
}

// Deaths counts messages by why a queue gave up on them.
type Deaths struct{ Rejected, Expired, MaxLen, DeliveryLimit int64 }

// Sum returns the deaths for all reasons.
func (d Deaths) Sum() int64 { return d.Rejected + d.Expired + d.MaxLen + d.DeliveryLimit }

func (d *Deaths) add(other Deaths) {
	d.Rejected += other.Rejected
	d.Expired += other.Expired
	d.MaxLen += other.MaxLen
	d.DeliveryLimit += other.DeliveryLimit
}

// Add includes another queue's totals.
func (t *Totals) Add(other Totals) {
	t.Published += other.Published
	t.Refused += other.Refused
	t.Delivered += other.Delivered
	t.DeliveredAutoAck += other.DeliveredAutoAck
	t.Got += other.Got
	t.GotAutoAck += other.GotAutoAck
	t.GotEmpty += other.GotEmpty
	t.Redelivered += other.Redelivered
	t.Acked += other.Acked
	t.Retried += other.Retried
	t.Repeats += other.Repeats
	t.Limited.add(other.Limited)
	t.Missed += other.Missed
	t.Absent += other.Absent
	t.Abandoned += other.Abandoned
	t.DeadLettered.add(other.DeadLettered)
	t.Dropped.add(other.Dropped)
}

// TotalsAt returns what the queue has done, with the time so far at a limit that it is still at.
func (q *Queue) TotalsAt(now int64) Totals {
	totals := q.totals
	totals.Limited.add(q.limitedSoFar(now))
	return totals
}

func (q *Queue) countDeath(reason dlx.Reason) {
	deaths := &q.totals.Dropped
	if q.settings.deadLetters {
		deaths = &q.totals.DeadLettered
	}
	switch reason {
	case dlx.Rejected:
		deaths.Rejected++
	case dlx.Expired:
		deaths.Expired++
	case dlx.MaxLen:
		deaths.MaxLen++
	case dlx.DeliveryLimit:
		deaths.DeliveryLimit++
	}
}

// Counts says where a queue's messages are. None is counted twice.
type Counts struct {
	Ready, Unacked int64
	// Delayed are waiting for a retry, or for the end of a delay.
	Delayed int64
	// Held are waiting for room in the queue.
	Held int64
	// Stranded are dead letters that are waiting for a route.
	Stranded int64
}

// Counts returns how many messages the queue has in each state.
func (q *Queue) Counts() Counts {
	ready, _ := q.Ready()
	delayed := q.delayed() + length(q.delayedInOrder)
	return Counts{Ready: ready, Unacked: q.unacked(), Delayed: delayed, Held: length(q.held), Stranded: length(q.letters)}
}

func (q *Queue) unacked() int64 {
	count, _ := q.unrevived()
	count -= int64(len(q.dying) + len(q.leaving))
	for _, l := range q.lanes {
		count += l.Unsettled() - int64(l.returnedCount())
	}
	if q.keys != nil {
		count += q.keys.parked.taken
	}
	return count
}

// DeadLetters returns how many of the ready messages the broker has dead-lettered. It reports
// false while it is still counting those that were stored without a count.
func (q *Queue) DeadLetters() (count int64, complete bool) {
	complete = true
	for _, l := range q.lanes {
		waiting, counted := l.readyDeadLetters()
		count, complete = count+waiting, complete && counted
	}
	if q.keys != nil {
		count += q.keys.parked.deadLetters
	}
	return count, complete
}

// UnackedBytes returns the body bytes of the messages that Counts has as Unacked.
func (q *Queue) UnackedBytes() (bytes int64) {
	_, bytes = q.unrevived()
	for _, l := range q.lanes {
		_, taken := l.unacked()
		bytes += taken
	}
	if q.keys != nil {
		bytes += q.keys.parked.takenBytes
	}
	for _, next := range q.dying {
		bytes -= next.ref.BodySize()
	}
	for _, next := range q.leaving {
		bytes -= next.ref.BodySize()
	}
	return bytes
}

// Add includes another queue's counts.
func (c *Counts) Add(other Counts) {
	c.Ready += other.Ready
	c.Unacked += other.Unacked
	c.Delayed += other.Delayed
	c.Held += other.Held
	c.Stranded += other.Stranded
}
