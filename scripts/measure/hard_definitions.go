//go:build linux

package main

// These hard clients define very many things, or things that are slow to apply.

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const endless = math.MaxInt

// define makes so many durable objects, or with endless as many as the broker takes.
func (b *broker) define(ctx context.Context, count int, request func(c *bench.Client, i int)) (string, error) {
	start := time.Now()
	made, err := b.overConnections(ctx, count, atOnce, request)
	outcome := fmt.Sprintf("%d were made, %.0f/s", made, float64(made)/time.Since(start).Seconds())
	if count == endless {
		return orRefusal(outcome, err)
	}
	return outcome, err
}

func defineQueues(count int) hardRun {
	return func(ctx context.Context, b *broker) (string, error) {
		return b.define(ctx, count, func(c *bench.Client, i int) {
			c.DeclareQueue(queueName(i))
			c.Publish(toQueue(queueName(i), kibibyte))
		})
	}
}

func deviceTopic(i int) string { return fmt.Sprintf("region%d.device%d.*", i%1000, i) }

// defineBindings binds one queue by many topics, and then deletes it.
func defineBindings(count int) hardRun {
	const queue = "bound"
	return func(ctx context.Context, b *broker) (string, error) {
		if err := b.declareQueue(ctx, queue); err != nil {
			return "", err
		}
		outcome, err := b.define(ctx, count, func(c *bench.Client, i int) { c.Bind(queue, "amq.topic", deviceTopic(i)) })
		if err != nil {
			return outcome, err
		}
		return outcome, b.deleteQueue(ctx, queue)
	}
}

func (b *broker) deleteQueue(ctx context.Context, name string) error {
	return b.withClient(ctx, func(c *bench.Client) error {
		c.DeleteQueue(name)
		return c.Wait()
	})
}

// importManyDefinitions imports nearly as much as the share for definitions holds.
func importManyDefinitions(ctx context.Context, b *broker) (string, error) {
	queues, bindings := make([]object, 20_000), make([]object, 40_000)
	for i := range queues {
		queues[i] = object{"vhost": "/", "name": queueName(i), "durable": true}
	}
	for i := range bindings {
		bindings[i] = object{
			"vhost": "/", "source": "amq.topic", "routing_key": deviceTopic(i),
			"destination": queueName(i % len(queues)), "destination_type": "queue",
		}
	}
	start := time.Now()
	if err := b.importDefinitions(ctx, object{"queues": queues, "bindings": bindings}); err != nil {
		return orRefusal("It sent an import", err)
	}
	outcome := fmt.Sprintf("%d queues and %d bindings were imported in %v", len(queues), len(bindings), time.Since(start).Round(100*time.Millisecond))
	_, err := b.get(ctx, "/api/queues/%2F/"+queueName(len(queues)-1))
	return outcome, err
}

// addGroups declares a stream, and makes groups by joining and leaving them.
func (b *broker) addGroups(ctx context.Context, stream string, partitions, groups, connections int) (made int, _ error) {
	if err := b.declareQueue(ctx, stream, text("x-queue-type", "stream"), number("x-stream-partitions", partitions)); err != nil {
		return 0, err
	}
	return b.overConnections(ctx, groups, connections, func(c *bench.Client, i int) {
		c.Prefetch(1, false)
		c.Consume(stream, "member", bench.ManualAck, text("x-consumer-group", fmt.Sprint("group-", i)))
		c.Cancel("member")
	})
}

const crowdedStream = "crowded"

// addManyGroups makes the most that a stream may have, or as many as the broker takes.
func addManyGroups(ctx context.Context, b *broker) error {
	made, err := b.addGroups(ctx, crowdedStream, 1, 100_000, manyConnections)
	if made > 0 && refusedAtLimit(err) {
		return nil
	}
	return err
}

func deleteStream(ctx context.Context, b *broker) (string, error) {
	start := time.Now()
	err := b.deleteQueue(ctx, crowdedStream)
	return fmt.Sprint("Deleted in ", time.Since(start).Round(time.Millisecond)), err
}

// addManyCursors gives several streams the most partitions, and nearly the most groups for so many.
func addManyCursors(ctx context.Context, b *broker) (string, error) {
	const streams, partitions, groups = 4, 1024, 1000
	cursors := 0
	_, err := inParallel(streams, 1, func(i int) error {
		made, err := b.addGroups(ctx, queueName(i), partitions, groups, 1)
		cursors += made * partitions
		return err
	})
	return orRefusal(fmt.Sprint(cursors, " cursors were made"), err)
}

// slowPattern needs the backtracking engine for its lookahead. On a slowName it
// tries every way to split the letters into ones and twos, and then fails.
const slowPattern = `^(?=a)(a|aa)+$`

// slowName returns names that take from under a millisecond to years, and that all differ.
func slowName(i int) string { return fmt.Sprint(strings.Repeat("a", 16+i%12*4), "-", i) }

// firstFaultOfConnection is the lowest of AMQP's codes that no refusal of a name should have. A broker's own failure is among them.
const firstFaultOfConnection = 500

// tryNames makes one request after another for a while, each with a slowName. The broker may refuse each.
func tryNames(ctx context.Context, target bench.Broker, request func(c *bench.Client, i int)) (string, error) {
	tried, refused := 0, 0
	for start := time.Now(); time.Since(start) < holdTime; tried++ {
		c, err := target.Dial(ctx)
		if err != nil {
			return "", err
		}
		c.Confirm()
		request(c, tried)
		err = c.Wait()
		c.Close()
		if refusal, is := errors.AsType[*bench.Refusal](err); is && refusal.Code < firstFaultOfConnection {
			refused++
		} else if err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%d of %d requests were refused", refused, tried), nil
}

func matchSlowPolicy(ctx context.Context, b *broker) (string, error) {
	if err := b.put(ctx, "/api/policies/%2F/slow", object{"pattern": slowPattern, "definition": object{"max-length": 1}}); err != nil {
		return orRefusal("It sent a policy", err)
	}
	return tryNames(ctx, b.amqp, func(c *bench.Client, i int) { c.DeclareQueue(slowName(i)) })
}

// matchSlowPermission has the pattern checked on the name of a queue, and on a routing key.
func matchSlowPermission(ctx context.Context, b *broker) (string, error) {
	const user = "slow"
	err := b.importDefinitions(ctx, object{
		"users":             []object{{"name": user, "password": user, "tags": []string{}}},
		"permissions":       []object{permission(user, `^amq\.topic$|`+slowPattern)},
		"topic_permissions": []object{{"user": user, "vhost": "/", "exchange": "amq.topic", "write": slowPattern, "read": slowPattern}},
	})
	if err != nil {
		return orRefusal("It sent a permission", err)
	}
	return tryNames(ctx, b.amqp.As(user, user), func(c *bench.Client, i int) {
		if name := slowName(i / 2); i%2 == 0 {
			c.DeclareQueue(name)
		} else {
			c.Publish(bench.Message{Exchange: "amq.topic", Key: name})
		}
	})
}
