//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// speedCommand measures the flows in which a broker's lead is thinnest.
type speedCommand struct {
	Parts  []string `arg:"" optional:"" help:"The parts to run: serial, many, fill, json, queues, latency, delay, cluster, slow-disk, ttl or client. By default all."`
	Before string   `type:"existingfile" placeholder:"FILE" help:"The first release, which the targets up to cluster are ratios to."`
	sizes
}

const speedBacklog = 500_000

func (c *speedCommand) Run(ctx context.Context, l *launcher) error {
	flowing := bench.Options{Duration: c.duration(2 * time.Second)}
	backlog := bench.Options{Messages: uint64(c.count(speedBacklog))}
	delayed := bench.Options{Duration: c.duration(5 * time.Second), DelayBy: "x-deliver-in", Rate: 20_000}
	return c.measureParts(ctx, l, c.Parts, []part{
		{"serial", c.gains(gain{"`serial`", 1.3, single("serial", flowing)})},
		{"many", c.gains(gain{"`many`", 1.3, single("many", flowing)})},
		{"fill", c.gains(gain{"`fill`", 1.2, single("fill", backlog)})},
		{"json", c.gains(gain{"`fill-json`", 1.8, single("fill-json", backlog)}, gain{"Its disk", 0.5, diskOf("fill-json", backlog)})},
		{"queues", c.gains(gain{"`fill-queues`", 1.8, single("fill-queues", backlog)})},
		{"latency", c.gains(gain{"`latency`, p99", 0.5, single("latency", flowing)})},
		{"delay", c.gains(gain{"A delay's lateness at 20,000/s, p99", 0.5, single("delay", delayed)})},
		{"cluster", c.gains(gain{"`durable` on three nodes", 1.8, clustered("durable", flowing)}, gain{"`serial` on three nodes", 1.3, clustered("serial", flowing)})},
		{"slow-disk", c.measureSlowDisk},
		{"ttl", c.measureTTLs},
		{"client", c.measureClient},
	})
}

// gain is a figure that has a target as a ratio to the earlier build's. A target below 1 is the most that it may be.
type gain struct {
	work    string
	target  float64
	measure trial
}

// trial takes one sample of the launcher's build, and says how to print its figure.
type trial func(context.Context, *launcher) (s sample, layout string, _ error)

func (c *speedCommand) gains(all ...gain) func(context.Context, *launcher) ([]finding, error) {
	return func(ctx context.Context, l *launcher) (findings []finding, _ error) {
		if c.Before == "" {
			return nil, errors.New("it needs --before")
		}
		earlier := &launcher{binary: c.Before}
		defer earlier.cleanUp()
		for _, g := range all {
			var layout string
			pairs, err := c.inTurns(func(after bool) (s sample, err error) {
				s, layout, err = g.measure(ctx, map[bool]*launcher{false: earlier, true: l}[after])
				return s, err
			})
			if err != nil {
				return findings, err
			}
			findings = append(findings, g.judge(pairs, layout))
		}
		return findings, nil
	}
}

// inTurns takes a pair of samples in each round. The two sides take turns to go first.
func (c *sizes) inTurns(measure func(after bool) (sample, error)) ([]pair, error) {
	pairs := make([]pair, c.Rounds)
	for round := range pairs {
		for _, after := range []bool{round%2 == 1, round%2 == 0} {
			s, err := measure(after)
			if err != nil {
				return nil, err
			}
			if after {
				pairs[round].after = s
			} else {
				pairs[round].before = s
			}
		}
	}
	return pairs, nil
}

func (g gain) judge(pairs []pair, layout string) finding {
	figure := comparePairs(pairs, func(s sample) float64 { return s.figure })
	result := fmt.Sprintf("%v; %s against %s", figure.ratio, formatAs(layout, figure.after), formatAs(layout, figure.before))
	if pairs[0].after.cpu > 0 {
		cpu := comparePairs(pairs, func(s sample) float64 { return s.cpu })
		result += fmt.Sprintf(", and %.1f µs of CPU a message against %.1f", cpu.after, cpu.before)
	}
	met := figure.ratio.mean >= g.target
	if g.target < 1 {
		met = figure.ratio.mean <= g.target
	}
	return finding{g.work, fmt.Sprint(g.target), result, metIf(met)}
}

