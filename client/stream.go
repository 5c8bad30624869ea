package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	partitionKey  = "x-partition-key"
	streamOffset  = "x-stream-offset"
	consumerGroup = "x-consumer-group"
	maxPartitions = 1024
)

// Stream is a log that keeps its messages after they are read. It is published to
// and bound like a queue, and read with [Client.ConsumeStream]. Only Name is required.
type Stream struct {
	Name string
	// Partitions is from 1, the default, to 1,024, and cannot be changed. More than one need CairnMQ.
	Partitions int
	// Past MaxAge or MaxBytes the oldest messages go, read or not. Zero is no limit.
	MaxAge   time.Duration
	MaxBytes int64
	// DeduplicationWindow and Arguments are as in [Queue].
	DeduplicationWindow time.Duration
	Arguments           map[string]any
}

func (s Stream) declaration() (declaration, error) {
	arguments := map[string]any{"x-queue-type": "stream"}
	if s.Partitions != 0 {
		arguments["x-stream-partitions"] = s.Partitions
	}
	if s.MaxAge != 0 {
		arguments["x-max-age"] = fmt.Sprintf("%.0fs", math.Ceil(s.MaxAge.Seconds()))
	}
	if s.MaxBytes != 0 {
		arguments["x-max-length-bytes"] = s.MaxBytes
	}
	maps.Copy(arguments, s.Arguments)
	d, err := Queue{Name: s.Name, DeduplicationWindow: s.DeduplicationWindow, Arguments: arguments}.declaration()
	d.partitioned = s.Partitions > 1
	if s.MaxAge < 0 {
		err = errors.New("MaxAge is negative")
	}
	return d, err
}

// Position is a place in each partition of a stream. The zero Position is [Next].
type Position struct{ value any }

// First is the oldest message that is kept.
func First() Position { return Position{"first"} }

// Next is the next message to come.
func Next() Position { return Position{} }

// AtOffset is the message with that offset, or the oldest if that is gone.
func AtOffset(offset int64) Position { return Position{max(offset, 0)} }

// AtTime is the first message that reached the stream in that second or later.
func AtTime(t time.Time) Position { return Position{time.Unix(max(t.Unix(), 0), 0).UTC()} }

func (p Position) encode() any { return cmp.Or[any](p.value, "next") }

// ConsumeStream is [Client.Consume] for a stream. The messages of a partition, and
// so those with one [Message.PartitionKey], are handled one at a time and in order.
//
// With a group, which needs CairnMQ, the broker keeps the position and shares the
// partitions among the members, and from places only a group that is new.
// [WithConcurrency] says how many members to run. A failed message holds up its
// partition, and no other. It is retried without end, after 100 ms or as [RetryAfter]
// or [Defer] says. A [Permanent] error skips it.
//
// With the group "", it reads all partitions with one handler, and the broker keeps
// nothing. It then returns the handler's first error that is not Permanent, or
// [ErrInterrupted] where it would have to subscribe again.
func (c *Client) ConsumeStream(ctx context.Context, stream, group string, from Position, handler Handler, options ...ConsumeOption) error {
	config := &consumer{concurrency: 1}
	for _, option := range options {
		option.applyToConsume(config)
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	arguments, source, most := amqp.Table{streamOffset: from.encode()}, wholeStream, 1
	if group != "" {
		arguments[consumerGroup], source, most = group, streamGroup, maxPartitions
	}
	if config.concurrency < 1 || config.concurrency > most {
		return fmt.Errorf("consume from stream %q: the concurrency is %d, and must be 1, or in a group up to %d", stream, config.concurrency, maxPartitions)
	}
	var members sync.WaitGroup
	for range config.concurrency {
		member := &consumer{
			client: c, queue: stream, handler: handler, concurrency: 1, prefetch: config.prefetch, arguments: arguments, source: source, giveUp: stop,
		}
		members.Go(func() { stop(member.run(running)) })
	}
	members.Wait()
	if err := context.Cause(running); !errors.Is(err, context.Cause(ctx)) {
		return fmt.Errorf("consume from stream %q: %w", stream, err)
	}
	return nil
}
