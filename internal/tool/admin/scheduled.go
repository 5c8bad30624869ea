package admin

import (
	"context"
	"errors"
	"net/http"
)

// Scheduled narrows the scheduled messages. A nil field matches all.
type Scheduled struct {
	Exchange, MessageID, Name, RoutingKey *string
	Recurring                             *bool
}

// isBasic reports whether the filter has only what a broker of an earlier release knows.
func (s Scheduled) isBasic() bool { return s.Name == nil && s.RoutingKey == nil && s.Recurring == nil }

// givenText is nil for an empty text.
func givenText(text *string) *string {
	if text == nil || *text == "" {
		return nil
	}
	return text
}

func (c *Console) scheduledRoute(ctx context.Context, method string, which Scheduled) (request, error) {
	parameters := object{}
	err := addTexts(parameters, map[string]*string{
		"exchange": which.Exchange, "message_id": which.MessageID, "name": which.Name, "routing_key": which.RoutingKey,
	})
	if which.Recurring != nil {
		parameters["recurring"] = *which.Recurring
	}
	if err == nil && !which.isBasic() {
		err = c.requireTasks(ctx)
	}
	return route(method, "scheduled", c.VHost).asking(parameters), err
}

// recurrence is how a series repeats, and how it has fared.
type recurrence struct {
	Text, Until, Missed, Paused string
	NextRuns                    []string `json:"next_runs"`
	Runs                        int64
	Unroutable                  int64 `json:"runs_unroutable"`
}

func (r *recurrence) String() string {
	switch {
	case r == nil:
		return ""
	case r.Paused != "":
		return r.Text + ", paused: " + r.Paused
	}
	return r.Text
}

// ListScheduled prints the messages that are due first, or with a limit of 0 all.
func (c *Console) ListScheduled(ctx context.Context, which Scheduled, limit uint) error {
	which.Exchange, which.MessageID = givenText(which.Exchange), givenText(which.MessageID)
	r, err := c.scheduledRoute(ctx, http.MethodGet, which)
	if err != nil {
		return err
	}
	header := row{"ID", "DUE", "EXCHANGE", "KEY", "MESSAGE-ID", "NAME", "RECURS", "BYTES", "BODY"}
	return list(c, c.messages(ctx, r, limit), header, func(m message) row {
		return row{m.ID, m.DueAt, exchangeName(m.Exchange), m.Key, m.MessageID, m.Name, m.Recurrence, m.Size, m.preview()}
	})
}

// Cancel makes sure that a scheduled message is never delivered.
func (c *Console) Cancel(ctx context.Context, id string) error {
	return c.change(ctx, route(http.MethodDelete, "scheduled", c.VHost, id), "Cancelled %s.", id)
}

// CancelMatching is Cancel for every message that matches.
func (c *Console) CancelMatching(ctx context.Context, which Scheduled) error {
	if which == (Scheduled{}) {
		return errors.New("say what to cancel: give an id, or a filter such as --name or --message-id")
	}
	// For this form alone the API gives no count, and fails if nothing matches.
	byMessageID := which.MessageID != nil && which.isBasic()
	if byMessageID {
		which.Exchange = givenText(which.Exchange)
	}
	r, err := c.scheduledRoute(ctx, http.MethodDelete, which)
	if err != nil {
		return err
	}
	if byMessageID {
		return c.change(ctx, r, "Cancelled all with message id '%s'.", *which.MessageID)
	}
	answer, _, err := c.await(ctx, r, doing("Cancelling"))
	if err != nil {
		return err
	}
	var result struct{ Cancelled int64 }
	if err := decode(answer, &result); err != nil {
		return err
	}
	return c.report(answer, "Cancelled %d.", result.Cancelled)
}
