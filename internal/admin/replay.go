package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// Replay says which dead letters to send back. The zero Replay picks all.
type Replay struct {
	Limit  *uint    `json:"limit,omitempty"`
	IDs    []string `json:"ids,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

// Replay sends dead letters back to the queues where they died. It is an error if any is skipped.
func (c *Console) Replay(ctx context.Context, queue string, which Replay) error {
	if which.Limit != nil && *which.Limit == 0 {
		return errors.New("--limit must be above zero: leave it out to replay all")
	}
	// One request, not batches: each batch would find the letters that have died again since the first.
	answer, _, err := c.await(ctx, c.queueRoute(http.MethodPost, queue, "replay").with(which), func(ctx context.Context) string {
		var left counts
		if c.call(ctx, c.queueRoute(http.MethodGet, queue), &left) != nil {
			return "Replaying"
		}
		return fmt.Sprintf("Replaying: %d left in the queue", left.Ready)
	})
	if err != nil {
		return err
	}
	var result struct{ Replayed, Skipped int }
	if err := decode(answer, &result); err != nil {
		return err
	}
	if err := c.report(answer, "Replayed %d.", result.Replayed); err != nil || result.Skipped == 0 {
		return err
	}
	return fmt.Errorf("skipped %d: not found, not a dead letter, or its queue is full or gone", result.Skipped)
}
