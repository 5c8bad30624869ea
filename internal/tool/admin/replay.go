package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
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
	// This is one request. In batches, a later one would replay the letters that had failed again since the first.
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
	var result replayed
	if err := decode(answer, &result); err != nil {
		return err
	}
	if err := c.report(answer, "Replayed %d.", result.Replayed); err != nil || result.Skipped == 0 {
		return err
	}
	return result.skipError()
}

type replayed struct {
	Replayed, Skipped int
	// Causes is empty if the broker is of an earlier release.
	Causes []struct {
		Count int
		Text  string
	} `json:"skipped_because"`
}

func (r replayed) skipError() error {
	if len(r.Causes) == 0 {
		return fmt.Errorf("skipped %d: not found, not a dead letter, or its queue is full or gone", r.Skipped)
	}
	var lines []string
	for _, cause := range r.Causes {
		lines = append(lines, fmt.Sprintf("skipped %d: %s", cause.Count, cause.Text))
	}
	return errors.New(strings.Join(lines, "; "))
}
