package bench

import (
	"context"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const streamType = "stream"

var streamed = workload{bodySize: 100, durable: true, window: 1000, ackEvery: 100}

var fromFirst = message.NewTable(field("x-stream-offset", message.String("first")))

func measureStreamWrite(r *run) (Result, error) {
	return r.writeBacklog(streamed.toQueue(r.topology.queue()))
}

func measureStreamRead(r *run) (Result, error) {
	f := streamed.toQueue(r.topology.queue())
	f.arguments = func() message.Table { return fromFirst }
	return r.readBacklog(f)
}

// Audience is consumer groups of one member each, which all read the whole of one stream.
type Audience struct {
	Groups, Connections int // each connection takes an equal share
	Messages            uint64
	BodySize            int    // from 16 to 1,024
	Prefetch            uint16 // one ack covers a tenth of it
	// Rate is how many messages a second are written while the groups read. With 0 all are written first.
	Rate uint64
}

// Measure returns the rate of deliveries, and leaves the stream on the broker.
func (a Audience) Measure(ctx context.Context, broker Broker, progress *Progress) (Result, error) {
	return measure(ctx, a.read, Target{broker, streamType}, Options{}, progress)
}

func (a Audience) read(r *run) (Result, error) {
	name, groups := r.topology.queue(), 0
	f := flow{workload: streamed, key: name, count: a.Messages, rate: a.Rate}
	for range a.Groups / a.Connections {
		f.queues = append(f.queues, name)
	}
	f.bodySize, f.prefetch, f.ackEvery = a.BodySize, a.Prefetch, max(uint64(a.Prefetch)/10, 1)
	f.arguments = func() message.Table {
		groups++
		return fromFirst.With(field("x-consumer-group", message.String(fmt.Sprint("group-", groups))))
	}
	p, err := r.connectProducer(f)
	if err != nil {
		return Result{}, err
	}
	t := traffic{producers: []*producer{p}}
	if a.Rate == 0 {
		if err := t.drive(r.ctx, 0, r.progress); err != nil {
			return Result{}, err
		}
		t.producers = nil
	}
	for range a.Connections {
		c, err := r.connectConsumer(p)
		if err != nil {
			return Result{}, err
		}
		t.consumers = append(t.consumers, c)
	}
	start := clock()
	if err := t.drive(r.ctx, 0, r.progress); err != nil {
		return Result{}, err
	}
	var latency histogram
	for _, c := range t.consumers {
		latency.merge(&c.latency)
	}
	return Result{Rate: perSecond(latency.count, clock()-start), Latency: latency.percentiles(), KeptQueues: r.topology.queues}, nil
}
