package shard

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// StreamQuery asks for a page of a stream's messages.
type StreamQuery struct {
	// Start is where each partition begins.
	Start stream.Start
	// Partition, unless it is nil, is the only one to look at.
	Partition *int
	Filter    queue.Filter
	// After is nil for the first page, and else the Next of the page before.
	After *stream.Position
	Limit int
}

// StreamItem is a message of a stream. EnteredAt is in Unix nanoseconds.
type StreamItem struct {
	Message   message.Message
	Position  stream.Position
	EnteredAt int64
}

// StreamPage is the answer to a StreamQuery.
type StreamPage = PageOf[StreamItem, stream.Position]

// streamScan goes through a stream. Inside the gate it only finds out what to read next.
type streamScan struct {
	engine        *streamEngine
	allowed       access.Verdict
	start         stream.Start
	next          stream.Position
	lastPartition int
}

// BrowseStream returns a page of a stream's messages, one partition after the other.
// It shows what a consumer could read, which is what has been committed, and moves no group.
func (b Backlog) BrowseStream(ctx context.Context, name string, query StreamQuery) (StreamPage, error) {
	s, err := b.startStreamScan(name, query)
	if err != nil {
		return StreamPage{}, err
	}
	p := pager[StreamItem, stream.Position]{limit: query.Limit}
	for {
		run, more, err := s.read()
		if err := cmp.Or(err, ctx.Err()); err != nil || !more {
			return p.PageOf, err
		}
		now := b.actor.vhost.shard.now()
		for _, one := range run {
			at := stream.Position{Partition: s.next.Partition, Offset: one.Offset}
			matches := query.Filter.Matches(one.Message, one.Time, now)
			if !p.offer(one.Message, at, matches) {
				return p.PageOf, nil
			}
			if matches {
				p.Items = append(p.Items, StreamItem{one.Message.Clone(), at, one.Time})
			}
			s.next = at.Next()
		}
		runtime.Gosched() // A long search would otherwise keep its processor for 10 ms at a time.
	}
}

func (b Backlog) startStreamScan(name string, query StreamQuery) (*streamScan, error) {
	s := &streamScan{allowed: b.actor.account.JudgeRight(access.Read, "queue", name)}
	if query.After != nil {
		s.next = query.After.Next()
	}
	err := b.actor.readWithLookup(name, func(lookup *streamLookup, q *Queue, _ int64) (err error) {
		s.engine, err = q.asStream()
		if err != nil {
			return err
		}
		s.lastPartition = s.engine.Partitions() - 1
		if only := query.Partition; only != nil && *only > s.lastPartition {
			return fault.Precondition.Errorf("%v has no partition %d: its last is %d", q, *only, s.lastPartition)
		}
		lookup.locate(s.engine, query.Start)
		s.start = lookup.start
		return nil
	})
	if only := query.Partition; only != nil {
		s.lastPartition = *only
		if s.next.Partition < *only {
			s.next = stream.Position{Partition: *only}
		}
	}
	return s, err
}

// read returns some messages from next on, which it first moves past what is not there.
func (s *streamScan) read() (run []store.Logged, more bool, err error) {
	var look store.LogLook
	more, err = s.step(&look)
	if err != nil || !more {
		return nil, false, err
	}
	run, err = look.Run()
	if err != nil || len(run) > 0 {
		return run, true, err
	}
	// Retention has taken them meanwhile, and the next step then starts further on.
	missing := s.next
	more, err = s.step(&look)
	if err == nil && more && s.next == missing {
		err = fmt.Errorf("reading %v: offset %d of partition %d is missing", s.engine.of, missing.Offset, missing.Partition)
	}
	return nil, more, err
}

func (s *streamScan) step(look *store.LogLook) (more bool, err error) {
	q := s.engine.of
	q.vhost.shard.View(func() {
		q.driver.Lock()
		defer q.driver.Unlock()
		err = s.allowed.Err()
		if s.engine.Deleted() {
			err = fault.NotFound.Errorf("%v was deleted", q)
		}
		if err == nil {
			s.next, *look, more = s.engine.Look(s.next, s.lastPartition, s.start)
		}
	})
	return more, err
}
