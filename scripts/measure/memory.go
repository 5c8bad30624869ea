//go:build linux

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// settleTime lets flushes, compactions and the garbage collector finish.
const settleTime = 10 * time.Second

type memoryCommand struct {
	Connections int    `default:"5000" help:"Idle connections to open."`
	Messages    uint64 `default:"2000000" help:"Messages of 1 KiB to queue."`
}

func (c *memoryCommand) Run(ctx context.Context, l *launcher) error {
	return l.each(ctx, c.measureConnections, c.measureBacklog)
}

// consumeOne opens a connection with one consumer, which takes one message at most.
func (b *broker) consumeOne(ctx context.Context, queue string) (*bench.Client, error) {
	c, err := b.amqp.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c.Prefetch(1, false)
	c.Consume(queue, "one", bench.ManualAck)
	return c, c.Wait()
}

func kibibytesEach(before, after memory, count int) float64 {
	return (float64(after.resident) - float64(before.resident)) / 1024 / float64(count)
}

func (c *memoryCommand) measureConnections(ctx context.Context, b *broker) error {
	queue, err := b.fill(ctx, 1)
	if err != nil {
		return err
	}
	baseline, err := b.memoryAfter(ctx, settleTime)
	if err != nil {
		return err
	}
	for range c.Connections {
		if _, err := b.consumeOne(ctx, queue); err != nil {
			return err
		}
	}
	loaded, err := b.memoryAfter(ctx, settleTime)
	if err != nil {
		return err
	}
	fmt.Printf("idle: %s resident\n", humanize.IBytes(baseline.resident))
	fmt.Printf("%d idle connections with one consumer: %.1f KiB each\n", c.Connections, kibibytesEach(baseline, loaded, c.Connections))
	return nil
}

func (c *memoryCommand) measureBacklog(ctx context.Context, b *broker) error {
	queue, err := b.fill(ctx, c.Messages)
	if err != nil {
		return err
	}
	return reportMemoryAndRestart(ctx, b, fmt.Sprint(c.Messages, " messages queued"), queue)
}

type scheduledCommand struct {
	Messages uint64 `arg:"" help:"How many are due tomorrow."`
}

func (c *scheduledCommand) Run(ctx context.Context, l *launcher) error { return l.each(ctx, c.measure) }

func (c *scheduledCommand) measure(ctx context.Context, b *broker) error {
	const day = 24 * time.Hour
	result, err := b.bench(ctx, "schedule", bench.Options{Messages: c.Messages, Delay: day, Keep: true})
	if err != nil {
		return err
	}
	fmt.Printf("scheduled for tomorrow: %.0f/s\n", result.Rate)
	for _, way := range []string{"ttl", "x-delay", "x-deliver-in"} {
		for _, rate := range []uint64{2000, 20_000} {
			result, err := b.bench(ctx, "delay", bench.Options{Duration: 10 * time.Second, DelayBy: way, Rate: rate})
			if err != nil {
				return err
			}
			late := result.Latency
			fmt.Printf("lateness by %s at %.0f/s: p50 %.2f ms, p99 %.2f ms, p99.9 %.2f ms, max %.2f ms\n",
				way, result.Rate, late.P50, late.P99, late.P999, late.Max)
		}
	}
	queue, err := b.fill(ctx, 1) // for the restarted broker to deliver
	if err != nil {
		return err
	}
	return reportMemoryAndRestart(ctx, b, fmt.Sprint(c.Messages, " messages scheduled"), queue)
}

func reportMemoryAndRestart(ctx context.Context, b *broker, load, queue string) error {
	m, err := b.memoryAfter(ctx, settleTime)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %s resident at the peak, %s settled\n", load, humanize.IBytes(m.peak), humanize.IBytes(m.resident))

	b.kill()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	start := time.Now()
	if err := b.start(); err != nil {
		return err
	}
	consumer, err := b.consumeOne(ctx, queue)
	if err == nil {
		_, err = consumer.Receive()
	}
	if err != nil {
		return fmt.Errorf("wait for a delivery after the restart: %w", err)
	}
	fmt.Printf("from a start after kill -9 to the first delivery: %v\n", time.Since(start).Round(time.Millisecond))
	return nil
}
