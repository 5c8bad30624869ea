package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A queue with a rate limit and no burst may get ahead of an even pace by LateTimer, in any
// span of time. Its consumers see each delivery some time after it was made, and one that is
// seen late makes those that follow look early. That cannot happen to a span which starts
// before the first consumer does, so only those spans fail a run. Of all the others the worst
// is reported, together with how late this process has been.

const (
	limitedRate      = 10_000
	limitedConsumers = 8

	// LateTimer is the time for which a rate limit may make up.
	LateTimer = 10 * time.Millisecond
)

// measureLimit has several consumers empty a backlog that lasts for the run's duration at the queue's limit.
func measureLimit(r *run) (Result, error) {
	rate := cmp.Or(r.Rate, limitedRate)
	f := durableSmall.toQueue(r.topology.queue(field("x-rate-limit", message.Int(int64(rate)))))
	f.ackEvery, f.timed = 1, true
	r.Messages = 1 + max(uint64(float64(rate)*r.Duration.Seconds()), 1)
	p, err := r.fill(f)
	if err != nil {
		return Result{}, err
	}
	consumers := make([]*consumer, limitedConsumers)
	var workers []worker
	for i := range consumers {
		conn, err := r.dial()
		if err != nil {
			return Result{}, err
		}
		c, err := prepareConsumer(conn, p)
		if err != nil {
			return Result{}, err
		}
		consumers[i], workers = c, append(workers, worker{&conn.link, []task{c.subscribeAndListen}})
	}
	var stalled time.Duration
	workers[0].tasks = append(workers[0].tasks, watchStalls(&stalled))
	start := clock()
	defer r.watch()()
	err = drive(r.ctx, workers, func() status {
		s := status{sent: r.Messages, confirmed: r.Messages, patience: stallTimeout}
		for _, c := range consumers {
			s.received += c.received.Load()
		}
		s.done = s.received >= s.sent
		return s
	}, r.progress)
	if err != nil {
		return Result{}, err
	}
	arrivals, err := mergeArrivals(consumers, r.Messages)
	if err != nil {
		return Result{}, err
	}
	ahead, err := checkPace(arrivals, start, rate)
	return Result{
		Rate: perSecond(r.Messages-1, arrivals[len(arrivals)-1]-arrivals[0]), Messages: r.Messages,
		Ahead: milliseconds(ahead), Stalled: milliseconds(stalled),
	}, err
}

// subscribeAndListen leaves no time between the two, in which deliveries would pile up.
func (c *consumer) subscribeAndListen(ctx context.Context) error {
	if err := c.subscribeAll(); err != nil {
		return err
	}
	return c.listen(ctx)
}

// watchStalls notes the longest time for which this process did not get to run.
func watchStalls(longest *time.Duration) task {
	return func(ctx context.Context) error {
		for ctx.Err() == nil {
			before := clock()
			time.Sleep(time.Millisecond)
			*longest = max(*longest, clock()-before)
		}
		return nil
	}
}

// mergeArrivals returns the times of all deliveries in order, if each message went to one consumer.
func mergeArrivals(consumers []*consumer, sent uint64) (arrivals []time.Duration, _ error) {
	for seq := range sent {
		var copies int
		for _, c := range consumers {
			if c.subscriptions[0].seen.has(seq) {
				copies++
			}
		}
		if copies > 1 {
			return nil, fmt.Errorf("message %d was %w", seq, errRepeated)
		}
	}
	for _, c := range consumers {
		arrivals = append(arrivals, c.arrivals...)
	}
	slices.Sort(arrivals)
	return arrivals, nil
}

// checkPace returns the most by which the arrivals of any span were ahead of an even pace.
func checkPace(arrivals []time.Duration, start time.Duration, rate uint64) (ahead time.Duration, _ error) {
	var mostBehind time.Duration
	for i, at := range arrivals {
		behind := at - start - time.Duration(uint64(i)*uint64(time.Second)/rate)
		if behind < -LateTimer {
			return 0, fmt.Errorf("the queue went %w: %d messages came in the first %v, at %d a second", errOverLimit, i+1, at-start, rate)
		}
		if i == 0 || behind > mostBehind {
			mostBehind = behind
		}
		ahead = max(ahead, mostBehind-behind)
	}
	return ahead, nil
}
