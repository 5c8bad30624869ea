package bench

import (
	"context"
	"sync"
)

// run is one scenario under way against one broker.
type run struct {
	Options
	ctx      context.Context
	broker   Broker
	progress *Progress
	topology *topology // nil for MQTT, which declares nothing
	conns    []*conn
}

func startRun(ctx context.Context, target Target, options Options, progress *Progress) (*run, error) {
	r := &run{Options: options, ctx: ctx, broker: target.Broker, progress: progress}
	if target.Broker.mqtt {
		return r, nil
	}
	admin, err := r.dial()
	if err != nil {
		return nil, err
	}
	r.topology = newTopology(ctx, admin, target.QueueType, progress)
	return r, nil
}

// watch tells Options.Watch that the measured part of the run begins.
func (r *run) watch() (stop func()) {
	if r.Watch == nil {
		return func() {}
	}
	return r.Watch()
}

func (r *run) dial() (*conn, error) {
	c, err := r.broker.dial(r.ctx)
	if err == nil {
		r.conns = append(r.conns, c)
	}
	return c, err
}

func (r *run) hangUp() {
	var closing sync.WaitGroup
	for _, c := range r.conns {
		closing.Go(c.close)
	}
	closing.Wait()
	r.conns = nil
}

func (r *run) connectProducer(f flow) (*producer, error) {
	if r.topology.err != nil {
		return nil, r.topology.err
	}
	c, err := r.dial()
	if err != nil {
		return nil, err
	}
	return newProducer(c, f)
}

func (r *run) connectConsumer(source *producer) (*consumer, error) {
	c, err := r.dial()
	if err != nil {
		return nil, err
	}
	return newConsumer(c, source)
}

// stream runs the flows side by side until all that was sent has been received.
func (r *run) stream(flows ...flow) (Result, error) {
	var t traffic
	for _, f := range flows {
		p, err := r.connectProducer(f)
		if err != nil {
			return Result{}, err
		}
		c, err := r.connectConsumer(p)
		if err != nil {
			return Result{}, err
		}
		t.producers, t.consumers = append(t.producers, p), append(t.consumers, c)
	}
	defer r.watch()()
	if err := t.drive(r.ctx, r.Duration, r.progress); err != nil {
		return Result{}, err
	}

	first := t.producers[0]
	var latency histogram
	end := first.start
	for _, c := range t.consumers {
		latency.merge(&c.latency)
		end = max(end, c.lastAt)
	}
	result := Result{
		Rate:           perSecond(latency.count, end-first.start),
		Messages:       latency.count,
		Latency:        latency.percentiles(),
		ConfirmLatency: first.confirms.latency.percentiles(),
	}
	if first.maxDelay > 0 {
		// The time to the last receipt says more about the delays than about the broker.
		result.Rate = first.confirmRate()
	}
	return result, nil
}
