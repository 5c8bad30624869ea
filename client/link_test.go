package client_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/client"
)

// errorLog passes on the attributes of what is logged as an error.
type errorLog chan map[string]slog.Value

func (l errorLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }
func (l errorLog) WithAttrs([]slog.Attr) slog.Handler               { return l }
func (l errorLog) WithGroup(string) slog.Handler                    { return l }

func (l errorLog) Handle(_ context.Context, record slog.Record) error {
	attributes := map[string]slog.Value{}
	for attribute := range record.Attrs {
		attributes[attribute.Key] = attribute.Value
	}
	l <- attributes
	return nil
}

func TestAConnectionThatKeepsFailingIsRedialledEverMoreSlowlyAndReported(t *testing.T) {
	p, log := newProxy(t, anyBroker(t), ""), make(errorLog, 8)
	c, err := client.Dial(t.Context(), p.url, client.WithLogger(slog.New(log)))
	must(t, err)
	consumed := async(func() error {
		return c.Consume(t.Context(), "stall", func(context.Context, *client.Delivery) error { return nil })
	})
	socket := await(t, p.stalled)
	for loss := 1; loss <= 5; loss++ {
		lost, least := time.Now(), 5*time.Millisecond<<loss
		must(t, socket.Close())
		socket = await(t, p.stalled)
		if time.Since(lost) < least {
			t.Errorf("loss %d was followed by a pause of %v, want at least %v", loss, time.Since(lost), least)
		}
		if loss >= 3 {
			equal(t, "losses reported", await(t, log)["times"].Int64(), int64(loss))
		}
	}
	must(t, c.Close())
	wantIs(t, await(t, consumed), client.ErrClosed)
}

func TestASilentBrokerIsGivenUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, newProxy(t, anyBroker(t), "").url+"?heartbeat=1", client.Queue{})
	// The broker drops a client that it does not hear, and the proxy does not pass that on.
	wantIs(t, r.Publish(r.ctx, "", r.queue, text("stall")), client.ErrOutcomeUnknown)
	must(t, r.ctx.Err())
}
