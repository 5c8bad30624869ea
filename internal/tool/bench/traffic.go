package bench

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// watchInterval has no part in any figure: clients note their own times.
	watchInterval  = 50 * time.Millisecond
	stallTimeout   = 10 * time.Second
	blockedTimeout = time.Minute
)

var errStalled = errors.New("no progress")

// task is one goroutine's work. It ends when its connection is interrupted or
// its context ends, if not before.
type task func(context.Context) error

// traffic is the producers and consumers that work at the same time.
type traffic struct {
	producers []*producer
	consumers []*consumer
}

// drive runs the clients until all are done, one fails or they stall. Their
// goroutines have ended when it returns, so their figures may be read.
func (t traffic) drive(ctx context.Context, duration time.Duration, progress *Progress) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	launch := func(c *conn, tasks ...task) {
		running.Go(func() {
			<-ctx.Done()
			c.interrupt()
		})
		for _, task := range tasks {
			running.Go(func() {
				if err := task(ctx); err != nil {
					cancel(err)
				}
			})
		}
	}
	for _, c := range t.consumers {
		launch(c.conn, c.listen)
	}
	start := clock()
	for _, p := range t.producers {
		launch(p.conn, p.tasks(start, duration)...)
	}
	err := t.watch(ctx, progress)
	cancel(nil)
	running.Wait()

	if errors.Is(err, errStalled) {
		for _, c := range t.consumers {
			if lost := c.checkComplete(); lost != nil {
				return fmt.Errorf("%w: %w", lost, err)
			}
		}
	}
	return err
}

func (t traffic) watch(ctx context.Context, progress *Progress) error {
	var last status
	changedAt := clock()
	for {
		if err := pause(ctx, watchInterval); err != nil {
			return err
		}
		current := t.status()
		if current.done {
			return nil
		}
		if current != last {
			last, changedAt = current, clock()
		} else if clock()-changedAt > current.patience {
			return fmt.Errorf("%w for %v (%v)", errStalled, current.patience, current)
		}
		progress.update("%v", current)
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// status is how far the traffic has come.
type status struct {
	sent, confirmed, received uint64
	done                      bool
	blockedBy                 *string
	patience                  time.Duration // how long all this may stay the same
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
	}
	for _, c := range t.consumers {
		s.done = s.done && c.done()
		s.received += c.received.Load()
	}
	return s
}

func (s status) String() string {
	text := fmt.Sprintf("%s sent, %s confirmed, %s received", grouped(s.sent), grouped(s.confirmed), grouped(s.received))
	if s.blockedBy != nil {
		text += ", blocked by the broker: " + *s.blockedBy
	}
	return text
}

func grouped[N uint64 | float64](n N) string { return humanize.Comma(int64(float64(n) + 0.5)) }
