package client

import (
	"context"
	"log/slog"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// block is a time in which the broker does not read from a connection, for want of memory or disk.
type block struct {
	reason string
	// ended is closed when the broker reads again, or the connection is lost.
	ended chan struct{}
}

// blocks follows what the broker says of one connection.
type blocks struct{ current atomic.Pointer[block] }

// follow returns when the connection has ended.
func (b *blocks) follow(notices <-chan amqp.Blocking, log *slog.Logger) {
	defer b.replace(nil)
	for notice := range notices {
		if notice.Active {
			b.replace(&block{notice.Reason, make(chan struct{})})
			log.Warn("cairnmq: the broker blocks publishing", "reason", notice.Reason)
		} else {
			b.replace(nil)
			log.Info("cairnmq: the broker no longer blocks publishing")
		}
	}
}

func (b *blocks) replace(next *block) {
	if previous := b.current.Swap(next); previous != nil {
		close(previous.ended)
	}
}

// wait returns when there is no block, or with the context's error.
func (b *blocks) wait(ctx context.Context) error {
	for current := b.current.Load(); current != nil; current = b.current.Load() {
		select {
		case <-current.ended:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
