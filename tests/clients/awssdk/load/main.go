// Load is the load generator of "go run ./scripts/measure sqs", which builds it and reads the JSON that it prints.
// It does the same work through aws-sdk-go-v2 or through the long poll, so that the two can be compared.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"time"
)

var (
	endpoint = flag.String("endpoint", "http://127.0.0.1:15672", "the server, which must let guest in")
	protocol = flag.String("protocol", "sqs", "sqs, or poll for the long poll with JSON")
	name     = flag.String("queue", "load", "an empty queue, which is created if the protocol can do that")
	duration = flag.Duration("duration", 5*time.Second, "how long the rate is measured")
	wakes    = flag.Int("wakes", 0, "time so many wakes of a parked receive, in place of the rate")
	amqpURL  = flag.String("amqp", "amqp://guest:guest@127.0.0.1:5672/", "where the messages that wake it are published")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	q, err := openQueue(ctx, *protocol, *endpoint, *name)
	if err != nil {
		return err
	}
	var result any
	if *wakes > 0 {
		result, err = timeWakes(ctx, q, *amqpURL, *name, *wakes)
	} else {
		result, err = measureRate(ctx, q, *duration)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
