package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
)

// Middleware wraps what a client publishes and handles, for tracing, metrics or logs. Either function may be nil.
type Middleware struct {
	// Publish wraps [Client.Publish], [Client.PublishBatch], [Client.Request] and [Client.Reply].
	Publish func(next PublishFunc) PublishFunc
	// Handle wraps each handler that [Client.Consume] or [Client.ConsumeStream] is given, with the name of its queue or stream.
	Handle func(queue string, next Handler) Handler
}

// PublishFunc sends the messages of one call, and returns a result for each. Only a batch has more than one.
//
// The messages are copies whose Headers are not nil, so a middleware may change them, though not what a Body
// or a header's value refers to. It must call next at most once, with as many messages as it was given.
type PublishFunc func(ctx context.Context, messages []Outgoing) (results []error)

// WithMiddleware adds middleware to the client. The first is the outermost.
func WithMiddleware(middleware ...Middleware) DialOption {
	return dialOption(func(c *dialConfig) {
		for _, m := range middleware {
			if m.Publish != nil {
				c.aroundPublish = append(c.aroundPublish, m.Publish)
			}
			if m.Handle != nil {
				c.aroundHandler = append(c.aroundHandler, m.Handle)
			}
		}
	})
}

// publishThrough takes messages through the middleware to the function that sends them.
func (c *Client) publishThrough(ctx context.Context, messages []Outgoing, send PublishFunc) []error {
	if len(c.aroundPublish) == 0 {
		return send(ctx, messages)
	}
	messages = slices.Clone(messages)
	for i := range messages {
		headers := make(map[string]any, len(messages[i].Headers))
		maps.Copy(headers, messages[i].Headers)
		messages[i].Headers = headers
	}
	publish := withResultForEach(len(messages), send)
	for _, wrap := range slices.Backward(c.aroundPublish) {
		publish = withResultForEach(len(messages), wrap(publish))
	}
	return publish(ctx, messages)
}

// withResultForEach keeps a middleware that miscounts from having a message taken for confirmed.
func withResultForEach(count int, publish PublishFunc) PublishFunc {
	return func(ctx context.Context, messages []Outgoing) []error {
		if len(messages) != count {
			return slices.Repeat([]error{fmt.Errorf("a middleware passed on %d of %d messages", len(messages), count)}, len(messages))
		}
		results := publish(ctx, messages)
		if len(results) != count {
			return slices.Repeat([]error{fmt.Errorf("%w: a middleware returned %d results for %d messages", ErrOutcomeUnknown, len(results), count)}, count)
		}
		return results
	}
}

func (c *Client) wrapHandler(queue string, handler Handler) Handler {
	for _, wrap := range slices.Backward(c.aroundHandler) {
		handler = wrap(queue, handler)
	}
	return handler
}
