//go:build linux

package main

// These are the clients of a queue with keys or a window, for "jobs" and for the hard clients.

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	jobQueue = "jobs"
	// jobsAtOnce is how many are published before their confirms are awaited, and a worker's prefetch.
	jobsAtOnce = 1000
)

var (
	oneAtATime = number("x-key-concurrency", 1)
	fairKeys   = message.Field{Name: "x-key-fair", Value: message.Bool(true)}
	longWindow = number("x-deduplication-window", int(24*time.Hour/time.Millisecond))
	longRetry  = []message.Field{text("x-delayed-retry-type", "all"), number("x-delayed-retry-min", int(time.Hour/time.Millisecond))}
)

// customer is a key of 16 bytes.
func customer(i int) string { return fmt.Sprintf("customer%08d", i) }

func ofKey(key string) message.Properties {
	return persistent.WithHeaders(message.NewTable(text("x-partition-key", key)))
}

// withID has an id of 36 bytes, like a UUID.
func withID(i int) message.Properties {
	return persistent.WithText(message.MessageID, fmt.Sprintf("order-%030d", i))
}

// jobClient publishes numbered messages to jobQueue, and checks the numbers that it receives.
type jobClient struct {
	*bench.Client
	body   []byte
	random *rand.ChaCha8
}

// newJobClient returns one that stays connected as long as ctx lasts.
func (b *broker) newJobClient(ctx context.Context, bodySize int) (*jobClient, error) {
	c, err := b.amqp.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c.Confirm()
	c.ExpectNumbers()
	return &jobClient{c, make([]byte, bodySize), rand.NewChaCha8([32]byte{})}, nil
}

// openJobs declares jobQueue.
func (b *broker) openJobs(ctx context.Context, bodySize int, arguments ...message.Field) (*jobClient, error) {
	if err := b.declareQueue(ctx, jobQueue, arguments...); err != nil {
		return nil, err
	}
	return b.newJobClient(ctx, bodySize)
}

func (c *jobClient) send(n int, properties message.Properties) {
	_, _ = c.random.Read(c.body) // so that the store cannot compress it; this never fails
	binary.BigEndian.PutUint64(c.body, uint64(n))
	c.Publish(bench.Message{Key: jobQueue, Properties: properties, Body: c.body})
}

// sendAll sends the messages with the numbers from first to before end, and wants them all acked.
func (c *jobClient) sendAll(first, end int, properties func(n int) message.Properties) error {
	_, err := inBatches(c.Client, end-first, jobsAtOnce, func(i int) { c.send(first+i, properties(first+i)) })
	if err == nil && c.Nacked() > 0 {
		err = fmt.Errorf("%d messages were nacked", c.Nacked())
	}
	return err
}

// work starts a consumer. A prefetch of 0 is no limit.
func (c *jobClient) work(prefetch uint16) {
	c.Prefetch(prefetch, false)
	c.Consume(jobQueue, "worker", bench.ManualAck)
}

// want returns the tag of the next delivery, which must have that number.
func (c *jobClient) want(n int) (tag uint64, _ error) {
	tag, got, err := c.ReceiveNumber()
	if err == nil && got != uint64(n) {
		err = fmt.Errorf("message %d was delivered, and %d should have been", got, n)
	}
	return tag, err
}

func (c *jobClient) wantReady(count int) error {
	if err := c.Wait(); err != nil {
		return err
	}
	ready, err := c.Ready(jobQueue)
	if err == nil && ready != uint64(count) {
		err = fmt.Errorf("%d messages are ready, and %d should be", ready, count)
	}
	return err
}
