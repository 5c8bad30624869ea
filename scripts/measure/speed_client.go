//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/client"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	// clientWindow is the size of a batch, the confirms that amqp091-go keeps in flight, and the prefetch of both.
	clientWindow = 1000
	clientAckGap = 100
)

// clientWork moves so many messages to or from a queue.
type clientWork func(ctx context.Context, url, queue string, count int) error

// measureClient compares package client with amqp091-go, used in the fastest usual way.
func (c *speedCommand) measureClient(ctx context.Context, l *launcher) (findings []finding, _ error) {
	count := c.count(200) * clientWindow
	for _, row := range []struct {
		work, backlog string
		target        float64
		theirs, ours  clientWork
	}{
		{"`PublishBatch`", "", 0.9, publishByLibrary, publishBatches},
		{"`Consume`", "fill", 0.7, consumeByLibrary(nil), consumeQueue},
		{"`ConsumeStream`, in a group", "stream-write", 0.7, consumeByLibrary(amqp.Table{"x-consumer-group": "g", "x-stream-offset": "first"}), consumeStream},
	} {
		pairs, err := c.inTurns(func(ours bool) (s sample, _ error) {
			err := l.each(ctx, func(ctx context.Context, b *broker) error {
				queue, err := b.queueFor(ctx, row.backlog, count)
				if err != nil {
					return err
				}
				start := time.Now()
				err = map[bool]clientWork{false: row.theirs, true: row.ours}[ours](ctx, b.amqpURL(), queue, count)
				s.figure = float64(count) / time.Since(start).Seconds()
				return err
			})
			return s, err
		})
		if err != nil {
			return findings, err
		}
		rate := comparePairs(pairs, func(s sample) float64 { return s.figure })
		findings = append(findings, finding{
			row.work, fmt.Sprint(row.target, " of amqp091-go"),
			fmt.Sprintf("%v; %s/s against %s/s", rate.ratio, grouped(rate.after), grouped(rate.before)), metIf(rate.ratio.mean >= row.target),
		})
	}
	return findings, nil
}

// queueFor returns a queue that a scenario has filled, or an empty one if there is no scenario.
func (b *broker) queueFor(ctx context.Context, scenario string, count int) (string, error) {
	if scenario == "" {
		return loadQueue, b.declareQueue(ctx, loadQueue)
	}
	result, err := b.bench(ctx, scenario, bench.Options{Messages: uint64(count), Keep: true})
	if err != nil {
		return "", err
	}
	return result.KeptQueues[0], nil
}

func withChannel(url string, use func(*amqp.Channel) error) error {
	conn, err := amqp.Dial(url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	channel, err := conn.Channel()
	if err != nil {
		return err
	}
	return use(channel)
}

func publishByLibrary(_ context.Context, url, queue string, count int) error {
	return withChannel(url, func(channel *amqp.Channel) error {
		err := channel.Confirm(false)
		var window [clientWindow]*amqp.DeferredConfirmation
		for n := 0; n < count+clientWindow && err == nil; n++ {
			if n >= clientWindow && !window[n%clientWindow].Wait() {
				return errors.New("a message was not confirmed")
			}
			if n < count {
				window[n%clientWindow], err = channel.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: kibibyte})
			}
		}
		return err
	})
}

func consumeByLibrary(arguments amqp.Table) clientWork {
	return func(_ context.Context, url, queue string, count int) error {
		return withChannel(url, func(channel *amqp.Channel) error {
			qosErr := channel.Qos(clientWindow, 0, false)
			deliveries, err := channel.Consume(queue, "", false, false, false, false, arguments)
			err = errors.Join(qosErr, err)
			for n := 1; n <= count && err == nil; n++ {
				if d, open := <-deliveries; !open {
					err = errors.New("the deliveries ended early")
				} else if n%clientAckGap == 0 {
					err = d.Ack(true)
				}
			}
			return err
		})
	}
}

func withGoClient(ctx context.Context, url string, use func(*client.Client) error) error {
	c, err := client.Dial(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(use(c), c.Close())
}

func publishBatches(ctx context.Context, url, queue string, count int) error {
	batch := slices.Repeat([]client.Outgoing{{RoutingKey: queue, Message: client.Message{Body: kibibyte}}}, clientWindow)
	return withGoClient(ctx, url, func(c *client.Client) (err error) {
		for sent := 0; sent < count && err == nil; sent += len(batch) {
			_, err = c.PublishBatch(ctx, batch)
		}
		return err
	})
}

// countDown returns a handler, and a context that ends when that has been called so many times.
func countDown(ctx context.Context, count int) (context.Context, client.Handler) {
	ctx, stop := context.WithCancelCause(ctx)
	return ctx, func(context.Context, *client.Delivery) error {
		count--
		if count == 0 {
			stop(nil)
		}
		return nil
	}
}

func consumeQueue(ctx context.Context, url, queue string, count int) error {
	return withGoClient(ctx, url, func(c *client.Client) error {
		consuming, handler := countDown(ctx, count)
		return errors.Join(c.Consume(consuming, queue, handler, client.WithPrefetch(clientWindow)), context.Cause(ctx))
	})
}

func consumeStream(ctx context.Context, url, stream string, count int) error {
	return withGoClient(ctx, url, func(c *client.Client) error {
		consuming, handler := countDown(ctx, count)
		return errors.Join(c.ConsumeStream(consuming, stream, "g", client.First(), handler, client.WithPrefetch(clientWindow)), context.Cause(ctx))
	})
}
