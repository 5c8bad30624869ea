//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

type scheduledCommand struct {
	Messages uint64        `arg:"" help:"How many wait. The first is due tomorrow."`
	Size     uint64        `default:"64" help:"Bytes in each."`
	Spread   time.Duration `default:"720h" help:"From the first due time to the last."`
}

// delayRun is a row of the table of lateness.
type delayRun struct {
	by   string
	rate uint64
}

var delayRuns = []delayRun{{"x-deliver-in", 2000}, {"x-deliver-in", 20_000}, {"x-delay", 20_000}, {"ttl", 20_000}}

func (c *scheduledCommand) Run(ctx context.Context, l *launcher) error {
	return l.each(ctx, func(ctx context.Context, full *broker) error {
		if err := c.schedule(ctx, full); err != nil {
			return err
		}
		if err := l.each(ctx, func(ctx context.Context, empty *broker) error { return c.compareLateness(ctx, empty, full) }); err != nil {
			return err
		}
		queue, err := full.fill(ctx, 1) // for the restarted broker to deliver
		if err != nil {
			return err
		}
		return reportMemoryAndRestart(ctx, full, "With those runs", queue)
	})
}

// schedule returns once the broker has finished compacting what it was sent.
func (c *scheduledCommand) schedule(ctx context.Context, b *broker) error {
	const calm = 100 * time.Millisecond // of CPU time in a second
	options := bench.Options{Messages: c.Messages, Scale: c.Size, Delay: 24 * time.Hour, Spread: c.Spread, Keep: true}
	result, err := b.bench(ctx, "schedule", options)
	if err != nil {
		return err
	}
	start := time.Now()
	err = await(ctx, func() (bool, error) {
		m := meter{process: b.process}
		stop, err := m.start(), sleep(ctx, time.Second)
		stop()
		return m.spent < calm, cmp.Or(err, m.err)
	})
	memory, memoryErr := b.memory()
	usage, diskErr := b.diskUsage(ctx)
	if err := cmp.Or(err, memoryErr, diskErr); err != nil {
		return err
	}
	fmt.Printf("%s messages of %d B were scheduled at %s/s, with %d MiB resident at the peak. %v later the broker was idle, with %.1f GiB of disk\n",
		grouped(c.Messages), c.Size, grouped(result.Rate), memory.peak>>20, time.Since(start).Round(time.Second), usage.allocated/(1<<20))
	return nil
}

func (c *scheduledCommand) compareLateness(ctx context.Context, empty, full *broker) error {
	fmt.Printf("| Lateness, p50 and p99 | With none scheduled | Beside %s |\n|---|--:|--:|\n", grouped(c.Messages))
	for _, run := range delayRuns {
		row := fmt.Sprintf("| By `%s`, at %s/s |", run.by, grouped(run.rate))
		for _, b := range []*broker{empty, full} {
			result, err := b.bench(ctx, "delay", bench.Options{Duration: 10 * time.Second, DelayBy: run.by, Rate: run.rate})
			if err != nil {
				return err
			}
			row += fmt.Sprintf(" %.1f and %.1f ms |", result.Latency.P50, result.Latency.P99)
		}
		fmt.Println(row)
	}
	return nil
}
