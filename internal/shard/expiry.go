package shard

import (
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/task"
)

// reaper deletes the queues whose x-expires has run out. A deletion waits for its commit, so
// if each queue deleted itself, many that expire together would occupy every worker.
// One task deletes them all instead, hundreds to a commit.
type reaper struct {
	task *task.Task

	mu     sync.Mutex
	unused map[*Queue]struct{}
}

func (r *reaper) add(q *Queue) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unused == nil {
		r.unused = map[*Queue]struct{}{}
	}
	r.unused[q] = struct{}{}
	r.task.Wake()
}

func (r *reaper) take() (unused map[*Queue]struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	unused, r.unused = r.unused, nil
	return unused
}

func (s *Shard) reap() {
	unused := s.reaper.take()
	if len(unused) == 0 {
		return
	}
	// An error here is the store's, which has halted.
	_ = s.Change(func(c *Change) error {
		for q := range unused {
			// Nobody can use a queue while its vhost is closed for a move, which may yet be given up.
			if q.vhost.Closed() {
				q.engine.Renew(c.Now())
			}
			// It may have been used, or deleted, since it was listed.
			if due := q.engine.UnusedAt(); due <= c.Now() {
				c.RemoveQueue(q)
			} else {
				q.driver.WakeAt(due)
			}
			c.Pace(1)
		}
		return nil
	})
}
