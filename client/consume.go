package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// retryPause keeps a failing message from spinning where the queue may have no back-off.
	retryPause  = 100 * time.Millisecond
	consumerTag = "consumer"
)

// Handler processes a delivery, and its result settles it: nil acks, an error
// retries, and a [Permanent] error dead-letters. A panic counts as an error.
//
// Its context has the values of the one given to [Client.Consume], but ends only
// when the result can no longer count, as when the connection is lost. The
// message is then delivered again, so a handler must cope with duplicates.
type Handler func(ctx context.Context, d *Delivery) error

// ConsumeOption is an option of [Client.Consume].
type ConsumeOption interface{ applyToConsume(*consumer) }

type consumeOption func(*consumer)

func (o consumeOption) applyToConsume(c *consumer) { o(c) }

// WithConcurrency lets up to n handlers run at once. The default is 1. The
// consumer takes no more messages from the queue than it can run.
func WithConcurrency(n int) ConsumeOption {
	return consumeOption(func(c *consumer) { c.concurrency = n })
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
	con := &consumer{client: c, queue: queue, handler: handler, concurrency: 1}
	for _, option := range options {
		option.applyToConsume(con)
	}
	if err := con.run(ctx); err != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("consume from queue %q: %w", queue, err)
	}
	return nil
}

type consumer struct {
	client      *Client
	queue       string
	handler     Handler
	concurrency int
	arguments   amqp.Table
	// giveUp is set where the broker would neither retry a message nor know where to go on.
	giveUp context.CancelCauseFunc
	// slots has an element for each running handler. It outlives a subscription,
	// so the limit also holds while handlers from before a reconnect still run.
	slots   chan struct{}
	running sync.WaitGroup
}

func (c *consumer) run(ctx context.Context) error {
	switch {
	case c.queue == "":
		return errors.New("the queue's name is empty")
	case c.handler == nil:
		return errors.New("the handler is nil")
	case c.concurrency < 1 || c.concurrency > math.MaxUint16:
		return fmt.Errorf("the concurrency is %d, and must be from 1 to %d", c.concurrency, math.MaxUint16)
	}
	if err := checkNames("the queue", c.queue); err != nil {
		return err
	}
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
		if c.arguments[consumerGroup] != nil && !conn.isCairnMQ() {
			return fmt.Errorf("cannot join a group: %w", ErrNeedsCairnMQ)
		}
		err := c.subscribe(ctx, conn)
		if c.giveUp != nil && errors.Is(err, errDisconnected) && c.client.life.Err() == nil {
			return ErrInterrupted
		}
		return err
	})
}

// subscription is a consumer's time on one channel.
type subscription struct {
	*consumer
	channel *amqp.Channel
	// stopping is the context of Consume.
	stopping context.Context
	flow     sync.Once
}

// subscribe consumes on one channel, until that or ctx ends.
func (c *consumer) subscribe(ctx context.Context, conn *connection) error {
	channel, err := conn.Channel()
	if err != nil {
		return conn.explain(err)
	}
	s := &subscription{consumer: c, channel: channel, stopping: ctx}
	defer s.close()
	settleable, lose := context.WithCancel(context.WithoutCancel(ctx))
	closed := channel.NotifyClose(make(chan *amqp.Error, 1))
	c.running.Go(func() {
		<-closed
		lose()
	})

	if err := channel.Qos(c.concurrency, 0, false); err != nil {
		return conn.explain(err)
	}
	deliveries, err := channel.Consume(c.queue, consumerTag, false, false, false, false, c.arguments)
	if err != nil {
		return conn.explain(err)
	}
	defer context.AfterFunc(ctx, s.stopFlow)()
	var handlers sync.WaitGroup
	for d := range deliveries {
		select {
		case c.slots <- struct{}{}:
		case <-settleable.Done():
			return errDisconnected
		}
		handlers.Add(1)
		c.running.Go(func() {
			defer func() {
				<-c.slots
				handlers.Done()
			}()
			s.handle(settleable, &d)
		})
	}
	if !channel.IsClosed() {
		handlers.Wait()
	}
	return cmp.Or(ctx.Err(), errDisconnected)
}

// stopFlow returns once the broker sends no more.
func (s *subscription) stopFlow() {
	s.flow.Do(func() { _ = s.channel.Cancel(consumerTag, false) })
}

// close returns once the broker has read the last ack. A frame that followed it
// would end the whole connection, so it first rules out a late stopFlow.
func (s *subscription) close() {
	s.flow.Do(func() {})
	_ = s.channel.Close()
}

// handle settles on the delivery's own channel. If that has closed, nothing is
// sent, and the broker has already taken the message back.
func (s *subscription) handle(ctx context.Context, d *amqp.Delivery) {
	err := errors.New("the handler ended its goroutine")
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
		}
		_, permanent := errors.AsType[permanentError](err)
		if err != nil && ctx.Err() == nil {
			s.client.log.Warn("cairnmq: a handler failed", "queue", s.queue, "id", d.MessageId, "permanent", permanent, "error", err)
			if !permanent && s.giveUp != nil {
				s.giveUp(err)
			} else if !permanent && !s.client.topology.backsOff(s.queue) {
				sleep(ctx, retryPause)
			}
		}
		if s.stopping.Err() != nil {
			s.stopFlow() // settling first would make room for one more delivery
		}
		if err == nil {
			_ = d.Ack(false)
		} else {
			_ = d.Reject(!permanent)
		}
	}()
	err = s.handler(ctx, decodeDelivery(d))
}
