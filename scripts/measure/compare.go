//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

// compareCommand tells whether a change has made the broker slower.
//
// One run proves nothing on a shared machine, whose speed drifts by more than the
// difference that is looked for. So the two builds run in pairs, one right after
// the other, and only the ratio within a pair counts. They take turns to go first,
// and every round goes through all the scenarios, so that a bad minute costs each
// scenario one pair. The load comes from this process for both.
type compareCommand struct {
	Before    string        `arg:"" type:"existingfile" help:"The earlier build. The later one is --binary."`
	Scenario  []string      `placeholder:"NAME" help:"Scenarios of cairnmq bench, also those of MQTT. By default its standard ones for AMQP."`
	Pairs     int           `default:"16" help:"Pairs of runs of each scenario. An interrupt prints the result of those that are done."`
	Duration  time.Duration `default:"2s" help:"How long each run sends."`
	Messages  uint64        `default:"300000" help:"Size of the backlog in the scenarios that have one."`
	Tolerance float64       `default:"3" help:"By how many percent a rate may fall."`
}

// sample is one run: its rate or, if it is paced, its p99, and the broker's CPU microseconds for each message.
type sample struct{ figure, cpu float64 }

type pair struct{ before, after sample }

func (c *compareCommand) Run(ctx context.Context, l *launcher) error {
	if c.Pairs < 2 || c.Duration <= 0 || c.Messages == 0 {
		return errors.New("--pairs must be at least 2, and --duration and --messages above zero")
	}
	scenarios, err := c.scenarios()
	if err != nil {
		return err
	}
	pairs := make([][]pair, len(scenarios))
	err = c.collect(ctx, l, scenarios, pairs)
	return errors.Join(err, c.report(scenarios, pairs))
}

func (c *compareCommand) scenarios() (selected []bench.Scenario, _ error) {
	all := bench.Scenarios()
	if len(c.Scenario) == 0 {
		return slices.DeleteFunc(all, func(s bench.Scenario) bool { return s.Optional || s.MQTT }), nil
	}
	for _, name := range c.Scenario {
		i := slices.IndexFunc(all, func(s bench.Scenario) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no scenario %q: cairnmq bench --help lists them", name)
		}
		selected = append(selected, all[i])
	}
	return selected, nil
}

func (c *compareCommand) collect(ctx context.Context, l *launcher, scenarios []bench.Scenario, pairs [][]pair) error {
	for round := range c.Pairs {
		for i, scenario := range scenarios {
			var p pair
			sides := []*sample{&p.before, &p.after}
			if round%2 == 1 {
				slices.Reverse(sides)
			}
			for _, side := range sides {
				b, err := l.newBroker(ctx)
				if err != nil {
					return err
				}
				if side == &p.before {
					b.binary = c.Before
				}
				if err := b.use(ctx, c.sampleInto(side, scenario)); err != nil {
					return fmt.Errorf("%s on %s: %w", scenario.Name, b.binary, err)
				}
			}
			pairs[i] = append(pairs[i], p)
			fmt.Fprintf(os.Stderr, "pair %d of %d, %s: %.3f, CPU %.3f\n", round+1, c.Pairs, scenario.Name, p.after.figure/p.before.figure, p.after.cpu/p.before.cpu)
		}
	}
	return nil
}

func (c *compareCommand) sampleInto(s *sample, scenario bench.Scenario) measurement {
	return func(ctx context.Context, b *broker) error {
		target := bench.Target{Broker: b.amqp, QueueType: "classic"}
		if scenario.MQTT {
			target.Broker = b.mqtt
		}
		m := meter{process: b.process}
		options := bench.Options{Duration: c.Duration, Messages: c.Messages, DelayBy: "x-deliver-in", Delay: time.Hour, Watch: m.start}
		result, err := bench.Measure(ctx, scenario.Name, target, options, bench.NoProgress())
		*s = sample{result.Rate, m.microsecondsEach(result.Messages)}
		if scenario.Paced {
			s.figure = result.Latency.P99
		}
		return errors.Join(err, m.err)
	}
}

// report fails only for a rate whose whole interval is below the tolerance.
func (c *compareCommand) report(scenarios []bench.Scenario, pairs [][]pair) error {
	fmt.Println("| Scenario | Pairs | Before | After | After over before (95%) | CPU µs a message | The same ratio for CPU | Verdict |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|---|")
	var fallen []string
	for i, scenario := range scenarios {
		if len(pairs[i]) < 2 {
			continue
		}
		figure := comparePairs(pairs[i], func(s sample) float64 { return s.figure })
		cpu := comparePairs(pairs[i], func(s sample) float64 { return s.cpu })
		layout, verdict := "%.0f/s", "Too few runs to tell"
		switch floor := 1 - c.Tolerance/100; {
		case scenario.Paced:
			layout, verdict = "p99 %.2f ms", "Not a rate: lower is better"
		case figure.ratio.low >= floor:
			verdict = "Holds"
		case figure.ratio.high < floor:
			verdict = "**Fell**"
			fallen = append(fallen, scenario.Name)
		}
		fmt.Printf("| `%s` | %d | %s | %s | %v | %.2f to %.2f | %v | %s |\n", scenario.Name, len(pairs[i]),
			fmt.Sprintf(layout, figure.before), fmt.Sprintf(layout, figure.after), figure.ratio, cpu.before, cpu.after, cpu.ratio, verdict)
	}
	if len(fallen) > 0 {
		return fmt.Errorf("fell by more than %v%%: %s", c.Tolerance, strings.Join(fallen, " "))
	}
	return nil
}

// change is the geometric means of one figure, and of its ratio within each pair.
type change struct {
	before, after float64
	ratio         estimate
}

func comparePairs(pairs []pair, figure func(sample) float64) change {
	var before, after, ratios []float64
	for _, p := range pairs {
		before = append(before, figure(p.before))
		after = append(after, figure(p.after))
		ratios = append(ratios, figure(p.after)/figure(p.before))
	}
	return change{geometricMean(before).mean, geometricMean(after).mean, geometricMean(ratios)}
}
