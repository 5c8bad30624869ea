package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
)

const (
	eventStream = "text/event-stream"
	// tailHeartbeat keeps proxies from closing a quiet stream.
	tailHeartbeat = 15 * time.Second
	// tailCost is the memory of a tail's connection, goroutines and writer. The broker charges its messages.
	tailCost = 32<<10 + writerCost
)

// events is a reply that goes on until the client leaves or the tap ends.
type events struct {
	tap    *broker.Tap
	format payloadFormat
}

func tail(c *call) (reply events, _ error) {
	session, sessionErr := c.session()
	format, formatErr := c.payloadFormat()
	if err := cmp.Or(sessionErr, formatErr); err != nil {
		return reply, err
	}
	if err := c.reserved.resizeForLong(tailCost); err != nil {
		return reply, err
	}
	tap, err := session.Tap(c.exchange(), c.query.Get("routing_key"))
	return events{tap, format}, err
}

func (c *call) sendEvents(e events) {
	defer e.tap.Close()
	// A tail may be read as slowly as its client likes, but the listener's wrapper would give each write a deadline.
	writer := c.writer
	if wrapper, ok := writer.(interface{ Unwrap() http.ResponseWriter }); ok {
		writer = wrapper.Unwrap()
	}
	control, w := http.NewResponseController(writer), newJSONWriter(writer)
	_ = control.SetWriteDeadline(time.Time{}) // on a closed connection, the flush fails too
	writer.Header().Set("Content-Type", eventStream)
	writer.Header().Set("X-Accel-Buffering", "no")
	ctx, stop := httplogin.WhileValid(c.request.Context(), c.broker, c.user)
	defer stop()
	for {
		err := cmp.Or(w.flush(), control.Flush(), ctx.Err())
		if err != nil || c.request.Method != http.MethodGet {
			return
		}
		wait, cancel := context.WithTimeout(ctx, tailHeartbeat)
		seen, dropped, open := e.tap.Next(wait)
		quiet := wait.Err() != nil
		cancel()
		if !open {
			return
		}
		for _, m := range seen {
			w.raw("data: ")
			w.write(reflect.ValueOf(gotMessage{messageView: e.format.view(m, false)}), nil)
			w.raw("\n\n")
		}
		if dropped > 0 {
			w.raw(fmt.Sprintf(": dropped %d\n\n", dropped))
		} else if quiet {
			w.raw(":\n\n")
		}
	}
}
