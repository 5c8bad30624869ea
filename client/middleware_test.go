package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

func stamping(name string) client.Middleware {
	return client.Middleware{
		Publish: func(next client.PublishFunc) client.PublishFunc {
			return func(ctx context.Context, messages []client.Outgoing) []error {
				for i := range messages {
					messages[i].Type += name
					messages[i].Headers[name] = i
				}
				return next(ctx, messages)
			}
		},
		Handle: func(queue string, next client.Handler) client.Handler {
			return func(ctx context.Context, d *client.Delivery) error {
				d.Type += " " + name + "@" + queue
				return next(ctx, d)
			}
		},
	}
}

func dialThrough(t *testing.T, middleware ...client.Middleware) *client.Client {
	c, err := client.Dial(t.Context(), cairnmqtest.Start(t).URL(), client.WithMiddleware(middleware...))
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	must(t, c.Declare(t.Context(), client.Topology{Queues: []client.Queue{{Name: "work"}}}))
	return c
}

func TestMiddlewareWrapsInOrderAndChangesOnlyCopies(t *testing.T) {
	c := dialThrough(t, stamping("a"), client.Middleware{}, stamping("b"))
	batch := []client.Outgoing{{RoutingKey: "nowhere"}, {RoutingKey: "work"}}
	results, _ := c.PublishBatch(t.Context(), batch)
	wantIs(t, results[0], client.ErrUnroutable)
	must(t, results[1])
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	var got string
	must(t, c.Consume(ctx, "work", func(_ context.Context, d *client.Delivery) error {
		got = fmt.Sprint(d.Type, " ", d.Headers)
		stop()
		return nil
	}))
	if want := "ab a@work b@work map[a:1 b:1]"; got != want || batch[1].Type != "" || batch[1].Headers != nil {
		t.Errorf("got %q, want %q; the caller's is %+v", got, want, batch[1])
	}
}

func TestAMiddlewareThatLosesResultsConfirmsNothing(t *testing.T) {
	c := dialThrough(t, client.Middleware{Publish: func(client.PublishFunc) client.PublishFunc {
		return func(context.Context, []client.Outgoing) []error { return nil }
	}})
	if err := c.Publish(t.Context(), "", "work", client.Message{}); !errors.Is(err, client.ErrOutcomeUnknown) {
		t.Error(err)
	}
}
