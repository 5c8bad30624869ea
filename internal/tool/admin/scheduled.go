package admin

import (
	"context"
	"net/http"
)

// Scheduled narrows the scheduled messages. An empty field matches all.
type Scheduled struct{ Exchange, MessageID string }

func (c *Console) scheduledRoute(method string, which Scheduled) request {
	r := route(method, "scheduled", c.VHost)
	if which.Exchange != "" {
		r = r.where("exchange", which.Exchange)
	}
	if which.MessageID != "" {
		r = r.where("message_id", which.MessageID)
	}
	return r
}

// ListScheduled prints the messages that are due first, or with a limit of 0 all.
func (c *Console) ListScheduled(ctx context.Context, which Scheduled, limit uint) error {
	header := row{"ID", "DUE", "EXCHANGE", "KEY", "MESSAGE-ID", "BYTES", "BODY"}
	return list(c, c.messages(ctx, c.scheduledRoute(http.MethodGet, which), limit), header, func(m message) row {
		return row{m.ID, m.DueAt, exchangeName(m.Exchange), m.Key, m.MessageID, m.Size, m.preview()}
	})
}

// Cancel makes sure that a scheduled message is never delivered.
func (c *Console) Cancel(ctx context.Context, id string) error {
	return c.change(ctx, route(http.MethodDelete, "scheduled", c.VHost, id), "Cancelled %s.", id)
}

// CancelMatching is Cancel for every message that has a message id.
func (c *Console) CancelMatching(ctx context.Context, which Scheduled) error {
	return c.change(ctx, c.scheduledRoute(http.MethodDelete, which), "Cancelled all with message id '%s'.", which.MessageID)
}

// Release routes a scheduled message now.
func (c *Console) Release(ctx context.Context, id string) error {
	return c.change(ctx, route(http.MethodPost, "scheduled", c.VHost, id, "release"), "Released %s.", id)
}