const rateLayout = "%s/s"

func formatAs(layout string, figure float64) string {
	if layout == rateLayout {
		return fmt.Sprintf(rateLayout, grouped(figure))
	}
	return fmt.Sprintf(layout, figure)
}

// sample runs a scenario, and counts the CPU time of all the nodes.
func (b *broker) sample(ctx context.Context, scenario string, options bench.Options, nodes ...*broker) (s sample, layout string, _ error) {
	meters := make([]meter, len(nodes))
	options.Watch = func() func() {
		var stops []func()
		for i, n := range nodes {
			meters[i].process = n.process
			stops = append(stops, meters[i].start())
		}
		return func() {
			for _, stop := range stops {
				stop()
			}
		}
	}
	result, err := b.bench(ctx, scenario, options)
	for _, m := range meters {
		s.cpu, err = s.cpu+m.microsecondsEach(result.Messages), errors.Join(err, m.err)
	}
	s.figure, layout = result.Rate, rateLayout
	if scenario == "latency" || scenario == "delay" || scenario == "expiry" {
		s.figure, layout = result.Latency.P99, "%.2f ms"
	}
	return s, layout, err
}

func single(scenario string, options bench.Options) trial {
	return func(ctx context.Context, l *launcher) (s sample, layout string, _ error) {
		err := l.each(ctx, func(ctx context.Context, b *broker) (err error) {
			s, layout, err = b.sample(ctx, scenario, options, b)
			return err
		})
		return s, layout, err
	}
}

func clustered(scenario string, options bench.Options) trial {
	return func(ctx context.Context, l *launcher) (sample, string, error) {
		nodes, leader, err := l.startCluster(ctx, 3)
		defer removeAll(nodes)
		if err != nil {
			return sample{}, "", err
		}
		return nodes[leader].sample(ctx, scenario, options, nodes...)
	}
}

// diskOf gives the size of the data folder after a backlog is written, without what is only reserved.
func diskOf(scenario string, options bench.Options) trial {
	options.Keep = true
	return func(ctx context.Context, l *launcher) (s sample, _ string, _ error) {
		err := l.each(ctx, func(ctx context.Context, b *broker) error {
			_, err := b.bench(ctx, scenario, options)
			usage, usageErr := b.diskUsage(ctx)
			s.figure = usage.written / 1024
			return errors.Join(err, usageErr)
		})
		return s, "%.0f MiB", err
	}
}

// measureTTLs compares the broker's CPU time for draining a backlog with random TTLs, and one with none.
// It then times many that expire.
func (c *speedCommand) measureTTLs(ctx context.Context, l *launcher) (findings []finding, _ error) {
	const mostCost = 4
	for _, messages := range []int{c.count(200_000), c.count(2_000_000)} {
		options := bench.Options{Messages: uint64(messages)}
		plain, _, plainErr := single("drain", options)(ctx, l)
		timed, _, err := single("drain-ttl", options)(ctx, l)
		if err := errors.Join(plainErr, err); err != nil {
			return findings, err
		}
		findings = append(findings, finding{
			fmt.Sprintf("Draining %s with random TTLs", grouped(messages)), fmt.Sprintf("At most %d times the CPU of `drain`", mostCost),
			fmt.Sprintf("%.1f: %.1f µs a message against %.1f; %s/s against %s/s", timed.cpu/plain.cpu, timed.cpu, plain.cpu, grouped(timed.figure), grouped(plain.figure)),
			metIf(timed.cpu <= mostCost*plain.cpu),
		})
	}
	const mostLate = 100
	messages := c.count(1_000_000)
	for _, period := range []time.Duration{c.duration(30 * time.Second), c.duration(10 * time.Second)} {
		late, _, err := single("expiry", bench.Options{Messages: uint64(messages), Delay: c.duration(30 * time.Second), Spread: period})(ctx, l)
		if err != nil {
			return findings, err
		}
		findings = append(findings, finding{
			fmt.Sprintf("%s that expire within %v, and are dead-lettered to a consumer", grouped(messages), period),
			fmt.Sprintf("%d ms late at the p99", mostLate), grouped(late.figure) + " ms", metIf(late.figure <= mostLate),
		})
	}
	return findings, nil
}
