//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const failovers = 5

type failoverCommand struct {
	Messages uint64 `arg:"" help:"How many messages of 1 KiB are queued."`
}

// Run times how long a publisher at a follower goes without a confirm, and how long an empty node takes to catch up.
func (c *failoverCommand) Run(ctx context.Context, l *launcher) error {
	nodes, leader, err := l.startCluster(ctx, 3)
	defer removeAll(nodes)
	if err != nil {
		return err
	}
	queue, err := nodes[leader].fill(ctx, c.Messages)
	if err != nil {
		return err
	}
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		var gaps []time.Duration
		for range failovers {
			gap, err := failOver(ctx, nodes, queue, signal)
			if err != nil {
				return err
			}
			gaps = append(gaps, gap.Round(time.Millisecond))
		}
		slices.Sort(gaps)
		fmt.Printf("With the leader %v, %d times, confirms resumed after %v to %v\n", signal, failovers, gaps[0], gaps[failovers-1])
	}
	return measureCatchUp(ctx, nodes)
}

func failOver(ctx context.Context, nodes []*broker, queue string, signal syscall.Signal) (time.Duration, error) {
	leader, err := awaitCluster(ctx, nodes)
	if err != nil {
		return 0, err
	}
	old, follower := nodes[leader], nodes[(leader+1)%len(nodes)]
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute, errors.New("confirms did not resume"))
	defer cancel()
	witness, err := follower.amqp.Dial(ctx)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := old.cmd.Process.Signal(signal); err != nil {
		return 0, err
	}
	// Until the witness loses its connection, a confirm could still come from the old leader.
	_ = witness.Listen(time.Minute)
	_ = witness.Socket().Close() // a broker that stops waits for its clients to hang up
	for follower.confirmOne(ctx, queue) != nil {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
	}
	gap := time.Since(start)
	_ = old.cmd.Wait() // a signal has ended it
	return gap, old.start()
}

func (b *broker) confirmOne(ctx context.Context, queue string) error {
	return b.withClient(ctx, func(c *bench.Client) error {
		c.Publish(toQueue(queue, kibibyte))
		err := c.Wait()
		if c.Nacked() > 0 {
			return errors.New("the message was nacked")
		}
		return err
	})
}

func measureCatchUp(ctx context.Context, nodes []*broker) error {
	leader, err := awaitCluster(ctx, nodes)
	if err != nil {
		return err
	}
	wiped := nodes[(leader+1)%len(nodes)]
	wiped.kill()
	// Until the leader has missed it, it would count as being in step.
	if err := errors.Join(os.RemoveAll(wiped.dataDir), sleep(ctx, 2*time.Second), wiped.start()); err != nil {
		return err
	}
	start := time.Now()
	s, err := nodes[leader].startBystander(0)
	if err != nil {
		return err
	}
	_, err = awaitCluster(ctx, nodes)
	took := time.Since(start).Round(100 * time.Millisecond)
	waited, bystanderErr := s.stop()
	m, memoryErr := wiped.memory()
	if err := errors.Join(err, bystanderErr, memoryErr); err != nil {
		return err
	}
	fmt.Printf("An empty node voted after %v, with %d MiB resident at the peak; a bystander's p99 meanwhile: %.0f ms\n", took, m.peak>>20, waited.p99)
	return nil
}
