package shard

import (
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// Prepared is a settlement that has been checked, with all that it needs from the disk.
// Nothing has happened to the delivery yet, so a Prepared may simply be dropped.
type Prepared struct {
	settlement queue.Settlement
	message    message.Message
	size       int64
}

// Size returns the bytes that it keeps in memory.
func (p *Prepared) Size() int64 { return p.size }

// Detach makes Size true of a Prepared that is to be kept. A message that was read from
// the disk is part of one string with its whole chunk, and would keep that in memory.
func (p *Prepared) Detach() {
	if record := p.message.Record(); record != "" {
		p.message, _ = message.FromRecord(strings.Clone(record))
	}
}

// checkSettlements refuses them, as a fault of that kind, while some node could not read what they store.
func (s *Shard) checkSettlements(kind fault.Kind, name string) error {
	if s.store.Format() < store.JobsFormat {
		return kind.Errorf("%s cannot be used until every node of the cluster has been upgraded", name)
	}
	return nil
}

// Prepare readies the settlement of a delivery, for Apply. If the message has been paged out, it ends
// the batch and waits for the disk. So call it where Pace could be called.
func (b *Batch) Prepare(sub *Subscription, ref queue.Ref, s queue.Settlement) (Prepared, error) {
	p := Prepared{settlement: s, size: int64(len(s.Error))}
	if err := b.vhost.shard.checkSettlements(fault.Precondition, "amq.settle"); err != nil {
		return p, err
	}
	q := sub.queue
	switch e := q.engine.(type) {
	case *streamEngine:
		return p, b.checkStreamSettlement(e, sub.consumer, s)
	case *queueEngine:
		if !s.NeedsMessage() {
			break
		}
		err := b.withDisk(e, func() (done bool) {
			p.message, done = e.Recall(ref)
			return done
		})
		if err != nil {
			return p, err
		}
		p.size += int64(p.message.Size())
	}
	return p, nil
}

// withDisk calls a function with the queue locked, until it is done. After each other
// call it ends the batch, and waits for the read that the function has asked for.
func (b *Batch) withDisk(e *queueEngine, try func() (done bool)) error {
	driver := &e.of.driver
	for previous := (diskWait{}); ; {
		var next diskWait
		b.Lock(driver)
		if !try() {
			next = driver.waitForDisk()
		}
		b.takeUnstored(e)
		driver.Unlock()
		b.routeUnstored()
		previous.end()
		if next.driver == nil {
			return nil
		}
		b.End()
		if err := next.await(); err != nil {
			return err
		}
		previous = next
	}
}

func (b *Batch) checkStreamSettlement(e *streamEngine, consumer *queue.Consumer, s queue.Settlement) error {
	if !s.HasWait {
		return nil
	}
	b.Lock(&e.of.driver)
	defer e.of.driver.Unlock()
	if e.Ungrouped(consumer) {
		return fault.Precondition.Errorf("%v is a stream, and only a group can have a message back after a wait: consume it with x-consumer-group", e.of)
	}
	return nil
}

// Apply ends a delivery as it was prepared. All of that is on disk with the batch's Ticket.
func (b *Batch) Apply(sub *Subscription, ref queue.Ref, p *Prepared) {
	q, s := sub.queue, p.settlement
	b.Lock(&q.driver)
	switch e := q.engine.(type) {
	case *queueEngine:
		e.Apply(sub.consumer, ref, p.message, s, b.now)
		b.takeUnstored(e)
	case *streamEngine:
		// A stream's messages never change, so the error has nowhere to stay.
		if s.Wait > 0 {
			e.DelayPartition(sub.consumer, ref, b.now+int64(s.Wait))
		}
		e.Settle(sub.consumer, ref, s.Outcome, b.now)
		e.SaveAtOnce(sub.consumer)
	}
	q.driver.Unlock()
	b.work++
	b.routeUnstored()
}
