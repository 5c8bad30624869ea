package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// blockedTimeout is how long a broker may block publishers, having said so.
const blockedTimeout = time.Minute

// traffic is the AMQP producers and consumers that work at the same time.
type traffic struct {
	producers []*producer
	consumers []*consumer
}

// drive runs the clients to their end. If they stall, it names a message that was lost.
func (t traffic) drive(ctx context.Context, duration time.Duration, progress *Progress) error {
	var workers []worker
	for _, c := range t.consumers {
		workers = append(workers, worker{&c.conn.link, []task{c.listen}})
	}
	start := clock()
	for _, p := range t.producers {
		workers = append(workers, worker{&p.conn.link, p.tasks(start, duration)})
	}
	err := drive(ctx, workers, t.status, progress)
	if errors.Is(err, errStalled) {
		for _, c := range t.consumers {
			if lost := c.checkComplete(); lost != nil {
				return fmt.Errorf("%w: %w", lost, err)
			}
		}
	}
	return err
}

func (t traffic) status() status {
	s := status{done: true, patience: stallTimeout}
	for _, p := range t.producers {
		s.done = s.done && p.done()
		s.sent += p.sent.Load()
		if p.durable {
			s.confirmed += p.settled.Load()
		}
		s.patience = max(s.patience, stallTimeout+p.maxDelay)
		if reason := p.conn.blockedBy.Load(); reason != nil {
			s.blockedBy, s.patience = reason, blockedTimeout
		}
		s.patience, s.endless = cmp.Or(p.patience, s.patience), p.until != nil
	}
	for _, c := range t.consumers {
		s.done = s.done && c.done()
		s.received += c.received.Load()
	}
	return s
}
