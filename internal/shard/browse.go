package shard

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// A page of messages holds at most pageBytes, plus one message.
	pageBytes = 4 << 20
	// The search for one page ends after so many messages, or so many bytes of them.
	searchMessages = 100_000
	searchBytes    = 64 << 20
	// A search rests after each restBytes. While it keeps a core busy, the kernel is slow to wake the threads of other clients.
	restBytes, restTime = 512 << 10, 250 * time.Microsecond
)

// Backlog is how an actor looks into queues and tidies them, without consuming.
type Backlog struct{ actor *Actor }

// Backlog returns the actor's calls of that kind.
func (a *Actor) Backlog() Backlog { return Backlog{a} }

// Purge removes a queue's ready messages, waiting retries and stranded letters, and counts them.
func (b Backlog) Purge(name string) (queue.Counts, error) {
	return b.actor.purge(name, func(e *queueEngine, _ int64) queue.Counts { return e.Purge() })
}

// purge returns when the purge that a function begins is whole, and on disk.
func (a *Actor) purge(name string, begin func(e *queueEngine, now int64) queue.Counts) (purged queue.Counts, err error) {
	s := a.vhost.shard
	a.AwaitPostponed(name)
	var ticket Ticket
	var engine *queueEngine
	purging := func() bool {
		if engine.of.Stored() {
			ticket = s.openTicket()
		}
		return engine.Purging()
	}
	unfinished := false
	err = a.readMessages(name, streamIsNotRead, func(e *queueEngine, now int64) error {
		purged, engine = begin(e, now), e
		unfinished = purging()
		return nil
	})
	if unfinished {
		batch := a.NewBatch()
		err = batch.awaitBackground(engine, purging)
		batch.End()
	}
	if err != nil {
		return queue.Counts{}, err
	}
	a.record("messages.purge", name, fmt.Sprintf("%d ready, %d waiting for a retry", purged.Ready, purged.Delayed))
	return purged, s.Wait(ticket)
}

// Query asks for a page of a queue's messages.
type Query struct {
	State  queue.State
	Filter queue.Filter
	// After is nil for the first page, and else the Next of the page before, or the position of one of its items.
	After *queue.Position
	Limit int
}

// Page is the answer to a Query.
type Page = PageOf[queue.Seen, queue.Position]

// Browse returns a page of messages, in the order of their positions. It takes, moves and marks nothing.
func (b Backlog) Browse(ctx context.Context, name string, query Query) (page Page, err error) {
	walk := queue.Walk{State: query.State, After: query.After, DeadLettersOnly: query.Filter.DeadLettered, Lent: true}
	s, err := b.startScan(name, walk, nil)
	if err != nil {
		return page, err
	}
	p := pager[queue.Seen, queue.Position]{limit: query.Limit}
	restedAt := 0
	err = s.run(ctx, func(run []queue.Seen, now int64) (bool, error) {
		if p.scannedBytes-restedAt >= restBytes {
			restedAt = p.scannedBytes
			time.Sleep(restTime)
		}
		for i := range run {
			one := &run[i]
			matches := query.Filter.Matches(one.Message, one.EnteredAt, now)
			if !p.offer(one.Message, one.Position, matches) {
				return false, nil
			}
			if matches {
				p.Items = append(p.Items, one.Detached())
			}
		}
		return true, nil
	})
	return p.PageOf, err
}

// scan goes through a queue's messages, a run at a time. queue/browse.go says which part of that is inside the gate.
type scan struct {
	*queue.Iterator
	engine *queueEngine
	// total is how many messages were in the state at the start.
	total int64
	// allowed is asked in each hold: a scan may be long, and rights may be lost on the way.
	allowed access.Verdict
}

// startScan needs the right to read the queue, and to write to an exchange unless that is nil.
func (b Backlog) startScan(name string, walk queue.Walk, exchange *string) (s scan, err error) {
	allowed := b.actor.account.Judge(func(p *access.Principal) error {
		if err := p.Allow(access.Read, "queue", name); err != nil || exchange == nil {
			return err
		}
		return p.Allow(access.Write, "exchange", *exchange)
	})
	err = b.actor.readMessages(name, streamIsNotRead, func(e *queueEngine, _ int64) error {
		s = scan{e.NewIterator(walk), e, e.Counts().CountIn(walk.State), allowed}
		return allowed.Err()
	})
	return s, err
}

// run goes on to the end of the queue, or until visit reports false. It calls that outside the gate.
func (s scan) run(ctx context.Context, visit func(run []queue.Seen, now int64) (more bool, err error)) error {
	var previous diskWait
	defer func() { previous.end() }()
	for {
		if err := cmp.Or(ctx.Err(), s.Read()); err != nil {
			return err
		}
		run, now, progress, wait, err := s.step()
		previous.end()
		previous = wait
		more := progress != queue.Finished
		switch {
		case progress == queue.AwaitDisk:
			err = wait.await()
		case len(run) > 0:
			more, err = visit(run, now)
			runtime.Gosched() // A long search would otherwise keep its processor for 10 ms at a time.
		}
		if err != nil || !more {
			return err
		}
	}
}

// check begins each hold.
func (s scan) check() error {
	if s.engine.Deleted() {
		return fault.NotFound.Errorf("%v has been deleted", s.engine.of)
	}
	return s.allowed.Err()
}

func (s scan) step() (run []queue.Seen, now int64, progress queue.Progress, wait diskWait, err error) {
	driver := &s.engine.of.driver
	shard := driver.vhost.shard
	shard.View(func() {
		err = s.check()
		if err != nil {
			return
		}
		driver.Lock()
		defer driver.Unlock()
		now = shard.now()
		run, progress = s.engine.Step(s.Iterator, now)
		if progress == queue.AwaitDisk {
			driver.Wake()
			wait = driver.waitForDisk()
		}
	})
	return run, now, progress, wait, err
}
