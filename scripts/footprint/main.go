//go:build linux

// Footprint builds the broker and measures its resident memory and its restart
// time, with idle connections and with a backlog, or with scheduled messages.
// It also measures growth, a failover, the long poll, the groups of a stream, a soak and hard clients:
//
//	go run ./scripts/footprint [-messages N]
//	go run ./scripts/footprint -scheduled N
//	go run ./scripts/footprint -backlog N [-queues N]
//	go run ./scripts/footprint -growth
//	go run ./scripts/footprint -failover N
//	go run ./scripts/footprint -poll wake|parked|rate
//	go run ./scripts/footprint -groups first|tail [-size N] [-prefetch N]
//	go run ./scripts/footprint -soak 20m
//	go run ./scripts/footprint -hard all|NAME
//
// Its data goes under $TMPDIR, which should be on a disk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

var (
	connections = flag.Int("connections", 5000, "idle connections to open")
	messages    = flag.Uint64("messages", 2_000_000, "1 KiB messages to queue")
	scheduled   = flag.Uint64("scheduled", 0, "instead, measure delays beside this many messages that are due tomorrow")
	backlog     = flag.Uint64("backlog", 0, "instead, write this many 1 KiB messages, read them, and wait for the disk's space")
	spread      = flag.Uint64("queues", 1, "queues that this backlog is spread over")
	failover    = flag.Uint64("failover", 0, "instead, kill the leader of three nodes that have this many messages queued")
	growth      = flag.Bool("growth", false, "instead, measure how cost grows with queues, bindings, bodies and acks")
	poll        = flag.String("poll", "", "instead, measure the long poll: wake, parked or rate")
	groups      = flag.String("groups", "", "instead, measure 1,000 groups that read one stream: from first, or at the tail")
	size        = flag.Int("size", 100, "bytes in each message of that stream")
	prefetch    = flag.Int("prefetch", 100, "prefetch of each group's member")
	soak        = flag.Duration("soak", 0, "instead, watch memory, goroutines and disk under mixed traffic for this long")
	hard        = flag.String("hard", "", "instead, measure memory and a bystander beside a hard client, or all of them")
)

type measurement func(context.Context, *broker) error

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "footprint:", err)
		os.Exit(1)
	}
}

func run() error {
	if url := os.Getenv(bystanderURL); url != "" {
		return beBystander(url)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "cairnmq-footprint")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	binary := filepath.Join(dir, "cairnmq")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/cairnmq/cairnmq/cmd/cairnmq")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the broker: %w\n%s", err, output)
	}

	measurements := []measurement{measureConnections, measureRestart}
	if *scheduled > 0 {
		measurements = []measurement{measureDelays}
	}
	if *backlog > 0 {
		measurements = []measurement{measureRoundTrip}
	}
	if *failover > 0 {
		measurements = []measurement{measureFailover}
	}
	if *growth {
		measurements = growthMeasurements()
	}
	if *soak > 0 {
		measurements = []measurement{measureSoak}
	}
	if *hard != "" {
		if measurements, err = hardMeasurements(*hard); err != nil {
			return err
		}
	}
	if *poll != "" {
		if measurements = []measurement{pollMeasurements[*poll]}; measurements[0] == nil {
			return fmt.Errorf("-poll is %q, and must be wake, parked or rate", *poll)
		}
	}
	if *groups != "" {
		if measurements, err = groupMeasurements(*groups, *size, *prefetch); err != nil {
			return err
		}
	}
	var failures error
	for i, measure := range measurements {
		b := &broker{binary: binary, dataDir: filepath.Join(dir, fmt.Sprint("data", i))}
		if err = b.start(ctx); err == nil {
			err = measure(ctx, b)
		}
		b.kill()
		if failures = errors.Join(failures, err); ctx.Err() != nil {
			break
		}
	}
	return failures
}

func measureConnections(ctx context.Context, b *broker) error {
	queue, err := b.fill(ctx, 1)
	if err != nil {
		return err
	}
	baseline, err := b.settledMemory(ctx)
	if err != nil {
		return err
	}
	for range *connections {
		conn, _, err := b.consume(queue)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
	}
	loaded, err := b.settledMemory(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("idle: %s resident\n", humanize.IBytes(baseline.resident))
	fmt.Printf("%d idle connections with one consumer: %.1f KiB each\n",
		*connections, (float64(loaded.resident)-float64(baseline.resident))/1024/float64(*connections))
	return nil
}

func measureRestart(ctx context.Context, b *broker) error {
	queue, err := b.fill(ctx, *messages)
	if err != nil {
		return err
	}
	return reportMemoryAndRestart(ctx, b, fmt.Sprint(*messages, " messages queued"), queue)
}

func measureDelays(ctx context.Context, b *broker) error {
	const day = 24 * time.Hour
	result, err := b.bench(ctx, "schedule", bench.Options{Messages: *scheduled, Delay: day, Keep: true})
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
	return reportMemoryAndRestart(ctx, b, fmt.Sprint(*scheduled, " messages scheduled"), queue)
}

func reportMemoryAndRestart(ctx context.Context, b *broker, load, queue string) error {
	m, err := b.settledMemory(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %s resident at the peak, %s settled\n", load, humanize.IBytes(m.peak), humanize.IBytes(m.resident))

	b.kill()
	start := time.Now()
	if err := b.start(ctx); err != nil {
		return err
	}
	if err := b.awaitDelivery(queue); err != nil {
		return err
	}
	fmt.Printf("from a start after kill -9 to the first delivery: %v\n", time.Since(start).Round(time.Millisecond))
	return nil
}
