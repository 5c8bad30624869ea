//go:build linux

package main

// These hard clients give queues work that multiplies, or that leaves memory behind.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const (
	loopExchange, loopQueues = "loop", 9
	expiringQueues           = 20_000
	purgedQueues             = 20_000
	largeHeads               = 255
)

// bindDeadLetterLoop makes full queues that each pass what they refuse to all the others.
func bindDeadLetterLoop(ctx context.Context, b *broker) error {
	return b.withClient(ctx, func(c *bench.Client) error {
		c.DeclareExchange(loopExchange, "fanout")
		for i := range loopQueues {
			c.DeclareQueue(queueName(i), number("x-max-length", 1), text("x-overflow", "reject-publish-dlx"), text("x-dead-letter-exchange", loopExchange))
			c.Publish(toQueue(queueName(i), tinyBody))
			c.Bind(queueName(i), loopExchange, "")
		}
		return c.Wait()
	})
}

func publishIntoLoop(ctx context.Context, b *broker) (outcome string, _ error) {
	err := b.withClient(ctx, func(c *bench.Client) error {
		start := time.Now()
		c.Publish(bench.Message{Exchange: loopExchange, Properties: persistent, Body: tinyBody})
		if err := c.Wait(); err != nil {
			return err
		}
		if c.Nacked() == 0 {
			return errors.New("the publish was acked, though every queue is full")
		}
		outcome = fmt.Sprint("Nacked after ", time.Since(start).Round(time.Millisecond))
		return sleep(ctx, holdTime)
	})
	return outcome, err
}

// expireTogether fails if delayed messages are late meanwhile. It sets the expiry by
// a policy, which starts the time of all the queues at once however long declaring took.
func expireTogether(ctx context.Context, b *broker) (string, error) {
	delayed, err := b.startBystander(100 * time.Millisecond)
	if err != nil {
		return "", err
	}
	start := time.Now()
	err = b.put(ctx, "/api/policies/%2F/expire", object{"pattern": "^queue-", "definition": object{"expires": 1000}})
	if err == nil {
		err = b.awaitExpiry(ctx)
	}
	took := time.Since(start).Round(100 * time.Millisecond)
	late, delayedErr := delayed.stop()
	if err := errors.Join(err, delayedErr); err != nil {
		return "", err
	}
	outcome := fmt.Sprintf("All had gone after %v. Delayed messages were late by %.1f ms at p99", took, late.p99)
	if late.p99 >= promisedP99 {
		return outcome, errors.New("delayed messages were late")
	}
	return outcome, nil
}

// awaitExpiry first watches a few queues, since counting all of them would be a load of its own.
func (b *broker) awaitExpiry(ctx context.Context) error {
	const bystanders = 2
	for i := 0; i < expiringQueues; i += expiringQueues / 10 {
		err := await(ctx, func() (bool, error) {
			_, err := b.get(ctx, "/api/queues/%2F/"+queueName(i))
			if status, ok := errors.AsType[*statusError](err); ok && status.code == http.StatusNotFound {
				return true, nil
			}
			return false, err
		})
		if err != nil {
			return err
		}
	}
	return await(ctx, func() (bool, error) {
		var overview struct {
			Totals struct{ Queues int } `json:"object_totals"`
		}
		answer, err := b.get(ctx, "/api/overview")
		if err == nil {
			err = json.Unmarshal(answer, &overview)
		}
		return overview.Totals.Queues <= bystanders, err
	})
}

func withPriority(m bench.Message, priority int) bench.Message {
	m.Properties = m.Properties.WithOctet(message.Priority, byte(priority))
	return m
}

// useEachPriority leaves queues that are empty, but have each had a message at every priority.
// The messages are transient, since the first delivery at each priority would otherwise wait for a sync.
func useEachPriority(queues, priorities int) hardRun {
	const messagesAtOnce = 1000
	return func(ctx context.Context, b *broker) (string, error) {
		used := 0
		err := b.withClient(ctx, func(c *bench.Client) error {
			for used < queues {
				end := min(used+messagesAtOnce/priorities, queues)
				if err := fillAndEmpty(c, used, end, priorities); err != nil {
					return err
				}
				used = end
			}
			return nil
		})
		return orRefusal(fmt.Sprint(used, " queues were used and emptied"), err)
	}
}

func fillAndEmpty(c *bench.Client, first, end, priorities int) error {
	nackedBefore := c.Nacked()
	for i := first; i < end; i++ {
		for priority := range priorities {
			c.Publish(withPriority(bench.Message{Key: queueName(i), Body: tinyBody}, priority+1))
		}
	}
	if err := c.Wait(); err != nil {
		return err
	}
	if nacked := c.Nacked() - nackedBefore; nacked > 0 {
		return fmt.Errorf("%d messages were nacked, though the broker held no others", nacked)
	}
	for i := first; i < end; i++ {
		c.Consume(queueName(i), queueName(i), bench.AutoAck)
	}
	for range (end - first) * priorities {
		if _, err := c.Receive(); err != nil {
			return err
		}
	}
	for i := first; i < end; i++ {
		c.Cancel(queueName(i))
	}
	return c.Wait()
}

// purgeAndRefill leaves one small message in each of many queues that have each held hundreds.
func purgeAndRefill(ctx context.Context, b *broker) (string, error) {
	const purgedEach = 250
	_, err := b.overConnections(ctx, purgedQueues, 4, func(c *bench.Client, i int) {
		c.Confirm()
		m := toQueue(queueName(i), tinyBody)
		for range purgedEach {
			c.Publish(m)
		}
		c.Purge(m.Key)
	})
	if err != nil {
		return orRefusal("It filled and purged queues", err)
	}
	refilled, err := b.overConnections(ctx, purgedQueues, atOnce, func(c *bench.Client, i int) {
		c.Confirm()
		c.Publish(toQueue(queueName(i), tinyBody))
	})
	return orRefusal(fmt.Sprint(refilled, " purged queues have a message"), err)
}

// restartWithLargeHeads leaves a large message at each priority. Their TTL gives the broker a reason to look at all of them.
func restartWithLargeHeads(ctx context.Context, b *broker) error {
	err := b.withClient(ctx, func(c *bench.Client) error {
		c.DeclareQueue(backlogQueue, number("x-max-priority", largeHeads))
		m := toQueue(backlogQueue, make([]byte, 2<<20))
		m.Properties = m.Properties.WithText(message.Expiration, "3600000")
		_, err := inBatches(c, largeHeads, 1, func(i int) { c.Publish(withPriority(m, i+1)) })
		return err
	})
	if err != nil {
		return err
	}
	return b.restart()
}

func countLargeHeads(ctx context.Context, b *broker) (string, error) {
	ready, err := b.awaitSteadyQueue(ctx, backlogQueue)
	if err == nil && ready != largeHeads {
		err = fmt.Errorf("%d of %d messages are left", ready, largeHeads)
	}
	err = errors.Join(err, sleep(ctx, aftermath))
	m, memoryErr := b.memory()
	return fmt.Sprintf("The peak after the restart was %d MiB", m.peak>>20), errors.Join(err, memoryErr)
}
