// Package otelcairnmq traces a CairnMQ client with OpenTelemetry, by the conventions for messaging:
//
//	c, err := client.Dial(ctx, url, client.WithMiddleware(otelcairnmq.Middleware()))
//
// A message carries its trace in its headers, which the broker keeps. So one trace
// runs from the publish through a delay, each retry, and the handler of its dead letter.
package otelcairnmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/cairnmq/cairnmq/client"
)

const scopeName = "github.com/cairnmq/cairnmq/otelcairnmq"

var errHandlerEnded = errors.New("the handler panicked, or ended its goroutine")

// Option is an option of [Middleware].
type Option interface{ apply(*tracing) }

type option func(*tracing)

func (o option) apply(t *tracing) { o(t) }

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return option(func(t *tracing) { t.tracer = provider.Tracer(scopeName) })
}

// WithPropagator sets which headers carry a trace. The default is W3C's traceparent, tracestate and baggage.
func WithPropagator(propagator propagation.TextMapPropagator) Option {
	return option(func(t *tracing) { t.propagator = propagator })
}

type tracing struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

// Middleware returns what makes a span for each message that is published, and for each call of a handler.
func Middleware(options ...Option) client.Middleware {
	t := &tracing{otel.Tracer(scopeName), propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})}
	for _, o := range options {
		o.apply(t)
	}
	return client.Middleware{Publish: t.publish, Handle: t.handle}
}

func (t *tracing) publish(next client.PublishFunc) client.PublishFunc {
	return func(ctx context.Context, messages []client.Outgoing) []error {
		spans := make([]trace.Span, len(messages))
		for i := range messages {
			m := &messages[i]
			destination := cmp.Or(m.Exchange, m.RoutingKey)
			// A span's name must be one of few, and each requester has its own queue for replies.
			name := "send " + destination
			if isReply(destination) {
				name = "send"
			}
			var sending context.Context
			sending, spans[i] = t.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindProducer), describe("send", destination, m.RoutingKey, &m.Message))
			t.propagator.Inject(sending, headers(m.Headers))
		}
		results := next(ctx, messages)
		for i, span := range spans {
			end(span, results[i])
		}
		return results
	}
}

func isReply(destination string) bool { return strings.HasPrefix(destination, "amq.rabbitmq.reply-to") }

func (t *tracing) handle(queue string, next client.Handler) client.Handler {
	return func(ctx context.Context, d *client.Delivery) error {
		ctx = t.propagator.Extract(ctx, headers(d.Headers))
		options := []trace.SpanStartOption{
			trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(trace.LinkFromContext(ctx)), describe("process", queue, d.RoutingKey, &d.Message),
			trace.WithAttributes(attribute.Int("messaging.cairnmq.delivery_count", d.DeliveryCount)),
		}
		// A recurring message was published once, and may run for years. Each run has a trace of its own, with a link to that publish.
		if !d.ScheduledAt.IsZero() {
			options = append(options, trace.WithNewRoot())
		}
		ctx, span := t.tracer.Start(ctx, "process "+queue, options...)
		err := errHandlerEnded
		defer func() { end(span, err) }()
		err = next(ctx, d)
		return err
	}
}

func describe(operation, destination, key string, m *client.Message) trace.SpanStartOption {
	attributes := []attribute.KeyValue{
		// The conventions go by the protocol that the client speaks, and backends know this one.
		attribute.String("messaging.system", "rabbitmq"),
		attribute.String("messaging.operation.name", operation), attribute.String("messaging.operation.type", operation),
		attribute.String("messaging.destination.name", destination), attribute.Int("messaging.message.body.size", len(m.Body)),
	}
	for _, optional := range []attribute.KeyValue{
		attribute.String("messaging.rabbitmq.destination.routing_key", key),
		attribute.String("messaging.message.id", m.ID), attribute.String("messaging.message.conversation_id", m.CorrelationID),
	} {
		if optional.Value.AsString() != "" {
			attributes = append(attributes, optional)
		}
	}
	return trace.WithAttributes(attributes...)
}

func end(span trace.Span, err error) {
	if err != nil && !client.IsDeferral(err) {
		span.SetAttributes(attribute.String("error.type", "_OTHER"))
		span.SetStatus(codes.Error, fmt.Sprint(err))
	}
	span.End()
}

// headers is a message's as a propagation.TextMapCarrier.
type headers map[string]any

func (h headers) Get(key string) string {
	text, _ := h[key].(string)
	return text
}

func (h headers) Set(key, value string) { h[key] = value }

func (h headers) Keys() []string { return slices.Collect(maps.Keys(h)) }
