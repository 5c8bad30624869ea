package harness

import (
	"context"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Beside its orders, a Shop has a queue of jobs with keys and a window. Each publisher has keys
// of its own, and after a lost connection it sends again all that was not confirmed. Two
// workers share the queue, and fail some jobs once, which then wait for a retry.

const (
	jobQueue         = "jobs"
	keysPerPublisher = 3
	jobsInFlight     = 50
)

func (s *Shop) startJobs(publishing, consuming context.Context) {
	s.declare(jobQueue, `{"x-key-concurrency": 1, "x-deduplication-window": 3600000,
		"x-delayed-retry-type": "all", "x-delayed-retry-min": 20, "x-delayed-retry-max": 20}`)
	for i := range s.Nodes {
		p := &jobPublisher{shop: s, firstKey: i * keysPerPublisher}
		s.publishers.Go(func() { s.keepConnected(publishing, i, 0, func(ch *amqp.Channel) { p.publish(publishing, ch) }) })
	}
	for i := range 2 {
		s.consumers.Go(func() { s.keepConnected(consuming, i, 1, func(ch *amqp.Channel) { s.work(consuming, ch) }) })
	}
}

// jobPublisher numbers its jobs from 0, and gives each to the next of its keys.
type jobPublisher struct {
	shop     *Shop
	firstKey int
	// All jobs before confirmed have been confirmed, and all before sent have been sent.
	confirmed, sent, sendings int
}

func (p *jobPublisher) job(n int) Job {
	return Job{p.firstKey + n%keysPerPublisher, n / keysPerPublisher}
}

func (p *jobPublisher) publish(ctx context.Context, channel *amqp.Channel) {
	if channel.Confirm(false) != nil {
		return
	}
	// The confirm of the last is taken for lost too, so that every new connection brings a repeat.
	first := max(p.confirmed-1, 0)
	var waiting []*amqp.DeferredConfirmation // from first on
	for ctx.Err() == nil {
		for len(waiting) > 0 && (len(waiting) == jobsInFlight || waiting[0].Acked()) {
			if !waiting[0].Wait() {
				return
			}
			p.noteConfirm(first)
			first, waiting = first+1, waiting[1:]
		}
		confirm, err := p.send(channel, first+len(waiting))
		if err != nil {
			return
		}
		waiting = append(waiting, confirm)
	}
}

func (p *jobPublisher) send(channel *amqp.Channel, n int) (*amqp.DeferredConfirmation, error) {
	if n < p.sent {
		p.shop.locked(func() { p.shop.jobs.Resent++ })
	} else {
		time.Sleep(10 * time.Millisecond)
	}
	job := p.job(n)
	p.sent, p.sendings = max(p.sent, n+1), p.sendings+1
	return channel.PublishWithDeferredConfirm("", jobQueue, false, false, amqp.Publishing{
		DeliveryMode: amqp.Persistent, MessageId: job.String(), Headers: amqp.Table{"x-partition-key": fmt.Sprint(job.Key)},
		Body: fmt.Append(nil, job.Key, job.Number, p.sendings),
	})
}

func (p *jobPublisher) noteConfirm(n int) {
	if n == p.confirmed {
		p.confirmed++
		p.shop.locked(func() { p.shop.jobs.Confirmed = append(p.shop.jobs.Confirmed, p.job(n)) })
	}
}

func (s *Shop) work(ctx context.Context, channel *amqp.Channel) {
	if channel.Qos(10, 0, false) != nil {
		return
	}
	deliveries, err := channel.ConsumeWithContext(ctx, jobQueue, "", false, false, false, false, nil)
	if err != nil {
		return
	}
	var number int
	s.locked(func() { s.channels++; number = s.channels })
	for d := range deliveries {
		got := JobDelivery{Channel: number, Redelivered: d.Redelivered}
		if _, err := fmt.Sscan(string(d.Body), &got.Key, &got.Number, &got.Sending); err != nil {
			s.T.Errorf("a job has the body %q", d.Body)
		}
		got.Acked = d.Redelivered || got.Number%7 != 0
		s.locked(func() { s.jobs.Deliveries = append(s.jobs.Deliveries, got) })
		// A failure of either ends the deliveries too.
		if got.Acked {
			_ = d.Ack(false)
		} else {
			_ = d.Reject(true)
		}
	}
}
