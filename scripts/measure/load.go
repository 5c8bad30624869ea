//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

var (
	kibibyte   = make([]byte, 1024)
	tinyBody   = make([]byte, 16)
	persistent = message.Properties{}.WithPersistence()
)

func text(name, value string) message.Field {
	return message.Field{Name: name, Value: message.String(value)}
}

func number(name string, value int) message.Field {
	return message.Field{Name: name, Value: message.Int(int64(value))}
}

// toQueue returns a persistent message for the default exchange.
func toQueue(queue string, body []byte) bench.Message {
	return bench.Message{Key: queue, Properties: persistent, Body: body}
}

func queueName(i int) string { return fmt.Sprint("queue-", i) }

func sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
	return context.Cause(ctx)
}

// await asks a few times a second until the answer is yes, or an error.
func await(ctx context.Context, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
	}
}

// repeat runs a step in the background until ctx ends, at most once in an interval.
func repeat(ctx context.Context, fail context.CancelCauseFunc, interval time.Duration, step func() error) {
	go func() {
		for next := time.Now(); ctx.Err() == nil; time.Sleep(time.Until(next)) {
			if err := step(); err != nil {
				fail(err)
			}
			next = next.Add(interval)
		}
	}()
}

// inParallel does a job so many times on so many goroutines, or until it fails.
func inParallel(count, goroutines int, job func(i int) error) (done int, failure error) {
	var next, finished atomic.Int64
	var working sync.WaitGroup
	var failed atomic.Bool
	for range goroutines {
		working.Go(func() {
			for !failed.Load() {
				i := int(next.Add(1)) - 1
				if i >= count {
					return
				}
				err := job(i)
				if err == nil {
					finished.Add(1)
				} else if !failed.Swap(true) {
					failure = err
				}
			}
		})
	}
	working.Wait()
	return int(finished.Load()), failure
}

// inBatches has a client make requests for each of so many things, and waits for the answers after each batch.
// It returns for how many all were answered.
func inBatches(c *bench.Client, count, batch int, request func(i int)) (done int, _ error) {
	for done < count {
		end := min(done+batch, count)
		for i := done; i < end; i++ {
			request(i)
		}
		if err := c.Wait(); err != nil {
			return done, err
		}
		done = end
	}
	return done, nil
}

// bench runs a scenario of "cairnmq bench" over AMQP.
func (b *broker) bench(ctx context.Context, scenario string, options bench.Options) (bench.Result, error) {
	progress := bench.NewProgress(os.Stderr)
	progress.Begin(scenario)
	defer progress.Clear()
	return bench.Measure(ctx, scenario, bench.Target{Broker: b.amqp, QueueType: "classic"}, options, progress)
}

// fill returns the name of a new queue that holds so many messages of 1 KiB.
func (b *broker) fill(ctx context.Context, messages uint64) (string, error) {
	result, err := b.bench(ctx, "fill", bench.Options{Messages: messages, Keep: true})
	if err != nil {
		return "", err
	}
	return result.KeptQueues[0], nil
}

// withClient lends a function a connection in confirm mode.
func (b *broker) withClient(ctx context.Context, use func(*bench.Client) error) error {
	c, err := b.amqp.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	c.Confirm()
	return use(c)
}

func (b *broker) declareQueue(ctx context.Context, name string, arguments ...message.Field) error {
	return b.withClient(ctx, func(c *bench.Client) error {
		c.DeclareQueue(name, arguments...)
		return c.Wait()
	})
}

// fillWith declares a queue, and puts so many copies of a body in it.
func (b *broker) fillWith(ctx context.Context, queue string, count int, body []byte) error {
	const bytesInFlight = 1 << 20
	if err := b.declareQueue(ctx, queue); err != nil {
		return err
	}
	return b.withClient(ctx, func(c *bench.Client) error {
		_, err := inBatches(c, count, bytesInFlight/(len(body)+100)+1, func(int) { c.Publish(toQueue(queue, body)) })
		return err
	})
}

// overConnections makes a request so many times, or until it fails, on several connections.
// A connection waits for a sync after each durable change, and several can share one.
func (b *broker) overConnections(ctx context.Context, count, connections int, request func(c *bench.Client, i int)) (done int, _ error) {
	idle := make(chan *bench.Client, connections)
	for range connections {
		c, err := b.amqp.Dial(ctx)
		if err != nil {
			return 0, err
		}
		defer c.Close()
		idle <- c
	}
	return inParallel(count, connections, func(i int) error {
		c := <-idle
		request(c, i)
		err := c.Wait()
		if err == nil && c.Nacked() > 0 {
			err = errors.New("a message was nacked")
		}
		if err == nil {
			idle <- c
		}
		return err
	})
}

// manyConnections is for setting a scene quickly.
const manyConnections = 50

// declareQueues declares those that queueName gives.
func (b *broker) declareQueues(ctx context.Context, count int, arguments ...message.Field) error {
	_, err := b.overConnections(ctx, count, manyConnections, func(c *bench.Client, i int) { c.DeclareQueue(queueName(i), arguments...) })
	return err
}

// comeAndGo is churn: a client of each protocol connects, makes something under a new name, and leaves.
func (b *broker) comeAndGo(ctx context.Context) error {
	name := fmt.Sprint("passing-", rand.Int())
	err := b.withClient(ctx, func(c *bench.Client) error {
		c.DeclareQueue(name)
		c.Bind(name, "amq.topic", name+".*")
		c.Publish(bench.Message{Exchange: "amq.topic", Key: name + ".a", Properties: persistent, Body: kibibyte})
		if err := c.Wait(); err != nil {
			return err
		}
		c.DeleteQueue(name)
		return c.Wait()
	})
	if err != nil {
		return err
	}
	device, err := b.mqtt.DialMQTT(ctx, name, bench.CleanSession)
	if err != nil {
		return err
	}
	defer device.Close()
	return device.Subscribe(name+"/#", 1)
}
