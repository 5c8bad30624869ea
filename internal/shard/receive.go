package shard

import (
	"cmp"
	"context"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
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

// Leases is how an actor takes messages without a lasting connection. A message that it
// receives is invisible to others for a time, and a receipt settles it.
type Leases struct{ actor *Actor }

// Leases returns the actor's calls of that kind.
func (a *Actor) Leases() Leases { return Leases{a} }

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
	// EnteredAt is when the message entered its queue.
	EnteredAt time.Time
}

// poller is a Receive that waits: a consumer of the queue, like any other.
type poller struct {
	consumer queue.Consumer
	engine   *queueEngine
	caller   context.Context
	woken    chan struct{}

	// The queue's lock guards these.
	received []queue.Delivery
	size     int
	// stored is the ticket for all that was leased, with its counts of attempts.
	stored Ticket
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
func (l Leases) Receive(ctx context.Context, name string, poll Poll) ([]Leased, error) {
	p := &poller{caller: ctx, woken: make(chan struct{}, 1)}
	p.consumer = queue.Consumer{Sink: p, Prefetch: poll.Max}
	err := l.actor.readMessages(name, streamIsNotLeased, func(e *queueEngine, _ int64) error {
		if !e.MayLease() {
			return NoRoom("%v has too many leases for the memory that they may take: settle some, or raise --memory-limit", e.of)
		}
		p.engine = e
		return e.addConsumer(&p.consumer)
	})
	if err != nil {
		return nil, err
	}
	p.await(poll.Wait)

	leased, err := p.finish(l.actor, poll.Invisible)
	if len(leased) == 0 || !p.engine.of.Stored() {
		return leased, err
	}
	// A message may be delivered before its own sync, and a receipt must not outlive it.
	if err := l.actor.vhost.shard.Wait(p.stored); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil { // the caller left during the sync
		receipts := make([]string, len(leased))
		for i, one := range leased {
			receipts[i] = one.Receipt
		}
		_, _ = l.Settle(name, receipts, queue.Interrupted) // if this fails, the leases lapse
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
		case <-*p.engine.of.vhost.closing.Load():
		case <-p.engine.of.vhost.shard.stopBegun:
		}
		return
	}
}

// isOwed reports whether the poller has nothing yet, though a message for it is being read from the disk.
func (p *poller) isOwed() (owed bool) {
	q := p.engine.of
	q.vhost.InspectQueues([]*Queue{q}, func(*Queue) { owed = len(p.received) == 0 && p.engine.Owes(&p.consumer) })
	return owed
}

// finish removes the consumer, and leases what it was given or else puts that back.
func (p *poller) finish(a *Actor, invisible time.Duration) ([]Leased, error) {
	e, q := p.engine, p.engine.of
	mayRead := a.account.JudgeRight(access.Read, "queue", q.spec.Name)
	batch := a.NewBatch()
	defer batch.End()
	batch.Lock(&q.driver)
	defer q.driver.Unlock()
	e.RemoveConsumer(&p.consumer, batch.now)
	if e.Deleted() {
		return nil, fault.NotFound.Errorf("%v was deleted", q)
	}
	if err := cmp.Or(p.caller.Err(), mayRead.Err()); err != nil {
		for _, d := range p.received {
			e.Settle(nil, d.Ref, queue.Interrupted, batch.now)
		}
		return nil, err
	}
	leased := make([]Leased, len(p.received))
	holder := &queue.Holder{User: a.User()}
	for i, d := range p.received {
		lease, count := e.Lease(d, holder, batch.now+int64(invisible))
		leased[i] = Leased{d.Message, q.receipt(lease), count, time.Unix(0, d.Ref.EnteredAt())}
		p.stored = p.stored.Max(Ticket{d.Ref.StoredIn()})
		if d.Redelivered {
			p.stored = batch.Ticket()
		}
	}
	return leased, nil
}
