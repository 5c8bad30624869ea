//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const streamLength, tailRate = 20_000, 1000

type groupsCommand struct {
	From     string `arg:"" enum:"first,tail" help:"Whether they read from first, or at the tail while it is written."`
	Size     int    `default:"100" help:"Bytes in each message."`
	Prefetch uint16 `default:"100" help:"Prefetch of each group's member."`
}

// Run has one group read a stream, then 1,000 on a few connections, then 1,000 on one each.
func (c *groupsCommand) Run(ctx context.Context, l *launcher) error {
	if c.Size < 16 || c.Size > 1024 || c.Prefetch == 0 {
		return errors.New("--size must be from 16 to 1024, and --prefetch above zero")
	}
	rate := map[string]uint64{"first": 0, "tail": tailRate}[c.From]
	var all []measurement
	var ofOne diskUsage
	for _, a := range []bench.Audience{{Groups: 1, Connections: 1}, {Groups: 1000, Connections: 10}, {Groups: 1000, Connections: 1000}} {
		a.Messages, a.BodySize, a.Prefetch, a.Rate = streamLength, c.Size, c.Prefetch, rate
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
			fmt.Printf("| %s | %s | %.2f | %s | %s/s", grouped(a.Groups), grouped(a.Connections), disk.allocated/ofOne.allocated, humanize.IBytes(m.peak), grouped(result.Rate))
			if a.Rate > 0 {
				fmt.Printf(", p99 %.0f ms", result.Latency.P99)
			}
			fmt.Println(" |")
			return nil
		})
	}
	fmt.Println("| Groups | Connections | Disk, over that of one group | Resident, at the peak | Deliveries |\n|--:|--:|--:|--:|--:|")
	return l.each(ctx, all...)
}

func (b *broker) readInGroups(ctx context.Context, audience bench.Audience) (bench.Result, error) {
	progress := bench.NewProgress(os.Stderr)
	progress.Begin("groups")
	defer progress.Clear()
	return audience.Measure(ctx, b.amqp, progress)
}
