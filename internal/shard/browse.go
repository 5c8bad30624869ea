package shard

import (
	"cmp"
	"context"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/queue"
)

// A page of messages holds at most pageBytes, plus one message.
const pageBytes = 4 << 20

// Backlog is how an actor looks into queues and tidies them, without consuming.
type Backlog struct{ actor *Actor }

// Backlog returns the actor's calls of that kind.
func (a *Actor) Backlog() Backlog { return Backlog{a} }

// Purge removes a queue's ready messages, waiting retries and stranded letters, and counts them.
func (b Backlog) Purge(name string) (purged queue.Counts, err error) {
	s := b.actor.vhost.shard
	b.actor.AwaitPostponed(name)
	var ticket Ticket
	var engine *queueEngine
	done := func() bool {
		if engine.of.Stored() {
			ticket = s.openTicket()
		}
		if engine.Purging() {
			engine.of.driver.Wake() // Any batch may finish the purge, but only a run of the task ends the wait for it.
		}
		return !engine.Purging()
	}
	finished := false
	err = b.actor.readMessages(name, streamIsNotRead, func(e *queueEngine, _ int64) error {
		purged, engine = e.Purge(), e
		finished = done()
		return nil
	})
	if err == nil && !finished { // The queue's task clears up the rest.
		batch := b.actor.NewBatch()
		err = batch.withDisk(engine, done)
		batch.End()
	}
	if err != nil {
		return queue.Counts{}, err
	}
	return purged, s.Wait(ticket)
}

// Browse returns up to limit ready messages from a position on, in the order of
// delivery, and whether more follow. It takes, moves and marks nothing.
func (b Backlog) Browse(ctx context.Context, name string, from queue.Position, limit int) (page []queue.Seen, more bool, err error) {
	return b.browse(ctx, name, from, limit, false)
}

// BrowseDeadLetters is Browse for the messages that the broker has dead-lettered.
func (b Backlog) BrowseDeadLetters(ctx context.Context, name string, from queue.Position, limit int) (page []queue.Seen, more bool, err error) {
	return b.browse(ctx, name, from, limit, true)
}

func (b Backlog) browse(ctx context.Context, name string, from queue.Position, limit int, deadLettersOnly bool) (page []queue.Seen, more bool, err error) {
	s, err := b.startScan(name, from, false)
	if err != nil {
		return nil, false, err
	}
	s.DeadLettersOnly = deadLettersOnly
	size := 0
	err = s.run(ctx, func(seen []queue.Seen, _ int64) bool {
		for _, one := range seen {
			more = len(page) == limit || size > pageBytes
			if more {
				return false
			}
			page, size = append(page, one), size+one.Message.Size()
		}
		return true
	})
	return page, more, err
}

// scan goes through a queue's ready messages. It reads some from the disk, outside the gate,
// and then takes a step inside, in which it shows those that are still there to a function.
type scan struct {
	*queue.Iterator
	engine *queueEngine
	// moves is true if the function may move messages to other queues. A step then holds the gate exclusively.
	moves bool
	// allowed is asked at each step: a scan may be long, and rights may be lost on the way.
	allowed access.Verdict
}

func (b Backlog) startScan(name string, from queue.Position, moves bool) (s scan, err error) {
	allowed := b.actor.account.Judge(func(p *access.Principal) error {
		if err := p.Allow(access.Read, "queue", name); err != nil || !moves {
			return err
		}
		return p.Allow(access.Write, "exchange", "")
	})
	err = b.actor.readMessages(name, streamIsNotRead, func(e *queueEngine, _ int64) error {
		s = scan{e.NewIterator(from), e, moves, allowed}
		return allowed.Err()
	})
	return s, err
}

// run goes on to the end of the queue, or until visit reports false.
func (s scan) run(ctx context.Context, visit func(seen []queue.Seen, now int64) bool) error {
	shard := s.engine.of.vhost.shard
	for previous := (diskWait{}); ; {
		var next diskWait
		var more bool
		var err error
		step := func() { next, more, err = s.step(visit) }
		if s.moves {
			shard.Exclusively(func(*Change) { step() })
		} else {
			shard.View(step)
		}
		previous.end()
		if !more {
			return err
		}
		previous = next
		if next.driver != nil {
			err = next.await()
		}
		if err := cmp.Or(err, ctx.Err(), s.Read(), shard.store.WaitForRoom()); err != nil {
			next.end()
			return err
		}
	}
}

func (s scan) step(visit func(seen []queue.Seen, now int64) bool) (next diskWait, more bool, err error) {
	if err := s.allowed.Err(); err != nil {
		return diskWait{}, false, err
	}
	driver := &s.engine.of.driver
	driver.Lock()
	defer driver.Unlock()
	now := driver.vhost.shard.now()
	seen, progress := s.engine.Step(s.Iterator, now)
	if progress == queue.AwaitDisk {
		driver.Wake()
		return driver.waitForDisk(), true, nil
	}
	return diskWait{}, progress == queue.GoOn && visit(seen, now), nil
}
