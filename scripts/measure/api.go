//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

const firstPage = "/api/queues?page=1&page_size=100"

type apiCommand struct {
	Queues   int    `default:"10000" help:"Queues to list a page of."`
	Pairs    int    `default:"11" help:"Pairs of runs of durable, alone and while that page is polled."`
	Messages uint64 `default:"2000000" help:"Size of the larger queue that is browsed."`
}

func (c *apiCommand) Run(ctx context.Context, l *launcher) error {
	if c.Pairs < 1 || c.Messages == 0 {
		return errors.New("--pairs and --messages must be above zero")
	}
	return l.each(ctx, c.measure)
}

func (c *apiCommand) measure(ctx context.Context, b *broker) error {
	err := errors.Join(
		b.declareQueues(ctx, c.Queues),
		b.timeRequest(ctx, fmt.Sprintf("A page out of %s queues", grouped(c.Queues)), firstPage),
		b.timeRequest(ctx, "The same, sorted by length", firstPage+"&sort=messages&sort_reverse=true"))
	if err != nil {
		return err
	}
	ratios := make([]float64, c.Pairs)
	for i := range ratios {
		ratios[i], err = b.polledOverAlone(ctx)
		if err != nil {
			return err
		}
	}
	fmt.Printf("`durable` while that page is polled each second: %.2f of its rate alone\n", median(ratios))
	for _, messages := range []uint64{200, c.Messages} {
		queue, err := b.fill(ctx, messages)
		if err != nil {
			return err
		}
		if err := b.timeRequest(ctx, "Browsing the first 100 messages of "+grouped(messages), "/api/queues/%2F/"+queue+"/messages"); err != nil {
			return err
		}
	}
	return nil
}

// timeRequest prints the median of 51 requests, each on a new connection.
func (b *broker) timeRequest(ctx context.Context, what, path string) error {
	times := make([]time.Duration, 51)
	for i := range times {
		apiTransport.CloseIdleConnections()
		start := time.Now()
		if _, err := b.get(ctx, path); err != nil {
			return err
		}
		times[i] = time.Since(start)
	}
	fmt.Printf("%s: %.1f ms\n", what, median(times).Seconds()*1000)
	return nil
}

// polledOverAlone takes the two rates back to back, so that a change in the machine's load falls on both alike.
func (b *broker) polledOverAlone(ctx context.Context) (float64, error) {
	options := bench.Options{Duration: 3 * time.Second}
	alone, err := b.bench(ctx, "durable", options)
	if err != nil {
		return 0, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	repeat(ctx, stop, time.Second, func() error {
		_, err := b.get(ctx, firstPage)
		return err
	})
	polled, err := b.bench(ctx, "durable", options)
	return polled.Rate / alone.Rate, err
}
