package demo

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	prefetch = 5

	cardDeclined = "the card was declined"
	receiverDown = "the receiver answered 503 Service Unavailable"
)

type worker struct {
	name, queue string
	// group is the consumer group that it joins, if the queue is a stream.
	group string
	// effort is the usual time for one message.
	effort time.Duration
	// failures is the share of messages on which it fails, with this outcome and for this reason.
	failures        float64
	outcome, reason string
	// announces, unless empty, is the event that follows a success.
	announces string
}

var workers = []worker{
	{name: "payment-worker-1", queue: "payments", effort: 120 * time.Millisecond, failures: 0.004, outcome: "reject", reason: cardDeclined, announces: "paid"},
	{name: "payment-worker-2", queue: "payments", effort: 120 * time.Millisecond, failures: 0.004, outcome: "reject", reason: cardDeclined, announces: "paid"},
	{name: "timeout-worker", queue: "payment-timeouts", effort: 20 * time.Millisecond},
	// It falls behind at the peaks, and catches up between them.
	{name: "warehouse", queue: "shipping", effort: 130 * time.Millisecond},
	{name: "mailer", queue: "emails", effort: 40 * time.Millisecond},
	{name: "webhook-sender", queue: "webhooks", effort: 30 * time.Millisecond, failures: 0.4, outcome: "retry", reason: receiverDown},
	{name: "indexer-1", queue: "order-history", group: "search", effort: 20 * time.Millisecond},
	{name: "indexer-2", queue: "order-history", group: "search", effort: 20 * time.Millisecond},
	// It never catches up, unless a visitor moves it.
	{name: "report-writer", queue: "order-history", group: "reports", effort: 150 * time.Millisecond},
}

func (w worker) work(ctx context.Context, ch *amqp.Channel) error {
	if err := ch.Qos(prefetch, 0, false); err != nil {
		return err
	}
	var arguments amqp.Table
	if w.group != "" {
		arguments = amqp.Table{"x-consumer-group": w.group, "x-stream-offset": "first"}
	}
	deliveries, err := ch.Consume(w.queue, w.name, false, false, false, false, arguments)
	if err != nil {
		return err
	}
	for d := range deliveries {
		pause(ctx, around(w.effort))
		if err := w.handle(ch, d); err != nil {
			return err
		}
	}
	return errors.New("the consumer was cancelled")
}

func (w worker) handle(ch *amqp.Channel, d amqp.Delivery) error {
	var o order
	if json.Unmarshal(d.Body, &o) != nil {
		return send(ch, settlement(d, "reject", "the body is not an order")) // a visitor's message, which no retry would mend
	}
	if rand.Float64() < w.failures {
		return send(ch, settlement(d, w.outcome, w.reason))
	}
	if w.announces != "" {
		if err := send(ch, o.event(w.announces)); err != nil {
			return err
		}
	}
	return d.Ack(false)
}
