//go:build linux

package main

// These hard clients schedule more names than would fit in memory, or search a backlog many times at once.

import (
	"context"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const searchedMessages = 500_000

// sendEndlessNames gives each message a queue name of its own too, since a queue counts what waits for it.
func sendEndlessNames(ctx context.Context, b *broker) (string, error) {
	const names = 2_000_000
	c, err := b.newJobClient(ctx, len(tinyBody))
	if err != nil {
		return "", err
	}
	done, err := inBatches(c.Client, names, jobsAtOnce, func(n int) {
		m := toQueue(queueName(n), tinyBody)
		m.Properties = headers(inMillis("x-deliver-in", time.Hour), named(customer(n)))
		c.Publish(m)
	})
	if err != nil {
		return orRefusal(fmt.Sprint(done, " names wait"), err)
	}
	return fmt.Sprint(names, " names wait"), b.wantScheduled(ctx, names)
}

// sendEndlessSeries asks for more runs in a second than the broker can make.
func sendEndlessSeries(ctx context.Context, b *broker) (string, error) {
	const series = 300_000
	c, err := b.openJobs(ctx, len(tinyBody), number("x-max-length", jobsAtOnce))
	if err != nil {
		return "", err
	}
	err = c.sendAll(0, series, func(n int) message.Properties {
		return headers(named(customer(n)), inMillis("x-schedule-every", time.Second))
	})
	if err == nil {
		err = sleep(ctx, 3*holdTime)
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprint(series, " series run every second"), b.wantScheduled(ctx, series)
}

func searchAtOnce(ctx context.Context, b *broker) (string, error) {
	const searches = 16
	var all calls
	_, _ = inParallel(searches, searches, func(int) error {
		_, err := b.search(ctx, backlogQueue)
		all.ended(err)
		return nil
	})
	return all.outcome(searches, "searches")
}
