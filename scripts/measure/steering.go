//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// steeringCommand measures names, series, searches and moves, and prints each figure beside its target.
type steeringCommand struct {
	Parts []string `arg:"" optional:"" help:"The parts to run: names, series, backlog or instant. By default all."`
	sizes
}

func (c *steeringCommand) Run(ctx context.Context, l *launcher) error {
	return c.measureParts(ctx, l, c.Parts, []part{
		{"names", c.measureNames}, {"series", c.measureSeries}, {"backlog", c.measureBacklog}, {"instant", c.measureInstant},
	})
}

func (c *steeringCommand) measureInstant(ctx context.Context, l *launcher) ([]finding, error) {
	const longest = 3 * time.Second
	count := c.count(1_000_000)
	result, err := quietly(ctx, l, "schedule", bench.Options{Messages: uint64(count), Delay: time.Second + c.duration(15*time.Second)})
	if err != nil {
		return nil, err
	}
	lag := time.Duration(result.ReleaseLag * float64(time.Millisecond))
	return []finding{{grouped(count) + " due at one instant", "All in their queue in 3 s", fmt.Sprintf("%.2f s", lag.Seconds()), metIf(lag <= longest)}}, nil
}

// needle is in no message but the one that a search is to find.
const needle = "customer-4711-complains"

func messagesPath(queue string) string {
	return "/api/queues/%2F/" + url.PathEscape(queue) + "/messages"
}

// search follows a search's pages to the end of the queue, and counts the messages that it finds.
func (b *broker) search(ctx context.Context, queue string) (found int, _ error) {
	query := url.Values{"contains": {needle}}
	for {
		var page struct {
			Items []json.RawMessage
			Next  *string
		}
		answer, err := b.get(ctx, messagesPath(queue)+"?"+query.Encode())
		if err == nil {
			err = json.Unmarshal(answer, &page)
		}
		found += len(page.Items)
		if err != nil || page.Next == nil {
			return found, err
		}
		query.Set("after", *page.Next)
	}
}

// beside does some work while a bystander runs, and returns how long that took.
func (b *broker) beside(work func() error) (time.Duration, waits, error) {
	bystander, err := b.startBystander(0)
	if err != nil {
		return 0, waits{}, err
	}
	start := time.Now()
	err = work()
	took := time.Since(start)
	waited, bystanderErr := bystander.stop()
	return took, waited, errors.Join(err, bystanderErr)
}

func (c *steeringCommand) measureBacklog(ctx context.Context, l *launcher) (findings []finding, _ error) {
	count := c.count(1_000_000)
	err := l.each(ctx, func(ctx context.Context, b *broker) error {
		filled, err := b.bench(ctx, "fill", bench.Options{Messages: uint64(count), Keep: true})
		if err != nil {
			return err
		}
		queue := filled.KeptQueues[0]
		searched, err := c.measureSearch(ctx, b, queue, count)
		if err != nil {
			return err
		}
		findings = append(findings, searched)
		moved, err := measureMove(ctx, b, queue, count+1, filled.Rate)
		if err == nil {
			findings = append(findings, moved)
		}
		return err
	})
	return findings, err
}

// measureSearch adds the message to find, as the last. It takes turns between a bystander that is alone and one beside a search.
func (c *steeringCommand) measureSearch(ctx context.Context, b *broker, queue string, count int) (finding, error) {
	const longest, mostSlowdown = 3.0, 2.0
	err := b.withClient(ctx, func(c *bench.Client) error {
		c.Publish(toQueue(queue, []byte(needle)))
		return c.Wait()
	})
	var seconds, alone, beside []float64
	for round := 0; round < c.Rounds && err == nil; round++ {
		took, waited, searchErr := b.beside(func() error {
			found, err := b.search(ctx, queue)
			if err == nil && found != 1 {
				err = fmt.Errorf("the search found %d messages, and there is one", found)
			}
			return err
		})
		_, waitedAlone, aloneErr := b.beside(func() error { return sleep(ctx, took) })
		seconds, beside, alone = append(seconds, took.Seconds()), append(beside, waited.p99), append(alone, waitedAlone.p99)
		err = errors.Join(searchErr, aloneErr)
	}
	if err != nil {
		return finding{}, err
	}
	return finding{
		"Searching " + grouped(count) + " messages of 1 KiB for a text", "Under 3 s, and a bystander's p99 within twice its own",
		fmt.Sprintf("%.2f s; %.1f ms against %.1f ms", median(seconds), median(beside), median(alone)),
		metIf(median(seconds) < longest && median(beside) <= mostSlowdown*median(alone)),
	}, nil
}

func measureMove(ctx context.Context, b *broker, queue string, count int, fillRate float64) (finding, error) {
	const floor = 0.5
	target, err := b.openJobs(ctx, len(tinyBody))
	if err != nil {
		return finding{}, err
	}
	took, waited, err := b.beside(func() error {
		_, err := b.call(ctx, http.MethodPost, messagesPath(queue)+"/move", object{"all": true, "to": object{"queue": jobQueue}})
		return err
	})
	if err == nil {
		err = target.wantReady(count)
	}
	left, leftErr := target.Ready(queue)
	if left > 0 {
		leftErr = fmt.Errorf("%d messages were not moved", left)
	}
	rate := float64(count) / took.Seconds()
	return finding{
		"Moving them all", "Half the rate of `fill`",
		fmt.Sprintf("%.2f; %s/s against %s/s, with a bystander's p99 of %.1f ms", rate/fillRate, grouped(rate), grouped(fillRate), waited.p99),
		metIf(rate/fillRate >= floor),
	}, errors.Join(err, leftErr)
}
