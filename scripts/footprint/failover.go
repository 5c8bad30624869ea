//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	failovers       = 5
	clusterPatience = 5 * time.Minute
	clusterNodes    = "0=127.0.0.1:25771,1=127.0.0.1:25772,2=127.0.0.1:25773"
)

var (
	leaderMetric = regexp.MustCompile(`cairnmq_cluster_node_leader{node="(\d)"} 1`)
	inStepMetric = regexp.MustCompile(`cairnmq_cluster_node_(running{.*} 1|voter{.*} 1|lag{.*} 0)\n`)
)

// measureFailover times how long a publisher at a follower goes without a confirm, and how long an empty node takes to catch up.
func measureFailover(ctx context.Context, single *broker) error {
	single.kill()
	secret := single.dataDir + ".secret"
	if err := os.WriteFile(secret, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		return err
	}
	var nodes []*broker
	for i := range 3 {
		name := strconv.Itoa(i)
		n := &broker{binary: single.binary, dataDir: single.dataDir + "-" + name, flags: []string{"--node", name, "--cluster", clusterNodes, "--cluster-secret-file", secret}}
		defer n.kill()
		if err := n.start(ctx); err != nil {
			return err
		}
		nodes = append(nodes, n)
	}
	leader, err := awaitCluster(ctx, nodes)
	if err != nil {
		return err
	}
	queue, err := nodes[leader].fill(ctx, *failover)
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
		fmt.Printf("%d queued, the leader %v: confirms resumed after %v\n", *failover, signal, gaps)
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
		if page, _ := nodes[0].metrics(); len(inStepMetric.FindAllString(page, -1)) == 3*len(nodes) {
			return strconv.Atoi(leaderMetric.FindStringSubmatch(page)[1])
		}
	}
}

func failOver(ctx context.Context, nodes []*broker, queue string, signal syscall.Signal) (time.Duration, error) {
	leader, err := awaitCluster(ctx, nodes)
	if err != nil {
		return 0, err
	}
	old, follower := nodes[leader], nodes[(leader+1)%len(nodes)]
	conn, _, err := follower.open()
	if err != nil {
		return 0, err
	}
	lost, start := conn.NotifyClose(make(chan *amqp.Error, 1)), time.Now()
	if err := old.cmd.Process.Signal(signal); err != nil {
		return 0, err
	}
	for <-lost; follower.confirmOne(queue) != nil; {
		if time.Since(start) > time.Minute || ctx.Err() != nil {
			return 0, errors.New("confirms did not resume")
		}
	}
	gap := time.Since(start)
	_ = old.cmd.Wait() // a signal has ended it
	return gap, old.start(ctx)
}

func (b *broker) confirmOne(queue string) error {
	conn, channel, err := b.open()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := channel.Confirm(false); err != nil {
		return err
	}
	confirm, err := channel.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: kibibyte})
	if err == nil && !confirm.Wait() {
		return errors.New("no confirm")
	}
	return err
}

func measureCatchUp(ctx context.Context, nodes []*broker) error {
	leader, err := awaitCluster(ctx, nodes)
	if err != nil {
		return err
	}
	wiped := nodes[(leader+1)%len(nodes)]
	wiped.kill()
	// Until the leader has missed it, it would count as being in step.
	if err := errors.Join(os.RemoveAll(wiped.dataDir), sleep(ctx, 2*time.Second), wiped.start(ctx)); err != nil {
		return err
	}
	start, standing := time.Now(), make(chan error, 1)
	catchingUp, caughtUp := context.WithCancel(ctx)
	go func() {
		defer caughtUp()
		_, err := awaitCluster(ctx, nodes)
		standing <- err
	}()
	times, err := nodes[leader].standBy(catchingUp)
	m, memoryErr := wiped.memoryAfter(ctx, 0)
	if err = errors.Join(err, memoryErr, <-standing); err != nil {
		return err
	}
	fmt.Printf("an empty node voted after %v, with %d MiB resident at the peak; a bystander's p99 meanwhile: %v\n",
		time.Since(start).Round(100*time.Millisecond), m.peak>>20, times[len(times)*99/100].Round(time.Millisecond))
	return nil
}
