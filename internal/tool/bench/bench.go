// Package bench measures any AMQP 0-9-1 or MQTT 3.1.1 broker under fixed
// workloads, and checks every message that comes back. It writes and parses frames
// itself, a batch at a time, because it often shares its cores with the broker
// that it measures.
//
// A Suite runs scenarios and prints their results, for "cairnmq bench". A scenario
// describes flows, each the way of one producer's numbered messages to those who
// receive them, and drive runs their goroutines until all has arrived.
//
// The package never starts a broker or looks at its process. That is left to
// scripts/measure, for which Measure, Chart, Audience, Bystander, Client and
// MQTTClient are exported.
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
	Rate     uint64        // messages a second in latency, delay and limit; 0 for their defaults
	DelayBy  string        // ttl, x-delay or x-deliver-in
	Delay    time.Duration // from the start of schedule to its first due time
	Spread   time.Duration // from the first due time of schedule to its last
	Scale    uint64        // the size of queues, headers, large and broadcast, the number of keys, the queues of fill and drain, and the bodies of schedule; 0 for their defaults
	Window   uint64        // messages in flight in durable, durable-small, session and broadcast; 0 for their defaults
	Keep     bool          // leave what fill, schedule or stream-write wrote
	// Watch, unless nil, is called as the messages that are measured begin to flow, and what it returns when they have ended.
	Watch func() (stop func())
	// Filled, unless nil, is told at what rate drain has written its backlog, before it reads it.
	Filled func(rate float64)
}

// Target is a broker and the type of the queues to declare on it.
type Target struct {
	Broker    Broker
	QueueType string
}

func (t Target) String() string {
	if t.Broker.mqtt {
		return t.Broker.address
	}
	return t.Broker.address + " " + t.QueueType
}

// Measure runs one scenario once. It deletes what it declared, also when it
// fails or ctx ends, unless the result names it as kept.
func Measure(ctx context.Context, name string, target Target, options Options, progress *Progress) (Result, error) {
	scenario, err := findScenario(name, target.Broker)
	if err != nil {
		return Result{}, err
	}
	if scenario.onStream {
		target.QueueType = streamType
	}
	return measure(ctx, scenario.measure, target, options, progress)
}

func measure(ctx context.Context, work func(*run) (Result, error), target Target, options Options, progress *Progress) (Result, error) {
	r, err := startRun(ctx, target, options, progress)
	if err != nil {
		return Result{}, err
	}
	result, err := work(r)
	r.hangUp()
	if err == nil && len(result.KeptQueues) > 0 {
		return result, nil
	}
	// An interruption is the cause of whatever else went wrong after it.
	err = cmp.Or(context.Cause(ctx), err)
	if target.Broker.mqtt {
		return result, err
	}
	return result, errors.Join(err, r.topology.remove(target.Broker))
}

var clockStart = time.Now()

// clock returns a monotonic time that fits in the eight bytes a body has for it.
func clock() time.Duration { return time.Since(clockStart) }
