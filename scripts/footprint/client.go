//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

func (b *broker) bench(ctx context.Context, scenario string, options bench.Options) (bench.Result, error) {
	target, err := bench.ParseURL(b.url)
	if err != nil {
		return bench.Result{}, err
	}
	progress := bench.NewProgress(os.Stderr)
	progress.Begin(scenario)
	defer progress.Clear()
	return bench.Measure(ctx, scenario, bench.Target{Broker: target, QueueType: "classic"}, options, progress)
}

// fill returns the name of a new queue that holds so many messages.
func (b *broker) fill(ctx context.Context, messages uint64) (string, error) {
	result, err := b.bench(ctx, "fill", bench.Options{Messages: messages, Keep: true})
	if err != nil {
		return "", err
	}
	return result.KeptQueues[0], nil
}

func (b *broker) open() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial(b.url)
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	return conn, channel, err
}

// consume opens a connection with one consumer, which takes one message at most.
func (b *broker) consume(queue string) (*amqp.Connection, <-chan amqp.Delivery, error) {
	conn, channel, err := b.open()
	if err != nil {
		return nil, nil, err
	}
	if err := channel.Qos(1, 0, false); err != nil {
		return nil, nil, err
	}
	deliveries, err := channel.Consume(queue, "", false, false, false, false, nil)
	return conn, deliveries, err
}

func (b *broker) awaitDelivery(queue string) error {
	_, deliveries, err := b.consume(queue)
	if err != nil {
		return err
	}
	select {
	case _, open := <-deliveries:
		if open {
			return nil
		}
	case <-time.After(time.Minute):
	}
	return errors.New("the broker delivered nothing")
}
