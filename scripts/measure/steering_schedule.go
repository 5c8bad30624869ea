//go:build linux

package main

// These parts of "steering" give one vhost a million names or series.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

func headers(fields ...message.Field) message.Properties {
	return persistent.WithHeaders(message.NewTable(fields...))
}

func named(name string) message.Field { return text("x-schedule-name", name) }

func inMillis(header string, d time.Duration) message.Field {
	return number(header, int(d.Milliseconds()))
}

func (b *broker) wantScheduled(ctx context.Context, count int) error {
	var page struct {
		Total int `json:"total_count"`
	}
	answer, err := b.get(ctx, "/api/scheduled/%2F?limit=1")
	if err == nil {
		err = json.Unmarshal(answer, &page)
	}
	if err == nil && page.Total != count {
		err = fmt.Errorf("%d messages are scheduled, and %d should be", page.Total, count)
	}
	return err
}

// measureNames has every other publish bring a new name, and the rest replace one of the earlier ones, at random.
func (c *steeringCommand) measureNames(ctx context.Context, l *launcher) ([]finding, error) {
	const floor = 0.4
	names, delay := c.count(1_000_000), inMillis("x-deliver-in", time.Hour)
	// Names are scattered, as hashes or random ids are, so that the index gains nothing from their order.
	nameOf := func(i int) string { return fmt.Sprintf("%016x", uint64(i)*0x9e3779b97f4a7c15) }
	rateInto := func(rates *[]float64, waiting int, properties func(n int) message.Properties) measurement {
		return func(ctx context.Context, b *broker) error {
			client, err := b.openJobs(ctx, len(kibibyte))
			if err != nil {
				return err
			}
			start := time.Now()
			err = client.sendAll(0, 2*names, properties)
			*rates = append(*rates, float64(2*names)/time.Since(start).Seconds())
			return errors.Join(err, b.wantScheduled(ctx, waiting))
		}
	}
	var plain, withNames, ratios []float64
	for round := range c.Rounds {
		err := l.each(ctx,
			rateInto(&plain, 2*names, func(int) message.Properties { return headers(delay) }),
			rateInto(&withNames, names, func(n int) message.Properties {
				if n%2 == 0 {
					return headers(delay, named(nameOf(n/2)))
				}
				return headers(delay, named(nameOf(rand.IntN(n/2+1))))
			}))
		if err != nil {
			return nil, err
		}
		ratios = append(ratios, withNames[round]/plain[round])
	}
	return []finding{{
		"Scheduling over " + grouped(names) + " names, half of the publishes replacements", "0.4 of plain scheduling",
		fmt.Sprintf("%.2f, from %.2f to %.2f; %s/s against %s/s", median(ratios), slices.Min(ratios), slices.Max(ratios), grouped(median(withNames)), grouped(median(plain))),
		metIf(median(ratios) >= floor),
	}}, nil
}

// cadence is so many messages in each period, evenly spread.
type cadence struct {
	perPeriod int
	period    time.Duration
	start     time.Time
}

func (c cadence) due(n int) time.Time {
	periods, within := time.Duration(n/c.perPeriod), time.Duration(n%c.perPeriod)
	return c.start.Add(c.period*periods + c.period*within/time.Duration(c.perPeriod)).Truncate(time.Millisecond)
}

// punctuality is how a broker kept a cadence.
type punctuality struct {
	p50, p99 time.Duration
	// These are its resident memory after a quarter of a period, and at the end.
	early, late uint64
}

// measureSeries goes on for a quarter of a period after each has run once, so that it sees runs which the broker has armed itself.
func (c *steeringCommand) measureSeries(ctx context.Context, l *launcher) ([]finding, error) {
	const mostSlowdown, mostGrowth, bodySize = 2, 1.25, 128
	series := c.count(1_000_000)
	runs := series + series/4
	keep := func(result *punctuality, publishes int, recurs bool) measurement {
		return func(ctx context.Context, b *broker) error {
			client, err := b.openJobs(ctx, bodySize)
			if err != nil {
				return err
			}
			beat := cadence{series, max(c.duration(time.Minute), time.Second).Truncate(time.Millisecond), time.Now().Add(time.Second + c.duration(25*time.Second))}
			err = client.sendAll(0, publishes, func(n int) message.Properties {
				at := number("x-deliver-at", int(beat.due(n).UnixMilli()))
				if recurs {
					return headers(at, named(customer(n)), inMillis("x-schedule-every", beat.period))
				}
				return headers(at)
			})
			if err == nil && time.Now().After(beat.start) {
				err = errors.New("the first was due before the last was published")
			}
			if err == nil {
				*result, err = b.timeRuns(client, beat, runs)
			}
			return err
		}
	}
	var plain, recurring punctuality
	if err := l.each(ctx, keep(&plain, runs, false), keep(&recurring, series, true)); err != nil {
		return nil, err
	}
	return []finding{{
		grouped(series) + " series, spread evenly over their period", "p99 lateness within twice that of plain delays; memory flat",
		fmt.Sprintf("%.1f ms against %.1f ms, with medians of %.1f and %.1f; %d MiB, and %d MiB a period later", recurring.p99.Seconds()*1000, plain.p99.Seconds()*1000,
			recurring.p50.Seconds()*1000, plain.p50.Seconds()*1000, recurring.early>>20, recurring.late>>20),
		metIf(recurring.p99 <= mostSlowdown*plain.p99 && float64(recurring.late) <= mostGrowth*float64(recurring.early)),
	}}, nil
}

// timeRuns takes a delivery whose number has come before for that series' next run. A doubled run is therefore early.
func (b *broker) timeRuns(c *jobClient, beat cadence, runs int) (p punctuality, _ error) {
	c.Consume(jobQueue, "worker", bench.AutoAck)
	lateness, seen := make([]time.Duration, runs), make([]uint8, runs)
	for i := range runs {
		_, number, err := c.ReceiveNumber()
		if err != nil {
			return p, err
		}
		lateness[i] = time.Since(beat.due(int(number) + int(seen[number])*beat.perPeriod))
		seen[number]++
		if lateness[i] < 0 {
			return p, fmt.Errorf("run %d of message %d came %v early", seen[number], number, -lateness[i])
		}
		if i == beat.perPeriod/4 {
			m, _ := b.memory() // If this fails, so does the next.
			p.early = m.resident
		}
	}
	if missing := slices.Index(seen[:beat.perPeriod], 0); missing >= 0 {
		return p, fmt.Errorf("message %d never came", missing)
	}
	m, err := b.memory()
	slices.Sort(lateness)
	p.p50, p.p99, p.late = lateness[runs/2], lateness[runs*99/100], m.resident
	return p, err
}
