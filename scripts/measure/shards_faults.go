//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// killOutcome counts the clients that were disconnected, and those of them who had no reason to be.
type killOutcome struct {
	disconnected, needlessly atomic.Int64
	gap                      time.Duration
}

// killNode has a client of each vhost on each node. It times how long it takes until every vhost confirms again.
func (c *sharded) killNode(ctx context.Context, victim int, outcome *killOutcome) error {
	const queue, watched = "witness", 5 * time.Second
	var clients []*bench.Client
	for i := range len(c.nodes) * shardedVHosts {
		client, err := c.via(i/shardedVHosts, i%shardedVHosts).amqp.Dial(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = client.Socket().Close() }()
		client.DeclareQueue(queue)
		if err := client.Wait(); err != nil {
			return err
		}
		clients = append(clients, client)
	}
	start := time.Now()
	c.nodes[victim].kill()
	_, err := inParallel(shardedVHosts, shardedVHosts, func(vhost int) error {
		for ctx.Err() == nil && c.via((victim+1)%len(c.nodes), vhost).confirmOne(ctx, queue) != nil {
		}
		return context.Cause(ctx)
	})
	outcome.gap = max(outcome.gap, time.Since(start))
	_, _ = inParallel(len(clients), len(clients), func(i int) error {
		if clients[i].Listen(watched) != nil {
			outcome.disconnected.Add(1)
			if i/shardedVHosts != victim && c.leaderOf(i%shardedVHosts) != victim {
				outcome.needlessly.Add(1)
			}
		}
		return nil
	})
	return errors.Join(err, c.nodes[victim].start(), c.awaitEven(ctx))
}

func (c *shardsCommand) measureKill(ctx context.Context, l *launcher) ([]finding, error) {
	const longestGap = 3 * time.Second
	var outcome killOutcome
	err := l.withShards(ctx, 6, 6, func(cluster *sharded) (err error) {
		for round := 0; err == nil && round < c.Rounds; round++ {
			err = cluster.killNode(ctx, cluster.leaderOf(round), &outcome)
		}
		return err
	})
	needlessly := outcome.needlessly.Load()
	return []finding{{"`kill -9` of a node, with 36 clients spread over nodes and vhosts", "Only its own clients and its shard's are disconnected; confirms within 3 s",
		fmt.Sprintf("In %d rounds, %d were disconnected, and %d of them were others; every vhost confirmed again within %v",
			c.Rounds, outcome.disconnected.Load(), needlessly, outcome.gap.Round(time.Millisecond)),
		metIf(needlessly == 0 && outcome.gap <= longestGap)}}, err
}

// measureFreeze has a bystander at the leader of a shard that has no replica on the frozen node.
func (c *shardsCommand) measureFreeze(ctx context.Context, l *launcher) ([]finding, error) {
	const target = 2
	var ratios, calm, frozen []float64
	err := l.withShards(ctx, 6, 6, func(cluster *sharded) error {
		// The disk is still busy with what the nodes wrote as they started.
		if err := sleep(ctx, 10*time.Second); err != nil {
			return err
		}
		for round := range c.Rounds {
			victim := cluster.leaderOf(round)
			vhost := slices.IndexFunc(cluster.shards, func(s shardState) bool { return !slices.Contains(s.Nodes, strconv.Itoa(victim)) })
			p99 := func(signal syscall.Signal) (float64, error) {
				s, err := cluster.via(cluster.leaderOf(vhost), vhost).startBystander(0)
				if err != nil {
					return 0, err
				}
				err = errors.Join(cluster.nodes[victim].cmd.Process.Signal(signal), sleep(ctx, c.duration(6*time.Second)))
				waited, stopErr := s.stop()
				return waited.p99, errors.Join(err, stopErr, cluster.nodes[victim].cmd.Process.Signal(syscall.SIGCONT))
			}
			before, calmErr := p99(syscall.SIGCONT)
			during, err := p99(syscall.SIGSTOP)
			if err := errors.Join(calmErr, err, sleep(ctx, time.Second), cluster.awaitEven(ctx)); err != nil {
				return err
			}
			ratios, calm, frozen = append(ratios, during/before), append(calm, before), append(frozen, during)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ratio := geometricMean(ratios)
	return []finding{{"A bystander's p99, while another shard's leader is frozen", fmt.Sprint(target),
		fmt.Sprintf("%v; %.1f ms against %.1f", ratio, median(frozen), median(calm)), metIf(ratio.mean <= target)}}, nil
}
