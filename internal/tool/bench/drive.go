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
	// statusInterval has no part in any figure: clients note their own times.
	statusInterval = 50 * time.Millisecond
	stallTimeout   = 10 * time.Second
)

var errStalled = errors.New("no progress")

// task is one goroutine's work. It ends when its connection is interrupted or
// its context ends, if not before.
type task func(context.Context) error

// worker is a connection and the tasks that use it.
type worker struct {
	link  *link
	tasks []task
}

// status is how far the workers of a run have come.
type status struct {
	sent, confirmed, received uint64
	done                      bool
	blockedBy                 *string
	patience                  time.Duration // how long all this may stay the same
	// endless says that messages are sent whatever the broker does, so that sending is no progress.
	endless bool
}

func (s status) advancedFrom(last status) bool {
	if s.endless {
		return s.confirmed != last.confirmed || s.received != last.received
	}
	return s != last
}

// drive runs the workers until all are done, one fails or they stall. Their
// goroutines have ended when it returns, so their figures may be read.
func drive(ctx context.Context, workers []worker, read func() status, progress *Progress) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	for _, w := range workers {
		running.Go(func() {
			<-ctx.Done()
			w.link.interrupt()
		})
		for _, task := range w.tasks {
			running.Go(func() {
				if err := task(ctx); err != nil {
					cancel(err)
				}
			})
		}
	}
	err := awaitDone(ctx, read, progress)
	cancel(nil)
	running.Wait()
	return err
}

func awaitDone(ctx context.Context, read func() status, progress *Progress) error {
	var last status
	changedAt := clock()
	for {
		if err := pause(ctx, statusInterval); err != nil {
			return err
		}
		current := read()
		if current.done {
			return nil
		}
		if current.advancedFrom(last) {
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

func (s status) String() string {
	text := fmt.Sprintf("%s sent, %s confirmed, %s received", grouped(s.sent), grouped(s.confirmed), grouped(s.received))
	if s.blockedBy != nil {
		text += ", blocked by the broker: " + *s.blockedBy
	}
	return text
}

func grouped[N uint64 | float64](n N) string { return humanize.Comma(int64(float64(n) + 0.5)) }
