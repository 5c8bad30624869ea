package bench

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

func filling(backlog func(*run) flow) func(*run) (Result, error) {
	return func(r *run) (Result, error) { return r.writeBacklog(backlog(r)) }
}

func draining(backlog func(*run) flow) func(*run) (Result, error) {
	return func(r *run) (Result, error) { return r.readBacklog(backlog(r)) }
}

func (r *run) backlog() flow {
	if r.Scale > 1 {
		return r.spread(r.Scale)
	}
	return durable.toQueue(r.topology.queue())
}

func (r *run) backlogOfOrders() flow {
	f := r.backlog()
	f.orders = true
	return f
}

func (r *run) backlogOverQueues() flow { return r.spread(cmp.Or(r.Scale, busyQueues)) }

// backlogWithTTLs gives each message its own, from 20 minutes to 2 hours. All have seven digits in milliseconds.
func (r *run) backlogWithTTLs() flow {
	const shortest, longest = 20 * time.Minute, 2 * time.Hour
	f := durable.toQueue(r.topology.queue())
	f.placeholder = "???????"
	f.properties = f.properties.WithText(message.Expiration, f.placeholder)
	f.vary = func(placeholder []byte, _ uint64) time.Duration {
		putDigits(placeholder, uint64((shortest + rand.N(longest-shortest)).Milliseconds()))
		return 0
	}
	return f
}

func (r *run) writeBacklog(f flow) (Result, error) {
	defer r.watch()()
	p, err := r.fill(f)
	if err != nil {
		return Result{}, err
	}
	return r.backlogResult(p), nil
}

// readBacklog writes a backlog of its own, so that it can run alone. It reports
// no latency, which would only be the time that a message lay in the queue.
func (r *run) readBacklog(f flow) (Result, error) {
	p, err := r.fill(f)
	if err != nil {
		return Result{}, err
	}
	if r.Filled != nil {
		r.Filled(p.confirmRate())
	}
	defer r.watch()()
	c, err := r.connectConsumer(p)
	if err != nil {
		return Result{}, err
	}
	if err := (traffic{consumers: []*consumer{c}}).drive(r.ctx, r.Duration, r.progress); err != nil {
		return Result{}, err
	}
	return Result{Rate: perSecond(r.Messages, c.lastAt-c.subscribedAt), Messages: r.Messages}, nil
}

// fill publishes the backlog with no consumer, and waits until all of it is confirmed.
func (r *run) fill(f flow) (*producer, error) {
	f.count = r.Messages
	p, err := r.connectProducer(f)
	if err != nil {
		return nil, err
	}
	return p, traffic{producers: []*producer{p}}.drive(r.ctx, r.Duration, r.progress)
}

func (r *run) backlogResult(p *producer) Result {
	result := Result{Rate: p.confirmRate(), Messages: r.Messages}
	if r.Keep {
		result.KeptQueues, result.KeptExchanges = r.topology.queues, r.topology.exchanges
	}
	return result
}
