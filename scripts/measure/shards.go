//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

type shardsCommand struct {
	Parts []string `arg:"" optional:"" help:"Any of cpu, disk, kill, freeze and idle. By default all."`
	sizes
}

func (c *shardsCommand) Run(ctx context.Context, l *launcher) error {
	return c.measureParts(ctx, l, c.Parts, []part{
		{"cpu", c.measureCPU}, {"disk", c.measureDisk}, {"kill", c.measureKill}, {"freeze", c.measureFreeze}, {"idle", c.measureIdle},
	})
}

// Each vhost gets a batch of messages at every beat, and has a consumer that acks them.
const (
	loadBatch = 250
	loadBeat  = 50 * time.Millisecond
)

// flow sends so many batches through a new queue.
func (b *broker) flow(ctx context.Context, batches int, offset time.Duration) error {
	const queue = "flow"
	consumer, err := b.amqp.Dial(ctx)
	if err != nil {
		return err
	}
	defer consumer.Close()
	consumer.DeclareQueue(queue)
	consumer.Prefetch(4*loadBatch, false)
	consumer.Consume(queue, "consumer", bench.ManualAck)
	if err := consumer.Wait(); err != nil {
		return err
	}
	consumed := make(chan error, 1)
	go func() {
		var err error
		for i := 0; err == nil && i < batches*loadBatch; i++ {
			var tag uint64
			tag, err = consumer.Receive()
			consumer.Ack(tag)
		}
		consumed <- err
	}()
	noise := make([]byte, loadBatch<<10)
	_, _ = rand.Read(noise) // it cannot fail
	err = b.withClient(ctx, func(c *bench.Client) (err error) {
		for i, start := 0, time.Now().Add(offset); err == nil && i < batches; i++ {
			time.Sleep(time.Until(start.Add(time.Duration(i) * loadBeat)))
			for body := range slices.Chunk(noise, 1<<10) {
				c.Publish(toQueue(queue, body))
			}
			err = c.Wait()
		}
		return err
	})
	if err != nil {
		return err
	}
	return <-consumed
}

// cpuUnderLoad returns each node's microseconds for a message of the whole load, in ascending order. A function chooses each vhost's node.
func (c *shardsCommand) cpuUnderLoad(ctx context.Context, cluster *sharded, nodeOf func(vhost int) int) (each []float64, _ error) {
	batches, stop := c.count(100), cluster.meters()
	_, err := inParallel(shardedVHosts, shardedVHosts, func(i int) error {
		return cluster.via(nodeOf(i), i).flow(ctx, batches, loadBeat*time.Duration(i)/shardedVHosts)
	})
	meters, meterErr := stop()
	for _, m := range meters {
		each = append(each, m.microsecondsEach(uint64(batches*loadBatch*shardedVHosts)))
	}
	slices.Sort(each)
	return each, errors.Join(err, meterErr)
}

// cpuFigures are the busiest node's and the idlest's with each client at its shard's leader, and the busiest's with each at another node.
type cpuFigures struct{ busiest, idlest, relayed []float64 }

func (c *shardsCommand) addRound(ctx context.Context, l *launcher, nodes, shards int, f *cpuFigures) error {
	return l.withShards(ctx, nodes, shards, func(cluster *sharded) error {
		direct, directErr := c.cpuUnderLoad(ctx, cluster, cluster.leaderOf)
		relayed, err := c.cpuUnderLoad(ctx, cluster, func(vhost int) int {
			if shards == 1 {
				return (cluster.leaderOf(0) + 1 + vhost%(nodes-1)) % nodes
			}
			return (cluster.leaderOf(vhost) + 1) % nodes
		})
		f.busiest, f.idlest, f.relayed = append(f.busiest, direct[nodes-1]), append(f.idlest, direct[0]), append(f.relayed, relayed[nodes-1])
		return errors.Join(directErr, err)
	})
}

func (c *shardsCommand) measureCPU(ctx context.Context, l *launcher) ([]finding, error) {
	const target = 0.45
	var three, one, six cpuFigures
	for range c.Rounds {
		if err := errors.Join(c.addRound(ctx, l, 3, 1, &three), c.addRound(ctx, l, 6, 1, &one), c.addRound(ctx, l, 6, 6, &six)); err != nil {
			return nil, err
		}
	}
	compare := func(work string, after, before []float64) finding {
		var ratios []float64
		for i := range after {
			ratios = append(ratios, after[i]/before[i])
		}
		ratio := geometricMean(ratios)
		return finding{work, fmt.Sprint(target), fmt.Sprintf("%v; %.1f µs against %.1f", ratio, median(after), median(before)), metIf(ratio.mean <= target)}
	}
	return []finding{
		compare("CPU a message on the busiest node, with each client at its shard's leader", six.busiest, one.busiest),
		compare("The same, with every client relayed", six.relayed, one.relayed),
		{work: "CPU a message with one shard on three nodes", result: fmt.Sprintf("%.1f µs on the leader, and %.1f on a follower", median(three.busiest), median(three.idlest))},
	}, nil
}

func (c *shardsCommand) measureDisk(ctx context.Context, l *launcher) ([]finding, error) {
	const target = 0.6
	var fullest [2]float64
	for i, shards := range []int{1, 6} {
		err := l.withShards(ctx, 6, shards, func(cluster *sharded) error {
			for vhost := range shardedVHosts {
				if _, err := cluster.via(cluster.leaderOf(vhost), vhost).fill(ctx, uint64(c.count(250_000))); err != nil {
					return err
				}
			}
			// The logs are cut back, and the last files merged, in the background.
			if err := sleep(ctx, 10*time.Second); err != nil {
				return err
			}
			for _, n := range cluster.nodes {
				usage, err := n.diskUsage(ctx)
				if err != nil {
					return err
				}
				fullest[i] = max(fullest[i], usage.allocated/1024)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	ratio := fullest[1] / fullest[0]
	result := fmt.Sprintf("%.2f; %s MiB against %s", ratio, grouped(fullest[1]), grouped(fullest[0]))
	return []finding{{fmt.Sprintf("Disk on the fullest node, with %s messages", grouped(shardedVHosts*c.count(250_000))), fmt.Sprint(target), result, metIf(ratio <= target)}}, nil
}

func (c *shardsCommand) measureIdle(ctx context.Context, l *launcher) (findings []finding, _ error) {
	const mostPercent, mostMiB = 5, 300
	err := l.withShards(ctx, 3, 64, func(cluster *sharded) error {
		if err := sleep(ctx, c.duration(20*time.Second)); err != nil {
			return err
		}
		span, stop := c.duration(30*time.Second), cluster.meters()
		sleepErr := sleep(ctx, span)
		meters, err := stop()
		var percent float64
		var resident uint64
		for i, n := range cluster.nodes {
			m, memoryErr := n.memory()
			percent, resident, err = max(percent, 100*meters[i].spent.Seconds()/span.Seconds()), max(resident, m.resident>>20), errors.Join(err, memoryErr)
		}
		findings = []finding{{"64 idle shards on three nodes", fmt.Sprintf("%d%% of a core and %d MiB", mostPercent, mostMiB),
			fmt.Sprintf("%.1f%% and %d MiB, at the most", percent, resident), metIf(percent < mostPercent && resident < mostMiB)}}
		return errors.Join(sleepErr, err)
	})
	return findings, err
}
