//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const streamLength, tailRate = 20_000, 1000

// groupMeasurements has one group read a stream, then 1,000 on a few connections, then 1,000 on one each.
func groupMeasurements(from string, bodySize, prefetch int) (all []measurement, err error) {
	rate, known := map[string]uint64{"first": 0, "tail": tailRate}[from]
	if !known || bodySize < 16 || bodySize > 1024 || prefetch < 1 || prefetch > math.MaxUint16 {
		return nil, errors.New("-groups must be first or tail, -size from 16 to 1024, and -prefetch from 1 to 65535")
	}
	var ofOne diskUsage
	for _, a := range []bench.Audience{{Groups: 1, Connections: 1}, {Groups: 1000, Connections: 10}, {Groups: 1000, Connections: 1000}} {
		a.Messages, a.BodySize, a.Prefetch, a.Rate = streamLength, bodySize, uint16(prefetch), rate
		all = append(all, func(ctx context.Context, b *broker) error {
			result, err := b.readInGroups(ctx, a)
			if err != nil {
				return err
			}
			m, err := b.memoryAfter(ctx, time.Second) // by when the last positions are written
			if err != nil {
				return err
			}
			disk, err := b.diskUsage(ctx)
			if err != nil {
				return err
			}
			if a.Groups == 1 {
				ofOne = disk
			}
			fmt.Printf("%d groups on %d connections: %.0f KiB allocated (%.3f of one group's), %.0f KiB written (%.3f); %s resident at the peak; %.0f deliveries/s",
				a.Groups, a.Connections, disk.allocated, disk.allocated/ofOne.allocated, disk.written, disk.written/ofOne.written,
				humanize.IBytes(m.peak), result.Rate)
			if a.Rate > 0 {
				fmt.Printf(", p99 %.0f ms", result.Latency.P99)
			}
			fmt.Println()
			return nil
		})
	}
	return all, nil
}

func (b *broker) readInGroups(ctx context.Context, audience bench.Audience) (bench.Result, error) {
	target, err := bench.ParseURL(b.url)
	if err != nil {
		return bench.Result{}, err
	}
	progress := bench.NewProgress(os.Stderr)
	progress.Begin("groups")
	defer progress.Clear()
	return audience.Measure(ctx, target, progress)
}

// diskUsage is the data folder's size in KiB, with and without the space that Pebble reserves ahead.
type diskUsage struct{ allocated, written float64 }

func (b *broker) diskUsage(ctx context.Context) (usage diskUsage, err error) {
	for option, size := range map[string]*float64{"--": &usage.allocated, "--apparent-size": &usage.written} {
		output, err := exec.CommandContext(ctx, "du", "-sk", option, b.dataDir).Output()
		// It fails, but still gives a total, if a file is deleted as it looks.
		if _, noTotal := fmt.Sscan(string(output), size); noTotal != nil {
			return usage, errors.Join(err, noTotal)
		}
	}
	return usage, nil
}
