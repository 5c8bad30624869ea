//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/bench"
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

// report prints what some work cost the broker. The work returns how many messages it moved, and at what rate.
func (b *broker) report(ctx context.Context, name string, work func() (messages, rate float64, _ error)) error {
	before, err := b.cpuTime()
	if err != nil {
		return err
	}
	messages, rate, err := work()
	after, cpuErr := b.cpuTime()
	m, memoryErr := b.memoryAfter(ctx, 0)
	if err := errors.Join(err, cpuErr, memoryErr); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	fmt.Printf("%s: %.0f/s, %.2f µs of the broker's CPU a message, %d MiB resident at the peak\n", name, rate, (after-before).Seconds()*1e6/messages, m.peak>>20)
	return nil
}

func scaled(scenario string, scale uint64) measurement {
	return func(ctx context.Context, b *broker) error {
		return b.report(ctx, fmt.Sprint(scenario, " at ", scale), func() (_, _ float64, _ error) {
			result, err := b.bench(ctx, scenario, bench.Options{Duration: growthDuration, Scale: scale})
			return result.Rate * growthDuration.Seconds(), result.Rate, err
		})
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
		return b.report(ctx, fmt.Sprint("amqp091-go, one ack for each ", step), func() (_, _ float64, _ error) {
			conn, channel, err := b.open()
			if err != nil {
				return 0, 0, err
			}
			defer func() { _ = conn.Close() }()
			start, err := time.Now(), channel.Qos(1000, 0, false)
			deliveries, consumeErr := channel.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
			err = errors.Join(err, consumeErr)
			for n := 1; n <= count && err == nil; n++ {
				if d, open := <-deliveries; !open {
					err = errors.New("the deliveries ended early")
				} else if n%step == 0 {
					err = d.Ack(step > 1)
				}
			}
			return count, count / time.Since(start).Seconds(), err
		})
	}
}

// measureRoundTrip writes a backlog and reads it back.
func measureRoundTrip(ctx context.Context, b *broker) error {
	var failure error
	var spent time.Duration
	tell := func(step string, rate float64) {
		total, cpuErr := b.cpuTime()
		m, memoryErr := b.memoryAfter(ctx, 0)
		usage, diskErr := b.diskUsage(ctx)
		failure = errors.Join(failure, cpuErr, memoryErr, diskErr)
		fmt.Printf("%d %s: %.0f/s, %.2f µs of the broker's CPU a message, %d MiB resident at the peak, %d MiB of disk\n",
			*backlog, step, rate, (total-spent).Seconds()*1e6/float64(*backlog), m.peak>>20, int(usage.allocated)>>10)
		spent = total
	}
	result, err := b.bench(ctx, "drain", bench.Options{Messages: *backlog, Scale: *spread, Filled: func(rate float64) { tell("written", rate) }})
	if err != nil {
		return err
	}
	tell("read", result.Rate)
	for start := time.Now(); failure == nil; failure = sleep(ctx, time.Second) {
		usage, err := b.diskUsage(ctx)
		if waited := time.Since(start).Round(time.Second); err != nil || usage.allocated < emptyFolder || waited > time.Minute {
			fmt.Printf("%v later: %d MiB of disk\n", waited, int(usage.allocated)>>10)
			return err
		}
	}
	return failure
}
