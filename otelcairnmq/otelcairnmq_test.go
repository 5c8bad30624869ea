package otelcairnmq_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
	"github.com/cairnmq/cairnmq/otelcairnmq"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOneTraceRunsThroughADelayItsRetriesAndItsDeadLetter(t *testing.T) {
	broker, spans := cairnmqtest.Start(t), tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	c, err := client.Dial(ctx, broker.URL(), client.WithLogger(slog.New(slog.DiscardHandler)),
		client.WithMiddleware(otelcairnmq.Middleware(otelcairnmq.WithTracerProvider(provider))))
	must(t, err)
	defer func() { must(t, c.Close()) }()
	must(t, c.Declare(ctx, client.Topology{Queues: []client.Queue{{Name: "work", DeadLetterKey: "dead"}, {Name: "dead"}}}))

	checkout, root := provider.Tracer("shop").Start(ctx, "checkout")
	headers := map[string]any{"own": "header"}
	must(t, c.Publish(checkout, "", "work", client.Message{Delay: time.Hour, Headers: headers}))
	if err := c.Publish(checkout, "", "nowhere", client.Message{}); !errors.Is(err, client.ErrUnroutable) || len(headers) != 1 {
		t.Fatalf("%v, and the caller's headers are %v", err, headers)
	}
	broker.Advance(time.Hour)
	results := []error{client.RetryAfter(0, errors.New("busy")), client.Defer(0), client.Permanent(errors.New("bad")), nil}
	for _, queue := range []string{"work", "dead"} {
		consuming, stop := context.WithCancel(ctx)
		must(t, c.Consume(consuming, queue, func(context.Context, *client.Delivery) (result error) {
			result, results = results[0], results[1:]
			if len(results) <= 1 {
				stop()
			}
			return result
		}))
		stop()
	}

	var got []string
	for _, span := range spans.Ended() {
		parent := root.SpanContext()
		if len(got) >= 2 {
			parent = spans.Ended()[0].SpanContext()
		}
		if span.Parent().SpanID() != parent.SpanID() || span.SpanContext().TraceID() != parent.TraceID() {
			t.Errorf("%s has another parent", span.Name())
		}
		got = append(got, fmt.Sprint(span.Name(), ", ", span.SpanKind(), ", ", span.Status().Code))
	}
	want := []string{
		"send work, producer, Unset", "send nowhere, producer, Error",
		"process work, consumer, Error", "process work, consumer, Unset", "process work, consumer, Error", "process dead, consumer, Unset",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
