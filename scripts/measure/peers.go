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

// peersCommand has CairnMQ and other brokers take turns at the same scenarios, and prints the medians.
type peersCommand struct {
	Table     string `arg:"" enum:"queues,streams,mqtt" help:"The scenarios: queues, streams or mqtt."`
	RabbitMQ  string `name:"rabbitmq" required:"" placeholder:"URL" help:"A RabbitMQ on this machine: its amqp:// URL, or for mqtt its mqtt:// URL."`
	Mosquitto string `placeholder:"URL" help:"A mosquitto on this machine, for mqtt."`
	Chart     string `placeholder:"FILE" help:"Draw the ratios to RabbitMQ as an SVG."`
	Rounds    int    `default:"3" help:"How many turns each takes."`
}

var (
	peerOptions   = bench.Options{Duration: 2 * time.Second, Messages: 300_000}
	peerScenarios = map[string][]string{
		"queues":  {"transient", "durable", "durable-small", "serial", "many", "fanout", "topic", "fill", "drain", "latency"},
		"streams": {"stream-write", "stream-read"},
		"mqtt":    {"session", "broadcast"},
	}
	errCannotDo = errors.New("the peer has no such scenario")
)

// contender is a column of the table. Its figure is a rate, or for latency a p99.
type contender struct {
	name    string
	measure func(ctx context.Context, scenario string) (float64, error)
}

func (c *peersCommand) Run(ctx context.Context, l *launcher) error {
	if c.Rounds < 1 || c.Mosquitto != "" && c.Table != "mqtt" {
		return errors.New("--rounds must be at least 1, and --mosquitto is only for mqtt")
	}
	rabbits, others, err := c.peers(ctx, l)
	if err != nil {
		return err
	}
	contenders := slices.Concat([]contender{{"CairnMQ", c.onNewBroker(l)}}, rabbits, others)
	header := "| Scenario |"
	for _, each := range contenders {
		header += " " + each.name + " |"
	}
	fmt.Printf("%s Times RabbitMQ |\n|---|%s\n", header, strings.Repeat("--:|", len(contenders)+1))
	var bars []bench.Bar
	for _, scenario := range peerScenarios[c.Table] {
		figures, err := c.takeTurns(ctx, contenders, scenario)
		if err != nil {
			return err
		}
		rabbit := figures[1:][:len(rabbits)]
		bar := bench.Bar{Name: scenario, Advantage: figures[0] / slices.Max(rabbit), Figure: formatFigure(scenario, figures[0])}
		if scenario == "latency" {
			bar.Advantage = slices.Min(rabbit) / figures[0]
		}
		row := "| `" + scenario + "` |"
		for _, figure := range figures {
			row += " " + formatFigure(scenario, figure) + " |"
		}
		fmt.Printf("%s %.1f |\n", row, bar.Advantage)
		bars = append(bars, bar)
	}
	if c.Chart == "" {
		return nil
	}
	return os.WriteFile(c.Chart, []byte(bench.Chart("RabbitMQ", c.Rounds, bars)), 0o644)
}

func (c *peersCommand) peers(ctx context.Context, l *launcher) (rabbits, others []contender, err error) {
	switch c.Table {
	case "queues":
		others, err = natsContenders(ctx, l)
		return []contender{{"RabbitMQ classic", at(c.RabbitMQ, "classic")}, {"RabbitMQ quorum", at(c.RabbitMQ, "quorum")}}, others, err
	case "mqtt":
		if c.Mosquitto != "" {
			others = []contender{{"mosquitto", at(c.Mosquitto, "")}}
		}
	}
	return []contender{{"RabbitMQ", at(c.RabbitMQ, "")}}, others, nil
}

// takeTurns returns each contender's median, which is 0 if it cannot do the scenario.
func (c *peersCommand) takeTurns(ctx context.Context, contenders []contender, scenario string) (medians []float64, _ error) {
	runs := make([][]float64, len(contenders))
	for range c.Rounds {
		for i, each := range contenders {
			figure, err := each.measure(ctx, scenario)
			if err != nil && !errors.Is(err, errCannotDo) {
				return nil, fmt.Errorf("%s on %s: %w", scenario, each.name, err)
			}
			fmt.Fprintf(os.Stderr, "%s on %s: %s\n", scenario, each.name, formatFigure(scenario, figure))
			runs[i] = append(runs[i], figure)
		}
	}
	for _, figures := range runs {
		medians = append(medians, median(figures))
	}
	return medians, nil
}

func formatFigure(scenario string, figure float64) string {
	switch {
	case figure == 0:
		return ""
	case scenario == "latency":
		return fmt.Sprintf("p99 %.2f ms", figure)
	default:
		return grouped(figure) + "/s"
	}
}

func figureOf(ctx context.Context, scenario string, target bench.Target) (float64, error) {
	result, err := bench.Measure(ctx, scenario, target, peerOptions, bench.NoProgress())
	if scenario == "latency" {
		return result.Latency.P99, err
	}
	return result.Rate, err
}

func at(url, queueType string) func(context.Context, string) (float64, error) {
	return func(ctx context.Context, scenario string) (float64, error) {
		peer, err := bench.ParseURL(url)
		if err != nil {
			return 0, err
		}
		return figureOf(ctx, scenario, bench.Target{Broker: peer, QueueType: queueType})
	}
}

func (c *peersCommand) onNewBroker(l *launcher) func(context.Context, string) (float64, error) {
	return func(ctx context.Context, scenario string) (figure float64, _ error) {
		err := l.each(ctx, func(ctx context.Context, b *broker) (err error) {
			target := bench.Target{Broker: b.amqp, QueueType: "classic"}
			if c.Table == "mqtt" {
				target = bench.Target{Broker: b.mqtt}
			}
			figure, err = figureOf(ctx, scenario, target)
			return err
		})
		return figure, err
	}
}
