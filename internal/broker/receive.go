package broker

import (
	"context"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// receiveBytes bounds the messages of one Receive, unless the first alone is
	// larger. It keeps a reply below gRPC's usual limit of 4 MiB.
	receiveBytes = 3 << 20
	// A Receive whose wait is over stays for ready messages that are being read from the disk.
	// It looks each diskRecheck whether they are still there, since others may take them.
	diskRecheck, diskPatience = 10 * time.Millisecond, time.Second
)

// Poll is what a Receive asks for.
type Poll struct {
	Max int
	// Invisible is how long the leases last, by the clock of messages. Wait is real time.
	Invisible, Wait time.Duration
}

// Leased is a message that is invisible to others until its lease ends.
type Leased struct {
	Message message.Message
	Receipt string
	// DeliveryCount is 1 at the first delivery.
	DeliveryCount int64
}

// poller is a Receive that waits: a consumer of the queue, like any other.
type poller struct {
	consumer queue.Consumer
	queue    *Queue
	caller   context.Context
	woken    chan struct{}

	// The queue's lock guards these.
	received []queue.Delivery
	size     int
	// storedIn is the epoch that has all that was leased, with its counts of attempts.
	storedIn Epoch
}

func (p *poller) Deliver(d queue.Delivery) bool {
	if p.caller.Err() != nil || len(p.received) > 0 && p.size+d.Message.Size() > receiveBytes {
		return false
	}
	p.received, p.size = append(p.received, d), p.size+d.Message.Size()
	return true
}

func (p *poller) Flush() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (p *poller) Cancelled() { p.Flush() }

// Receive leases up to so many messages, as soon as there is one. It returns
// none if the wait runs out or the broker is stopping. If ctx ends, it takes nothing.
func (s *Session) Receive(ctx context.Context, name string, poll Poll) ([]Leased, error) {
	p := &poller{caller: ctx, woken: make(chan struct{}, 1)}
	p.consumer = queue.Consumer{Sink: p, Prefetch: poll.Max}
	err := s.withLeasingQueue(name, func(q *Queue, _ int64) error {
		p.queue = q
		return q.addConsumer(s, &p.consumer)
	})
	if err != nil {
		return nil, err
	}
	p.await(poll.Wait)

	batch := s.NewBatch()
	leased, err := p.finish(batch, poll.Invisible)
	if batch.End(); len(leased) == 0 || !p.queue.durable {
		return leased, err
	}
	// A message may be delivered before its own sync, and a receipt must not outlive it.
	if err := s.vhost.Wait(p.storedIn); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil { // the caller left during the sync
		receipts := make([]string, len(leased))
		for i, l := range leased {
			receipts[i] = l.Receipt
		}
		_, _ = s.SettleLeases(name, receipts, queue.Interrupted) // what this cannot end lapses
		return nil, err
	}
	return leased, nil
}

func (p *poller) await(wait time.Duration) {
	timer, giveUp := time.NewTimer(wait), time.Now().Add(wait+diskPatience)
	defer timer.Stop()
	for {
		select {
		case <-timer.C:
			if p.isOwed() && time.Now().Before(giveUp) {
				timer.Reset(diskRecheck)
				continue
			}
		case <-p.woken:
		case <-p.caller.Done():
		case <-p.queue.vhost.stopBegun:
		}
		return
	}
}

func (p *poller) isOwed() (owed bool) {
	p.queue.vhost.visitQueues([]*Queue{p.queue}, func(q *Queue) { owed = len(p.received) == 0 && q.state.Owes(&p.consumer) })
	return owed
}

// finish removes the consumer, and leases what it was given or else puts that back.
func (p *poller) finish(batch *Batch, invisible time.Duration) ([]Leased, error) {
	q, s := p.queue, batch.session
	batch.lock(q)
	defer q.mu.Unlock()
	q.engine.RemoveConsumer(&p.consumer, batch.now)
	if q.engine.Deleted() {
		return nil, fault.NotFound.Errorf("%s was deleted", s.describe(q.spec.Name))
	}
	if err := firstError(p.caller.Err(), s.allow(read, "queue", q.spec.Name)); err != nil {
		for _, d := range p.received {
			q.state.Settle(nil, d.Ref, queue.Interrupted, batch.now)
		}
		return nil, err
	}
	leased := make([]Leased, len(p.received))
	holder := new(queue.Holder)
	for i, d := range p.received {
		lease, count := q.state.Lease(d, holder, batch.now+int64(invisible))
		leased[i] = Leased{d.Message, q.receipt(lease), count}
		if p.storedIn = max(p.storedIn, d.Ref.StoredIn()); d.Redelivered {
			p.storedIn = batch.Epoch()
		}
	}
	return leased, nil
}
