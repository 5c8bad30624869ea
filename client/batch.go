package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Outgoing is a message of a batch, with the exchange and the key that [Client.Publish] would be given.
type Outgoing struct {
	Exchange   string
	RoutingKey string
	Message
}

// PublishBatch sends messages in order, without waiting between them, and returns once
// each has its outcome. That is many times faster than [Client.Publish] for each.
//
// There is a result for each message, which is what Publish would have returned. The error
// is nil if they all are, and otherwise wraps the first. A batch is no transaction: a
// message that fails does not stop those after it.
func (c *Client) PublishBatch(ctx context.Context, messages []Outgoing) (results []error, err error) {
	results = c.publishThrough(ctx, messages, c.sendBatch)
	failures, first := 0, 0
	for i, result := range slices.Backward(results) {
		if result != nil {
			results[i], failures, first = publishError(messages[i].Exchange, messages[i].RoutingKey, result), failures+1, i
		}
	}
	if failures > 0 {
		err = fmt.Errorf("%d of %d messages failed, and the first has the index %d: %w", failures, len(results), first, results[first])
	}
	return results, err
}

func (c *Client) sendBatch(ctx context.Context, messages []Outgoing) []error {
	b := &batch{items: make([]batchItem, len(messages))}
	for i := range messages {
		m, item := &messages[i], &b.items[i]
		item.outgoing = outgoing{exchange: m.Exchange, key: m.RoutingKey, mandatory: true}
		if err := item.prepare(&m.Message); err != nil {
			item.end(err)
		}
	}
	err := c.publishing.use(ctx, func(conn *connection) error { return c.sendBatchOn(ctx, conn, b) })
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		err = c.publishing.blame(err)
	}
	return b.close(err)
}

// batch is shared by the caller, and by a goroutine that writes and may be stuck on the socket when the caller leaves.
type batch struct {
	mu    sync.Mutex
	items []batchItem
	// closed is set when the caller has its results. Nothing more is sent then.
	closed bool
	// round is the one under way, or nil.
	round *round
}

type batchItem struct {
	outgoing
	// inDoubt says that a copy was sent and got no answer.
	inDoubt bool
	ended   bool
	result  error
}

func (item *batchItem) end(result error) { item.ended, item.result = true, result }

// close gives a cause to the messages that have no outcome yet, and returns all results.
func (b *batch) close(cause error) (results []error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	if b.round != nil {
		for _, w := range b.round.endAnswered() {
			w.inDoubt = true
		}
	}
	results = make([]error, len(b.items))
	for i := range b.items {
		item := &b.items[i]
		err := item.result
		if !item.ended {
			err = cause
		}
		if err == nil {
			continue
		}
		if item.inDoubt {
			err = fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
		}
		results[i] = err
	}
	return results
}

// sendBatchOn returns nil once every message has an outcome, and errDisconnected if some are for the next connection.
func (c *Client) sendBatchOn(ctx context.Context, conn *connection, b *batch) error {
	for b.hasUnsent() {
		if err := conn.publishers.reserve(ctx, c.life); err != nil {
			return err
		}
		outcome := c.background(func() error {
			return conn.publishers.lend(func(pub *publisher) error { return (&round{batch: b, conn: conn, pub: pub}).run(ctx) })
		})
		select {
		case err := <-outcome:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (b *batch) hasUnsent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.items, func(item batchItem) bool { return !item.ended })
}
