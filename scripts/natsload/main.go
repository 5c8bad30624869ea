//go:build linux

// Natsload gives NATS JetStream the work of a scenario of "cairnmq bench", through NATS's own
// client, and prints the result as JSON. "go run ./scripts/measure peers" runs it. It is a module
// of its own, so that CairnMQ does not depend on NATS. The server is that module's tool.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"time"
)

var (
	url      = flag.String("url", "", "the server, which must have no streams")
	name     = flag.String("scenario", "durable", "a scenario of cairnmq bench")
	duration = flag.Duration("duration", 2*time.Second, "how long producers send")
	messages = flag.Uint64("messages", 300_000, "the backlog of fill and drain, unless writing it takes longer than "+longestFill.String())
	async    = flag.Bool("async", false, "let the server acknowledge a message before it has even written it")
)

const (
	longestFill = 10 * time.Second
	patience    = 2 * time.Minute
)

// scenario is the work of so many flows. Each has a stream, a producer and its consumers.
type scenario struct {
	flows, consumers, bodySize int
	// window is how many publishes await their acknowledgement, and ackEvery how many deliveries share an ack.
	window, ackEvery int
	// rate, unless 0, is how many a producer sends a second.
	rate int
	// backlog has the consumers, if there are any, begin when the producer has finished.
	backlog bool
}

var scenarios = map[string]scenario{
	"durable":       {flows: 1, consumers: 1, bodySize: 1024, window: 1000, ackEvery: 100},
	"durable-small": {flows: 1, consumers: 1, bodySize: 16, window: 1000, ackEvery: 100},
	"serial":        {flows: 1, consumers: 1, bodySize: 1024, window: 1, ackEvery: 1},
	"many":          {flows: 50, consumers: 1, bodySize: 1024, window: 1, ackEvery: 1},
	"fanout":        {flows: 1, consumers: 20, bodySize: 1024, window: 1000, ackEvery: 100},
	"fill":          {flows: 1, bodySize: 1024, window: 1000, backlog: true},
	"drain":         {flows: 1, consumers: 1, bodySize: 1024, window: 1000, ackEvery: 100, backlog: true},
	"latency":       {flows: 1, consumers: 1, bodySize: 1024, window: 1000, ackEvery: 100, rate: 5000},
}

// result counts deliveries, or acknowledged publishes if there is no consumer.
type result struct {
	Rate float64
	// P99 is in milliseconds from when a message should have been sent, and is 0 unless the scenario has a rate.
	P99 float64
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	s, known := scenarios[*name]
	if !known {
		return fmt.Errorf("JetStream has no scenario %q", *name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), *duration+patience)
	defer cancel()
	r, err := s.measure(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
