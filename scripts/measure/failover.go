//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	failovers       = 5
	clusterPatience = 5 * time.Minute
	clusterSize     = 3
)

var (
	leaderMetric = regexp.MustCompile(`cairnmq_cluster_node_leader{node="(\d)"} 1`)
	inStepMetric = regexp.MustCompile(`cairnmq_cluster_node_(running{.*} 1|voter{.*} 1|lag{.*} 0)\n`)
)

type failoverCommand struct {
	Messages uint64 `arg:"" help:"How many messages of 1 KiB are queued."`
}

// freeMembers returns a value for --cluster, with ports that were free a moment ago.
func freeMembers() (string, error) {
	var members []string
	for i := range clusterSize {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", err
		}
		defer func() { _ = listener.Close() }()
		members = append(members, fmt.Sprint(i, "=", listener.Addr()))
	}
	return strings.Join(members, ","), nil
}

// Run times how long a publisher at a follower goes without a confirm, and how long an empty node takes to catch up.
func (c *failoverCommand) Run(ctx context.Context, l *launcher) error {
	secret, err := l.tempPath("secret")
	if err != nil {
		return err
	}
	members, err := freeMembers()
	if err := errors.Join(err, os.WriteFile(secret, []byte(rand.Text()+rand.Text()), 0o600)); err != nil {
		return err
	}
	var nodes []*broker
	for i := range clusterSize {
		n, err := l.newBroker(ctx, "--node", strconv.Itoa(i), "--cluster", members, "--cluster-secret-file", secret)
		if err != nil {
			return err
		}
		defer n.remove()
		if err := n.start(); err != nil {
			return err
		}
		nodes = append(nodes, n)
	}
	leader, err := awaitCluster(ctx, nodes)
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
		fmt.Printf("%d queued, the leader %v: confirms resumed after %v\n", c.Messages, signal, gaps)
	}
	return measureCatchUp(ctx, nodes)
}

// awaitCluster returns the leader once all three vote and lack nothing.
func awaitCluster(ctx context.Context, nodes []*broker) (int, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, clusterPatience, errors.New("the cluster did not become whole"))
	defer cancel()
	for {
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return 0, err
		}
		if page, _ := nodes[0].metrics(ctx); len(inStepMetric.FindAllString(string(page), -1)) == 3*len(nodes) {
			return strconv.Atoi(leaderMetric.FindStringSubmatch(string(page))[1])
		}
	}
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
	fmt.Printf("an empty node voted after %v, with %d MiB resident at the peak; a bystander's p99 meanwhile: %.0f ms\n", took, m.peak>>20, waited.p99)
	return nil
}
