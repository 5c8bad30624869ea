//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

const (
	trafficTick = 100 * time.Millisecond
	// longestWait is the most that a message of the mix is delayed.
	longestWait = 10 * time.Second
)

// consumerKind is what a queue's AMQP consumer does with a delivery.
type consumerKind int

const (
	noConsumer consumerKind = iota
	acking
	requeueing
	ackingInGroup
)

// route is a queue of the mix: what is sent to it each tick, and who takes it.
type route struct {
	queue     string
	arguments []message.Field
	perTick   int
	delayed   bool
	consumer  consumerKind
}

// cappedQueue is the one route whose messages nobody takes: they are paged out, and dropped from the head.
const cappedQueue = "capped"

var routes = []route{
	{queue: "orders", perTick: 20, consumer: acking},
	{queue: "delayed", perTick: 5, delayed: true, consumer: acking},
	{queue: "dead", consumer: acking},
	{queue: "retried", perTick: 5, consumer: requeueing, arguments: []message.Field{
		text("x-delayed-retry-type", "all"), number("x-delayed-retry-min", 500), number("x-delivery-limit", 2),
		text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead"), text("x-dead-letter-strategy", "at-least-once"),
	}},
	{queue: "expiring", perTick: 5, arguments: []message.Field{
		number("x-message-ttl", 5000), text("x-dead-letter-exchange", ""), text("x-dead-letter-routing-key", "dead"),
	}},
	{queue: cappedQueue, perTick: 20, arguments: []message.Field{number("x-max-length", 10_000)}},
	{queue: "events", perTick: 20, consumer: ackingInGroup, arguments: []message.Field{
		text("x-queue-type", "stream"), number("x-stream-partitions", 4), number("x-max-length-bytes", 16<<20),
	}},
	{queue: "polled", perTick: 5},
}

// traffic is a steady mix of most that the broker does.
type traffic struct {
	*broker
	fail context.CancelCauseFunc
	// sent counts the confirmed messages that should reach a consumer.
	sent, taken atomic.Int64
}

func (t *traffic) startConsumers(ctx context.Context) error {
	for _, r := range routes {
		if err := t.startRoute(ctx, r); err != nil {
			return err
		}
	}
	client := t.pollClient(overGRPC)
	repeat(ctx, t.fail, 0, func() error {
		count, err := receiveAndAck(ctx, client, &pb.ReceiveRequest{Queue: "polled", MaxMessages: new(int32(pollBatch))}, func(*pb.ReceivedMessage) {})
		t.taken.Add(int64(count))
		return err
	})
	subscriber, err := t.mqtt.DialMQTT(ctx, "subscriber", bench.PersistentSession)
	if err != nil {
		return err
	}
	if err := subscriber.Subscribe("sensors/#", 1); err != nil {
		return err
	}
	repeat(ctx, t.fail, 0, func() error {
		defer t.taken.Add(1)
		_, err := subscriber.Receive()
		return err
	})
	return nil
}

func (t *traffic) startRoute(ctx context.Context, r route) error {
	c, err := t.amqp.Dial(ctx)
	if err != nil {
		return err
	}
	c.DeclareQueue(r.queue, r.arguments...)
	c.Prefetch(100, false)
	switch r.consumer {
	case noConsumer:
		return c.Wait()
	case ackingInGroup:
		c.Consume(r.queue, "soak", bench.ManualAck, text("x-consumer-group", "billing"))
	default:
		c.Consume(r.queue, "soak", bench.ManualAck)
	}
	if err := c.Wait(); err != nil {
		return err
	}
	repeat(ctx, t.fail, 0, func() error {
		tag, err := c.Receive()
		switch {
		case err != nil:
		case r.consumer == requeueing:
			c.Requeue(tag)
		default:
			c.Ack(tag)
			t.taken.Add(1)
		}
		return err
	})
	return nil
}

// startProducers keeps them connected for as long as ctx lasts, so that the end of producing cuts no step short.
func (t *traffic) startProducers(ctx, producing context.Context) error {
	c, err := t.amqp.Dial(ctx)
	if err != nil {
		return err
	}
	c.Confirm()
	repeat(producing, t.fail, trafficTick, func() error { return t.publishTick(c) })
	sensor, err := t.mqtt.DialMQTT(ctx, "sensor", bench.CleanSession)
	if err != nil {
		return err
	}
	repeat(producing, t.fail, trafficTick/2, func() error {
		defer t.sent.Add(1)
		return sensor.Publish(fmt.Sprint("sensors/", rand.Int()), 1, kibibyte)
	})
	repeat(producing, t.fail, 2*trafficTick, func() error { return t.comeAndGo(ctx) })
	return nil
}

func (t *traffic) publishTick(c *bench.Client) error {
	for _, r := range routes {
		for range r.perTick {
			m := toQueue(r.queue, kibibyte)
			if r.delayed {
				m.Properties = m.Properties.WithHeaders(message.NewTable(number("x-deliver-in", int(rand.N(longestWait).Milliseconds()))))
			}
			c.Publish(m)
		}
		if r.queue != cappedQueue {
			t.sent.Add(int64(r.perTick))
		}
	}
	err := c.Wait()
	if c.Nacked() > 0 {
		return errors.New("a message was nacked")
	}
	return err
}
