//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	growthDuration = 5 * time.Second
	// emptyFolder, in KiB, is more than the ballast and the write-ahead logs take.
	emptyFolder = 320 << 10
)

// growthMeasurements each run on a new broker, and come in pairs: the same work, small and large.
func growthMeasurements() []measurement {
	return []measurement{
		scaled("queues", 10), scaled("queues", 1000),
		scaled("headers", 10), scaled("headers", 10_000),
		scaled("large", 16<<10), scaled("large", 1<<20),
		ackedEvery(100), ackedEvery(1),
	}
}

// meter reads what some work costs the broker.
type meter struct {
	*broker
	spent time.Duration
	err   error
}

func (m *meter) start() (stop func()) {
	before, err := m.cpuTime()
	return func() {
		after, afterErr := m.cpuTime()
		m.spent, m.err = after-before, errors.Join(m.err, err, afterErr)
	}
}

func (m *meter) report(ctx context.Context, name string, messages, rate float64) error {
	memory, err := m.memoryAfter(ctx, 0)
	if err = errors.Join(m.err, err); err == nil {
		fmt.Printf("%s: %.0f/s, %.2f µs of the broker's CPU a message, %d MiB resident at the peak\n", name, rate, m.spent.Seconds()*1e6/messages, memory.peak>>20)
	}
	return err
}

func scaled(scenario string, scale uint64) measurement {
	return func(ctx context.Context, b *broker) error {
		m := meter{broker: b}
		result, err := b.bench(ctx, scenario, bench.Options{Duration: growthDuration, Scale: scale, Watch: m.start})
		if err != nil {
			return err
		}
		return m.report(ctx, fmt.Sprint(scenario, " at ", scale), result.Rate*growthDuration.Seconds(), result.Rate)
	}
}

// ackedEvery empties a queue with amqp091-go.
func ackedEvery(step int) measurement {
	const count = 500_000
	return func(ctx context.Context, b *broker) error {
		queue, err := b.fill(ctx, count)
		if err != nil {
			return err
		}
		conn, channel, err := b.open()
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		m := meter{broker: b}
		stop, start, err := m.start(), time.Now(), channel.Qos(1000, 0, false)
		deliveries, consumeErr := channel.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
		m.err = errors.Join(err, consumeErr)
		for n := 1; n <= count && m.err == nil; n++ {
			if d, open := <-deliveries; !open {
				m.err = errors.New("the deliveries ended early")
			} else if n%step == 0 {
				m.err = d.Ack(step > 1)
			}
		}
		stop()
		return m.report(ctx, fmt.Sprint("amqp091-go, one ack for each ", step), count, count/time.Since(start).Seconds())
	}
}

// measureRoundTrip writes a backlog, reads it back, and waits for its space.
func measureRoundTrip(ctx context.Context, b *broker) error {
	m := meter{broker: b}
	stop := m.start()
	tell := func(step string, rate float64) {
		stop()
		m.err, stop = m.report(ctx, fmt.Sprint(*backlog, " ", step), float64(*backlog), rate), m.start()
	}
	result, err := b.bench(ctx, "drain", bench.Options{Messages: *backlog, Scale: *spread, Filled: func(rate float64) { tell("written", rate) }})
	if err != nil {
		return err
	}
	tell("read", result.Rate)
	for start := time.Now(); m.err == nil; m.err = sleep(ctx, time.Second) {
		usage, err := b.diskUsage(ctx)
		if waited := time.Since(start).Round(time.Second); err != nil || usage.allocated < emptyFolder || waited > time.Minute {
			fmt.Printf("%v later: %d MiB of disk\n", waited, int(usage.allocated)>>10)
			return err
		}
	}
	return m.err
}
