//go:build linux

package main

// These hard clients take deliveries badly: slowly, never, or without an ack.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	neverAckedMessages = 5_000_000
	slowLargeConsumers = 40
	fanoutConsumers    = 1000
	// holdTime is how long a client that only sits there gives the broker to fill its buffers.
	holdTime = 3 * time.Second
)

// slowLink dials sockets with the small segments and window of a real network. On plain
// loopback the kernel takes megabytes for each, and the broker would not see a slow reader.
var slowLink = &net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
	var optionErr error
	err := socket.Control(func(fd uintptr) {
		optionErr = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 16<<10))
	})
	return errors.Join(err, optionErr)
}}

// awaitSteadyQueue returns how many messages are ready, once that has stopped changing.
func (b *broker) awaitSteadyQueue(ctx context.Context, queue string) (ready uint64, _ error) {
	err := b.withClient(ctx, func(c *bench.Client) error {
		for first := true; ; first = false {
			now, err := c.Ready(queue)
			if err != nil || (now == ready && !first) {
				return err
			}
			ready = now
			if err := sleep(ctx, time.Second); err != nil {
				return err
			}
		}
	})
	return ready, err
}

// consumeUnread starts a consumer without a prefetch limit, and leaves the reading to the caller.
func consumeUnread(ctx context.Context, target bench.Broker, queue string) (*bench.Client, error) {
	c, err := target.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c.Consume(queue, "unread", bench.ManualAck)
	c.Flush()
	return c, nil
}

func neverRead(ctx context.Context, b *broker) (string, error) {
	const consumers, thousands = 50, 400
	// At 50 MB a second, the filling leaves the bystander's figure to the consumers.
	const pausePerThousand = 20 * time.Millisecond
	if err := b.declareQueue(ctx, backlogQueue); err != nil {
		return "", err
	}
	for range consumers {
		if _, err := consumeUnread(ctx, b.amqp, backlogQueue); err != nil {
			return "", err
		}
	}
	err := b.withClient(ctx, func(c *bench.Client) error {
		for range thousands {
			next := time.Now().Add(pausePerThousand)
			if _, err := inBatches(c, 1000, 1000, func(int) { c.Publish(toQueue(backlogQueue, kibibyte)) }); err != nil {
				return err
			}
			time.Sleep(time.Until(next))
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	ready, err := b.awaitSteadyQueue(ctx, backlogQueue)
	return fmt.Sprintf("%d consumers were passed over, with %d of %d messages left", consumers, ready, thousands*1000), err
}

func neverAck(ctx context.Context, b *broker) (string, error) {
	c, err := consumeUnread(ctx, b.amqp, backlogQueue)
	if err != nil {
		return "", err
	}
	go func() { _, _ = io.Copy(io.Discard, c.Socket()) }()
	ready, err := b.awaitSteadyQueue(ctx, backlogQueue)
	return fmt.Sprintf("It was given %d of %d messages, and hung up", neverAckedMessages-ready, neverAckedMessages), errors.Join(err, c.Socket().Close())
}

const cancelledConsumers = 4000

var largeArgument = text("padding", strings.Repeat("x", 100_000))

// consumeAndCancel asks for a consumer that the broker should forget at once.
func consumeAndCancel(c *bench.Client, i int) {
	tag := fmt.Sprint("brief-", i)
	c.Consume(backlogQueue, tag, bench.ManualAck, largeArgument)
	c.Cancel(tag)
}

// cancelAtPrefetch has each consumer wait for room under the channel's prefetch when it is cancelled.
func cancelAtPrefetch(ctx context.Context, b *broker) (string, error) {
	c, err := b.amqp.Dial(ctx)
	if err != nil {
		return "", err
	}
	c.Prefetch(1, true)
	c.Consume(backlogQueue, "holder", bench.ManualAck)
	if _, err := c.Receive(); err != nil {
		return "", err
	}
	done, err := inBatches(c, cancelledConsumers, 1, func(i int) { consumeAndCancel(c, i) })
	return orRefusal(fmt.Sprint(done, " consumers were cancelled"), err)
}

// cancelUnread has each consumer wait for room in the connection's outbox when it is cancelled.
func cancelUnread(ctx context.Context, b *broker) (string, error) {
	c, err := consumeUnread(ctx, b.amqp.Through(slowLink), backlogQueue)
	if err != nil {
		return "", err
	}
	if _, err := b.awaitSteadyQueue(ctx, backlogQueue); err != nil {
		return "", err
	}
	// A broker may defend itself by reading no more, so the sending has an end.
	if err := c.Socket().SetWriteDeadline(time.Now().Add(10 * time.Second)); err != nil {
		return "", err
	}
	for i := range cancelledConsumers {
		consumeAndCancel(c, i)
		c.Flush()
		if i%8 == 0 {
			time.Sleep(time.Millisecond) // for the queue to offer the consumers a message
		}
	}
	return fmt.Sprintf("It asked for %d consumers, and to cancel them", cancelledConsumers), nil
}

// consumeSlowly starts consumers that each read 8 KiB a second, and lets them be for a while.
func (b *broker) consumeSlowly(ctx context.Context, count int, queue func(i int) string) (string, error) {
	served := make(chan struct{}, count)
	for i := range count {
		c, err := consumeUnread(ctx, b.amqp.Through(slowLink), queue(i))
		if err != nil {
			return orRefusal(fmt.Sprint(i, " connected"), err)
		}
		go func() {
			for first := true; sleep(ctx, time.Second/2) == nil; first = false {
				if _, err := io.CopyN(io.Discard, c.Socket(), 4<<10); err != nil {
					return
				}
				if first {
					served <- struct{}{}
				}
			}
		}()
	}
	err := sleep(ctx, holdTime)
	if err == nil && len(served) == 0 {
		err = errors.New("no consumer got anything")
	}
	return fmt.Sprintf("%d of %d were being sent a message", len(served), count), err
}

func consumeLargeSlowly(ctx context.Context, b *broker) (string, error) {
	return b.consumeSlowly(ctx, slowLargeConsumers, func(int) string { return backlogQueue })
}

// fanOutLargeMessages sends more than the broker keeps in memory, so that the queues must read them back.
func fanOutLargeMessages(ctx context.Context, b *broker) error {
	const messages = 64
	_, err := b.overConnections(ctx, fanoutConsumers, manyConnections, func(c *bench.Client, i int) {
		c.DeclareQueue(queueName(i))
		c.Bind(queueName(i), "amq.fanout", "")
	})
	if err != nil {
		return err
	}
	return b.withClient(ctx, func(c *bench.Client) error {
		m := bench.Message{Exchange: "amq.fanout", Properties: persistent, Body: make([]byte, 1<<20)}
		_, err := inBatches(c, messages, 1, func(int) { c.Publish(m) })
		return err
	})
}

func consumeFanoutSlowly(ctx context.Context, b *broker) (string, error) {
	return b.consumeSlowly(ctx, fanoutConsumers, queueName)
}
