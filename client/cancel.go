package client

import (
	"context"
	"errors"
	"fmt"
)

// Cancel removes the messages with this ID that were published to the exchange
// with a delay and are not yet due, whatever their routing keys, and returns their
// number. It needs CairnMQ.
func (c *Client) Cancel(ctx context.Context, exchange, id string) (int, error) {
	cancelled, err := c.cancel(ctx, map[string]any{"exchange": exchange, "messageId": id})
	if err != nil {
		return 0, fmt.Errorf("cancel message %q at exchange %q: %w", id, exchange, err)
	}
	return cancelled, nil
}

// Match picks the scheduled messages that have all of its fields. An empty field
// matches any value, but an ID or a Name must be given.
type Match struct {
	// ID and Name are those of the [Message].
	ID, Name string
	// RoutingKey is the key that it was published with. At the exchange "" that is its queue.
	RoutingKey string
}

// CancelMatching is [Client.Cancel] by name, or for one routing key. It ends a series
// too, but does not take back the runs that are already in a queue.
func (c *Client) CancelMatching(ctx context.Context, exchange string, which Match) (int, error) {
	cancelled, err := c.cancelMatching(ctx, exchange, which)
	if err != nil {
		return 0, fmt.Errorf("cancel %#v at exchange %q: %w", which, exchange, err)
	}
	return cancelled, nil
}

func (c *Client) cancelMatching(ctx context.Context, exchange string, which Match) (int, error) {
	// A name that is empty by mistake must not cancel all that waits for a key.
	if which.ID == "" && which.Name == "" {
		return 0, errors.New("it needs an ID or a Name")
	}
	// An older broker would pass over the fields that it does not know, and cancel too much.
	if (which.Name != "" || which.RoutingKey != "") && !c.consuming.latest.Load().hasSchedules() {
		return 0, ErrNeedsCairnMQ
	}
	request := map[string]any{"exchange": exchange}
	for field, value := range map[string]string{"messageId": which.ID, "name": which.Name, "routingKey": which.RoutingKey} {
		if value != "" {
			request[field] = value
		}
	}
	return c.cancel(ctx, request)
}

func (c *Client) cancel(ctx context.Context, request map[string]any) (int, error) {
	var reply struct{ Cancelled int }
	err := c.http.call(ctx, "Cancel", 0, request, &reply)
	return reply.Cancelled, err
}
