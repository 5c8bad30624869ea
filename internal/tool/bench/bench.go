// Package bench measures any AMQP 0-9-1 broker under fixed workloads, and checks
// every message that comes back. It writes and parses frames itself, a batch at
// a time, because it often shares its cores with the broker that it measures.
package bench

import (
	"cmp"
	"context"
	"errors"
	"time"
)

// Options are what the user may vary. Each scenario reads those that apply to it.
type Options struct {
	Duration time.Duration // how long producers send
	Messages uint64        // the backlog of fill, drain, schedule and the stream scenarios
	Rate     uint64        // messages a second in latency and delay; 0 for their defaults
	DelayBy  string        // ttl, x-delay or x-deliver-in
	Delay    time.Duration // from the start of schedule to its first due time
	Spread   time.Duration // from the first due time of schedule to its last
	Scale    uint64        // the size of queues, headers and large, and the queues of fill and drain; 0 for their defaults
	Keep     bool          // leave what fill, schedule or stream-write wrote
	// Watch, unless nil, is called as messages begin to flow, and what it returns when they have ended.
	Watch func() (stop func())
	// Filled, unless nil, is told at what rate drain has written its backlog, before it reads it.
	Filled func(rate float64)
}

// Target is a broker and the type of the queues to declare on it.
type Target struct {
	Broker    Broker
	QueueType string
}

func (t Target) String() string { return t.Broker.address + " " + t.QueueType }

// Measure runs one scenario once. It deletes what it declared, also when it
// fails or ctx ends, unless the result names it as kept.
func Measure(ctx context.Context, name string, target Target, options Options, progress *Progress) (Result, error) {
	scenario, err := findScenario(name)
	if err != nil {
		return Result{}, err
	}
	return measure(ctx, scenario.measure, target, options, progress)
}

func measure(ctx context.Context, work func(*run) (Result, error), target Target, options Options, progress *Progress) (Result, error) {
	r := &run{Options: options, ctx: ctx, broker: target.Broker, progress: progress}
	admin, err := r.dial()
	if err != nil {
		return Result{}, err
	}
	r.topology = newTopology(ctx, admin, target.QueueType, progress)

	result, err := work(r)
	r.hangUp()
	if err == nil && len(result.KeptQueues) > 0 {
		return result, nil
	}
	// An interruption is the cause of whatever else went wrong after it.
	return result, errors.Join(cmp.Or(context.Cause(ctx), err), r.topology.remove(target.Broker))
}

var epoch = time.Now()

// clock returns a monotonic time that fits in the eight bytes a body has for it.
func clock() time.Duration { return time.Since(epoch) }
