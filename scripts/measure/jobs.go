//go:build linux

package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// jobsCommand measures what keys, limits and de-duplication cost, and prints each figure beside its target.
type jobsCommand struct {
	Parts  []string `arg:"" optional:"" help:"The parts to run: unused, rates, backlog, retries, ids or limits. By default all."`
	Before string   `type:"existingfile" placeholder:"FILE" help:"An earlier build, for the part called unused."`
	sizes
}

func (c *jobsCommand) Run(ctx context.Context, l *launcher) error {
	return c.measureParts(ctx, l, c.Parts, []part{
		{"unused", c.measureUnused}, {"rates", c.measureRates}, {"backlog", c.measureBacklog},
		{"retries", c.measureRetries}, {"ids", c.measureIDs}, {"limits", c.measureLimits},
	})
}

// quietly runs a scenario on a new broker, with no progress between the rows of the table.
func quietly(ctx context.Context, l *launcher, scenario string, options bench.Options) (result bench.Result, _ error) {
	err := l.each(ctx, func(ctx context.Context, b *broker) (err error) {
		result, err = bench.Measure(ctx, scenario, bench.Target{Broker: b.amqp, QueueType: "classic"}, options, bench.NoProgress())
		return err
	})
	return result, err
}

// measureUnused is a short "compare", which can show a large fall but seldom settle a small one.
func (c *jobsCommand) measureUnused(ctx context.Context, l *launcher) ([]finding, error) {
	const floor = 0.97
	f := finding{"`durable`, on a queue that uses none of this", "Within 3% of before", "It needs --before", "Not measured"}
	if c.Before == "" {
		return []finding{f}, nil
	}
	comparison, pairs := compareCommand{Before: c.Before, Pairs: 2 * c.Rounds, Duration: c.duration(2 * time.Second)}, make([][]pair, 1)
	if err := comparison.collect(ctx, l, []bench.Scenario{{Name: "durable"}}, pairs); err != nil {
		return nil, err
	}
	rate := comparePairs(pairs[0], func(s sample) float64 { return s.figure }).ratio
	cpu := comparePairs(pairs[0], func(s sample) float64 { return s.cpu }).ratio
	f.result, f.verdict = fmt.Sprintf("%v of the rate, %v of the CPU time", rate, cpu), metIf(rate.low >= floor)
	if rate.low < floor && rate.high >= floor {
		f.verdict = "Too few runs to tell"
	}
	return []finding{f}, nil
}

// measureRates takes the scenarios in turn, so that each ratio is of runs that were seconds apart.
func (c *jobsCommand) measureRates(ctx context.Context, l *launcher) (findings []finding, _ error) {
	const floor = 0.6
	options := bench.Options{Duration: c.duration(3 * time.Second), Scale: uint64(c.count(100_000))}
	rates, ratios := map[string][]float64{}, map[string][]float64{}
	for round := range c.Rounds {
		for _, scenario := range []string{"durable", "keys", "deduplicated"} {
			result, err := quietly(ctx, l, scenario, options)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", scenario, err)
			}
			rates[scenario] = append(rates[scenario], result.Rate)
			ratios[scenario] = append(ratios[scenario], result.Rate/rates["durable"][round])
		}
	}
	for _, row := range [][2]string{
		{"keys", "`durable` with a concurrency of 1, over " + grouped(options.Scale) + " keys"},
		{"deduplicated", "the same with a window and distinct ids"},
	} {
		scenario := row[0]
		ratio := median(ratios[scenario])
		result := fmt.Sprintf("%.2f, from %.2f to %.2f; %s/s against %s/s", ratio, slices.Min(ratios[scenario]), slices.Max(ratios[scenario]),
			grouped(median(rates[scenario])), grouped(median(rates["durable"])))
		findings = append(findings, finding{fmt.Sprintf("`%s`: %s", scenario, row[1]), fmt.Sprint(floor, " of `durable`"), result, metIf(ratio >= floor)})
	}
	return findings, nil
}

func (c *jobsCommand) measureLimits(ctx context.Context, l *launcher) (findings []finding, _ error) {
	const tolerance = 0.02
	duration, allowed := c.duration(10*time.Second), float64(bench.LateTimer.Milliseconds())
	for _, limit := range []uint64{10, 10_000} {
		result, err := quietly(ctx, l, "limit", bench.Options{Duration: duration, Rate: limit})
		if err != nil {
			return findings, err
		}
		ratio := result.Rate / float64(limit)
		findings = append(findings, finding{
			fmt.Sprintf("`limit`: %s a second for %v, with 8 consumers", grouped(limit), duration),
			"Within 2% of the limit, and at most 10 ms ahead of it",
			fmt.Sprintf("%.4f of the limit; %.1f ms ahead, as seen by consumers that were up to %.1f ms late", ratio, result.Ahead, result.Stalled),
			metIf(math.Abs(ratio-1) <= tolerance && result.Ahead <= allowed+result.Stalled),
		})
	}
	return findings, nil
}
