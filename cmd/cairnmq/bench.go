package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cairnmq/cairnmq/internal/tool/bench"
)

type benchCommand struct {
	URL       string        `required:"" placeholder:"URL" help:"Broker to measure, as amqp://USER:PASSWORD@HOST:PORT/VHOST or mqtt://USER:PASSWORD@HOST:PORT."`
	Scenario  []string      `placeholder:"NAME" help:"Scenarios to run. By default: transient, durable, durable-small, serial, many, fanout, topic, fill, drain and latency. There are also delay, expiry, schedule, queues, headers, large, keys, deduplicated, limit, stream-write and stream-read, and fill and drain with -json, -queues or -ttl after them. For MQTT there are session and broadcast, both run by default."`
	Peer      string        `placeholder:"URL" help:"Broker to compare with, by the same protocol: for AMQP on its classic and its quorum queues, or on its streams. Prints a Markdown table."`
	Chart     string        `placeholder:"FILE" help:"Also draw that comparison, as SVG."`
	QueueType string        `enum:"classic,quorum" default:"classic" help:"Type of the queues declared at --url: classic or quorum."`
	Duration  time.Duration `default:"5s" help:"How long each run sends."`
	Runs      int           `default:"1" help:"How often to run each scenario. The medians are reported."`
	JSON      bool          `help:"Print one line of JSON for each scenario."`

	Messages uint64        `default:"500000" help:"Size of the backlog in fill, drain, expiry, schedule, stream-write and stream-read."`
	Keep     bool          `help:"Leave what fill, schedule or stream-write wrote on the broker, and print the queue's name."`
	Rate     uint64        `placeholder:"N" help:"Messages a second in latency (5000 by default), delay (2000) and limit (10000)."`
	DelayBy  string        `enum:"ttl,x-delay,x-deliver-in" default:"ttl" help:"How delay asks for its delays: ttl, x-delay or x-deliver-in."`
	Delay    time.Duration `default:"30s" help:"How long after its start the messages of schedule and expiry fall due. Past five minutes schedule does not wait, and they stay on the broker until then."`
	Spread   time.Duration `default:"0s" help:"Period after --delay over which schedule and expiry spread their due times."`
	Window   uint64        `placeholder:"N" help:"Messages in flight in durable, durable-small and session (1000 by default), and in broadcast (100)."`
}

func (c *benchCommand) Run(ctx context.Context) error {
	if c.Duration <= 0 || c.Runs <= 0 || c.Messages == 0 {
		return errors.New("--duration, --runs and --messages must be above zero")
	}
	if c.Delay < 0 || c.Spread < 0 {
		return errors.New("--delay and --spread must not be negative")
	}
	if c.Window > bench.MaxWindow {
		return fmt.Errorf("--window may be %d at most", bench.MaxWindow)
	}
	if c.Chart != "" && c.Peer == "" {
		return errors.New("--chart draws a comparison, so it needs --peer")
	}
	broker, err := bench.ParseURL(c.URL)
	if err != nil {
		return fmt.Errorf("--url: %w", err)
	}
	suite := bench.Suite{
		Options: bench.Options{
			Duration: c.Duration, Messages: c.Messages, Keep: c.Keep,
			Rate: c.Rate, DelayBy: c.DelayBy, Delay: c.Delay, Spread: c.Spread, Window: c.Window,
		},
		Scenarios: c.Scenario,
		Target:    bench.Target{Broker: broker, QueueType: c.QueueType},
		Runs:      c.Runs,
		JSON:      c.JSON,
	}
	if c.Peer != "" {
		peer, err := bench.ParseURL(c.Peer)
		if err != nil {
			return fmt.Errorf("--peer: %w", err)
		}
		if peer.SpeaksMQTT() != broker.SpeaksMQTT() {
			return errors.New("--url and --peer must both be AMQP, or both MQTT")
		}
		suite.Peer = &peer
	}
	var chart bytes.Buffer // so that a run which fails leaves an earlier chart whole
	if c.Chart != "" {
		suite.Chart = &chart
	}
	if err := suite.Run(ctx, os.Stdout, bench.NewProgress(os.Stderr)); err != nil || c.Chart == "" {
		return err
	}
	return os.WriteFile(c.Chart, chart.Bytes(), 0o666)
}
