//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/server"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// measureSlowDisk stands in for a cloud's volume, by a wait before each sync.
func (c *speedCommand) measureSlowDisk(ctx context.Context, l *launcher) (findings []finding, _ error) {
	const kept, mostSyncs = 0.7, 1.01
	options := bench.Options{Duration: c.duration(2 * time.Second), Window: 10_000}
	for _, delay := range []time.Duration{time.Millisecond, 5 * time.Millisecond} {
		pairs, err := c.inTurns(func(slow bool) (sample, error) {
			result, _, err := l.onSlowDisk(ctx, map[bool]time.Duration{true: delay}[slow], "durable", options)
			return sample{figure: result.Rate}, err
		})
		if err != nil {
			return findings, err
		}
		serial, syncs, err := l.onSlowDisk(ctx, delay, "serial", options)
		if err != nil {
			return findings, err
		}
		rate, each := comparePairs(pairs, func(s sample) float64 { return s.figure }), float64(syncs)/float64(serial.Messages)
		findings = append(findings, finding{
			fmt.Sprintf("`durable` with 10,000 in flight, and %v more for a sync", delay), fmt.Sprint(kept, " of its rate"),
			fmt.Sprintf("%v; %s/s against %s/s", rate.ratio, grouped(rate.after), grouped(rate.before)), metIf(rate.ratio.mean >= kept),
		}, finding{
			"`serial` on that disk", "One sync a message", fmt.Sprintf("%.3f, at %s/s", each, grouped(serial.Rate)), metIf(each <= mostSyncs),
		})
	}
	return findings, nil
}

// onSlowDisk runs a scenario, and counts its syncs. The broker is in this process, since a binary's disk cannot be replaced.
func (l *launcher) onSlowDisk(ctx context.Context, delay time.Duration, scenario string, options bench.Options) (_ bench.Result, syncs int64, err error) {
	dir, err := l.tempPath("slow-disk")
	if err != nil {
		return bench.Result{}, 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	var count atomic.Int64
	disk := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
			count.Add(1)
			time.Sleep(delay)
		}
		return nil
	}))
	s, err := server.Start(server.Config{DataDir: dir, FS: disk, AMQP: "127.0.0.1:0", MemoryLimit: 1 << 30, MaxMessageSize: 16 << 20, Log: zerolog.Nop()})
	if err != nil {
		return bench.Result{}, 0, err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	b := &broker{amqpAddress: s.Address("amqp")}
	b.amqp, err = bench.ParseURL(b.amqpURL())
	if err != nil {
		return bench.Result{}, 0, err
	}
	options.Watch = func() func() {
		before := count.Load()
		return func() { syncs = count.Load() - before }
	}
	result, err := b.bench(ctx, scenario, options)
	return result, syncs, err
}
