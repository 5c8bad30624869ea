package shard

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// streamEngine is the engine of a stream.
type streamEngine struct {
	*stream.Stream
	of *Queue
	refusals
}

func (e *streamEngine) queue() *Queue { return e.of }

// Accept appends a message.
func (e *streamEngine) Accept(b *Batch, a queue.Arrival) Acceptance {
	b.Lock(&e.of.driver)
	admission := e.Enqueue(a, b.now, &b.effects)
	acceptance := Acceptance{Taken: true, Stored: e.Persists(a.Message)}
	if admission != queue.Admitted {
		acceptance = e.turnAway(b, e.of, admission, acceptance.Stored)
	}
	e.of.driver.Unlock()
	return acceptance
}

// Renew and UnusedAt say that a stream never expires.
func (*streamEngine) Renew(int64)     {}
func (*streamEngine) UnusedAt() int64 { return store.Never }

func (*streamEngine) describe(info QueueInfo, _ int64) QueueInfo {
	info.DeliveryLimit = -1
	return info
}

func (e *streamEngine) subscribe(consumer *queue.Consumer, lookup *streamLookup, now int64) error {
	s := e.of.vhost.shard
	group, start, err := stream.ParseArguments(consumer.Arguments(), e.of.String(), s.Now())
	switch {
	case consumer.Prefetch == 0:
		return fault.Precondition.Errorf("consumer prefetch count is not set for stream %v", e.of)
	case consumer.AutoAck:
		return fault.Unsupported.Errorf("automatic acknowledgement not supported by stream %v", e.of)
	case err != nil:
		return err
	case !e.HasGroup(group) && !lookup.locate(e, start):
		return nil
	}
	await, err := e.AddConsumer(consumer, group, lookup.start, now)
	if err == nil && await != 0 {
		// The consumer has not been added: its new group must reach the disk first.
		lookup.search = func() (stream.Start, error) { return lookup.start, s.Wait(Ticket{await}) }
	}
	return e.named(err)
}

// named puts the stream's name before what it has refused.
func (e *streamEngine) named(err error) error {
	if errors.Is(err, queue.ErrExclusiveUse) {
		return fault.AccessRefused.Errorf("%v %v", e.of, err)
	}
	if kind, ok := errors.AsType[fault.Kind](err); ok {
		return kind.Errorf("%v %v", e.of, err)
	}
	return err
}

func (q *Queue) asStream() (*streamEngine, error) {
	engine, ok := q.engine.(*streamEngine)
	if !ok {
		return nil, fault.Precondition.Errorf("%v is not a stream", q)
	}
	return engine, nil
}

// streamLookup lets work on a stream find the offsets of a time, which takes the disk. The work
// sets search and returns. The search then runs outside the gate, and the work is called again.
type streamLookup struct {
	// located is the stream that start was looked up in. Another may have its name by now.
	located *streamEngine
	start   stream.Start
	search  func() (stream.Start, error)
	// stored has to be committed before the caller is answered.
	stored Ticket
}

// locate reports false if the work has to return for a search.
func (l *streamLookup) locate(e *streamEngine, start stream.Start) bool {
	if l.located != e {
		l.located, l.start = e, start
	}
	l.search = e.Locate(l.start)
	return l.search == nil
}

// readWithLookup is read for work that may need a streamLookup.
func (a *Actor) readWithLookup(name string, work func(*streamLookup, *Queue, int64) error) error {
	s := a.vhost.shard
	for lookup := (streamLookup{}); ; lookup.search = nil {
		err := a.read(name, func(q *Queue, now int64) error { return work(&lookup, q, now) })
		if err != nil || lookup.search == nil {
			return cmp.Or(err, s.Wait(lookup.stored))
		}
		lookup.start, err = lookup.search()
		if err != nil {
			s.store.Fail(err)
			return err
		}
	}
}
