package broker

import (
	"context"

	"github.com/cairnmq/cairnmq/queue"
)

// tour takes a queue.Iterator to its end, or until visit reports false. Each step and
// its visit hold the gate exclusively if they may change queues, and else shared.
type tour struct {
	*queue.Iterator
	queue   *Queue
	session *Session
	changes bool
}

// allowed needs the gate. A tour may be long, and rights may be lost on the way.
func (t tour) allowed() error {
	if err := t.session.allow(read, "queue", t.queue.spec.Name); err != nil || !t.changes {
		return err
	}
	return t.session.allow(write, "exchange", "")
}

func (s *Session) startTour(name string, from queue.Position, changes bool) (t tour, err error) {
	err = s.withReadableQueue(name, func(q *Queue, _ int64) error {
		t = tour{q.state.NewIterator(from), q, s, changes}
		return t.allowed()
	})
	return t, err
}

func (t tour) run(ctx context.Context, visit func(seen []queue.Seen, now int64) bool) error {
	for previous := (turn{}); ; {
		next, more, err := t.step(visit)
		if previous.end(); !more {
			return err
		}
		if previous = next; next.queue != nil {
			err = next.await()
		}
		if err := firstError(err, ctx.Err(), t.Read(), t.queue.vhost.store.WaitForRoom()); err != nil {
			next.end()
			return err
		}
	}
}

func (t tour) step(visit func(seen []queue.Seen, now int64) bool) (next turn, more bool, err error) {
	q, gate := t.queue, &t.queue.vhost.store.Gate
	if t.changes {
		gate.Lock()
		defer gate.Unlock()
	} else {
		gate.RLock()
		defer gate.RUnlock()
	}
	if err := t.allowed(); err != nil {
		return turn{}, false, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := q.vhost.now()
	seen, progress := q.state.Step(t.Iterator, now)
	if progress == queue.AwaitDisk {
		q.task.Wake()
		return q.nextTurn(), true, nil
	}
	return turn{}, progress == queue.GoOn && visit(seen, now), nil
}

// Browse returns up to limit ready messages from a position on, in the order of
// delivery, and whether more follow. It takes, moves and marks nothing.
func (s *Session) Browse(ctx context.Context, name string, from queue.Position, limit int) (page []queue.Seen, more bool, err error) {
	return s.browse(ctx, name, from, limit, false)
}

// BrowseDeadLetters is Browse for the messages that the broker has dead-lettered.
func (s *Session) BrowseDeadLetters(ctx context.Context, name string, from queue.Position, limit int) (page []queue.Seen, more bool, err error) {
	return s.browse(ctx, name, from, limit, true)
}

func (s *Session) browse(ctx context.Context, name string, from queue.Position, limit int, deadLettersOnly bool) (page []queue.Seen, more bool, err error) {
	t, err := s.startTour(name, from, false)
	if err != nil {
		return nil, false, err
	}
	t.DeadLettersOnly = deadLettersOnly
	size := 0
	err = t.run(ctx, func(seen []queue.Seen, _ int64) bool {
		for _, one := range seen {
			if more = len(page) == limit || size > pageBytes; more {
				return false
			}
			page, size = append(page, one), size+one.Message.Size()
		}
		return true
	})
	return page, more, err
}
