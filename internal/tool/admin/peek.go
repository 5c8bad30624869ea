package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"
)

// Peeking says which messages of a queue or a stream to show. A nil field is not given.
type Peeking struct {
	Queue  string
	State  *string
	Filter Filter
	// These are for a stream.
	Offset    *uint64
	Partition *uint
	Since     time.Time
	// Limit is 0 for all.
	Limit uint
}

func (p Peeking) parameters() (object, error) {
	parameters, err := p.Filter.object()
	if err != nil {
		return nil, err
	}
	if p.Offset != nil {
		parameters["offset"] = *p.Offset
	}
	if p.Partition != nil {
		parameters["partition"] = *p.Partition
	}
	if !p.Since.IsZero() {
		parameters["since"] = p.Since.Format(time.RFC3339Nano)
	}
	return parameters, addTexts(parameters, map[string]*string{"state": p.State})
}

// holder is who has an unacked message.
type holder struct {
	Kind, User, Connection string
	Tag                    string `json:"consumer_tag"`
}

func (h holder) String() string {
	text := h.Kind
	for _, part := range [][2]string{{" '%s'", h.Tag}, {" of %s", h.User}, {" on %s", h.Connection}} {
		if part[1] != "" {
			text += fmt.Sprintf(part[0], part[1])
		}
	}
	return text
}

// Peek prints messages, and leaves them as they are.
func (c *Console) Peek(ctx context.Context, p Peeking) error {
	parameters, err := p.parameters()
	if err == nil && len(parameters) > 0 {
		err = c.requireTasks(ctx)
	}
	var q queue
	if err == nil && !c.JSON {
		err = c.call(ctx, c.queueRoute(http.MethodGet, p.Queue), &q)
	}
	if err != nil {
		return err
	}
	header, start := peekColumns(cmp.Or(parameters["state"], any(q.Type)))
	listing := c.messages(ctx, c.queueRoute(http.MethodGet, p.Queue, "messages").asking(parameters), p.Limit)
	return list(c, listing, append(header, "BYTES", "BODY"), func(m message) row { return append(start(m), m.Size, m.preview()) })
}

// peekColumns returns the columns that come before the body, for a state or a type of queue.
func peekColumns(kind any) (header row, describe func(message) row) {
	header = row{"ID", "ENTERED", "EXCHANGE", "KEY", "ATTEMPTS"}
	common := func(m message) row { return row{m.ID, m.EnteredAt, exchangeName(m.Exchange), m.Key, m.Attempts} }
	switch kind {
	case "stream":
		return row{"PARTITION", "OFFSET", "ENTERED", "EXCHANGE", "KEY"}, func(m message) row {
			return row{m.Partition, m.Offset, m.EnteredAt, exchangeName(m.Exchange), m.Key}
		}
	case "retrying":
		return append(header, "DUE", "LAST-ERROR"), func(m message) row { return append(common(m), m.DueAt, m.lastError()) }
	case "unacked":
		return append(header, "DELIVERED", "HOLDER"), func(m message) row { return append(common(m), m.DeliveredAt, m.Holder) }
	}
	return append(header, "DIED", "LAST-ERROR"), func(m message) row { return append(common(m), m.death(), m.lastError()) }
}
