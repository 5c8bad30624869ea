package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Handler processes a delivery, and its result settles it: nil acks, an error
// retries, and a [Permanent] error dead-letters. A panic counts as an error.
// [RetryAfter] and [Defer] say when the message is to come again. Up to 1 KiB of an
// error's text stays with the message, as its [Delivery.LastError].
//
// Its context has the values of the one given to [Client.Consume], but ends only
// when the result can no longer count, as when the connection is lost. The
// message is then delivered again, so a handler must cope with duplicates.
type Handler func(ctx context.Context, d *Delivery) error

// ConsumeOption is an option of [Client.Consume].
type ConsumeOption interface{ applyToConsume(*consumer) }

type consumeOption func(*consumer)

func (o consumeOption) applyToConsume(c *consumer) { o(c) }

// WithConcurrency lets up to n handlers run at once. The default is 1. Without
// [WithPrefetch], the consumer takes no more messages from the queue than it can run.
func WithConcurrency(n int) ConsumeOption {
	return consumeOption(func(c *consumer) { c.concurrency = n })
}

// WithPrefetch lets the consumer hold up to n messages, counting those that are being
// handled. That spares quick handlers a round trip for each message. But what it holds
// is kept from other consumers, and is handled before it stops.
//
// With [Client.ConsumeStream], each member holds up to n.
func WithPrefetch(n int) ConsumeOption {
	return consumeOption(func(c *consumer) { c.prefetch = &n })
}

// Consume calls the handler for each message of a queue until ctx ends. It then
// stops the flow, lets the handlers finish what has arrived, and returns nil. It
// lasts through reconnects, and fails if the queue is missing or forbidden, or
// the client is closed. No handler is running when it returns.
//
// A failed message is retried without end unless the queue has a
// [Queue.MaxDeliveries]. The wait between tries is the queue's [Queue.Retry]. If
// this client declared none, the handler keeps its slot 100 ms longer instead.
func (c *Client) Consume(ctx context.Context, queue string, handler Handler, options ...ConsumeOption) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	con := &consumer{client: c, queue: queue, handler: handler, concurrency: 1, giveUp: stop}
	for _, option := range options {
		option.applyToConsume(con)
	}
	err := con.run(running)
	if cause := context.Cause(running); !errors.Is(cause, context.Cause(ctx)) {
		err = cause
	}
	if err != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("consume from queue %q: %w", queue, err)
	}
	return nil
}

// source is what a consumer reads.
type source int

const (
	plainQueue source = iota
	streamGroup
	// wholeStream has no group, so the broker neither retries a message nor knows where to go on.
	wholeStream
)

type consumer struct {
	client      *Client
	queue       string
	handler     Handler
	concurrency int
	prefetch    *int // nil for as many as the concurrency
	arguments   amqp.Table
	source      source
	// giveUp ends the context that run was given, with the error for the caller.
	giveUp context.CancelCauseFunc
	// slots has an element for each running handler. It outlives a subscription,
	// so the limit also holds while handlers from before a reconnect still run.
	slots   chan struct{}
	running sync.WaitGroup
}

func (c *consumer) mostHeld() int {
	if c.prefetch == nil {
		return c.concurrency
	}
	return *c.prefetch
}

func (c *consumer) run(ctx context.Context) error {
	switch {
	case c.queue == "":
		return errors.New("the queue's name is empty")
	case c.handler == nil:
		return errors.New("the handler is nil")
	case c.concurrency < 1 || c.concurrency > math.MaxUint16:
		return fmt.Errorf("the concurrency is %d, and must be from 1 to %d", c.concurrency, math.MaxUint16)
	case c.mostHeld() < c.concurrency || c.mostHeld() > math.MaxUint16:
		return fmt.Errorf("the prefetch is %d, and must be from the concurrency, %d, to %d", c.mostHeld(), c.concurrency, math.MaxUint16)
	}
	if err := checkNames("the queue", c.queue); err != nil {
		return err
	}
	c.handler = c.client.wrapHandler(c.queue, c.handler)
	c.slots = make(chan struct{}, c.concurrency)
	defer c.running.Wait()
	var previous *connection
	return c.client.consuming.use(ctx, func(conn *connection) error {
		if conn == previous {
			c.client.log.Warn("cairnmq: the broker ended a subscription", "queue", c.queue)
			if err := c.client.redeclare(conn); err != nil {
				return err
			}
		}
		previous = conn
		if c.source == streamGroup && !conn.isCairnMQ() {
			return fmt.Errorf("cannot join a group: %w", ErrNeedsCairnMQ)
		}
		err := c.subscribe(ctx, conn)
		for errors.Is(err, errRejoin) {
			err = c.subscribe(ctx, conn)
		}
		if c.source == wholeStream && errors.Is(err, errDisconnected) && c.client.life.Err() == nil {
			return ErrInterrupted
		}
		return err
	})
}
