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
	fmt.Printf("Idle: %s resident\n", humanize.IBytes(baseline.resident))
	fmt.Printf("%s idle connections with one consumer: %.1f KiB each\n", grouped(c.Connections), kibibytesEach(baseline, loaded, c.Connections))
	return nil
}

func (c *memoryCommand) measureBacklog(ctx context.Context, b *broker) error {
	queue, err := b.fill(ctx, c.Messages)
	if err != nil {
		return err
	}
	return reportMemoryAndRestart(ctx, b, grouped(c.Messages)+" messages queued", queue)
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
	fmt.Printf("From a start after `kill -9` to the first delivery: %v\n", time.Since(start).Round(time.Millisecond))
	return nil
}
