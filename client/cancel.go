package client

import (
	"context"
	"fmt"
)

// Cancel removes the messages with this ID that were published to the exchange
// with a delay and are not yet due, and returns their number. It needs CairnMQ.
func (c *Client) Cancel(ctx context.Context, exchange, id string) (int, error) {
	var reply struct{ Cancelled int }
	if err := c.http.call(ctx, "Cancel", 0, map[string]any{"exchange": exchange, "messageId": id}, &reply); err != nil {
		return 0, fmt.Errorf("cancel message %q at exchange %q: %w", id, exchange, err)
	}
	return reply.Cancelled, nil
}
