package shard

import (
	"errors"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// queueEngine is the engine of a classic or a quorum queue.
type queueEngine struct {
	*queue.Queue
	of *Queue
	// routing is held from taking stored dead letters until they are routed, to keep their order.
	routing sync.Mutex
	refusals
	keysWarning warning
}

func (e *queueEngine) queue() *Queue { return e.of }

// Accept enqueues a message.
func (e *queueEngine) Accept(b *Batch, a queue.Arrival) Acceptance {
	b.Lock(&e.of.driver)
	admission := e.Enqueue(a, b.now, &b.effects)
	acceptance := Acceptance{Taken: true, Stored: e.Persists(a.Message)}
	if admission != queue.Admitted {
		b.takeUnstored(e)
		acceptance = e.turnAway(b, e.of, admission, acceptance.Stored)
	}
	e.of.driver.Unlock()
	return acceptance
}

func (e *queueEngine) subscribe(consumer *queue.Consumer, _ *streamLookup, _ int64) error {
	if err := stream.RefuseArguments(consumer.Arguments(), e.of.String()); err != nil {
		return err
	}
	return e.addConsumer(consumer)
}

func (e *queueEngine) addConsumer(consumer *queue.Consumer) error {
	switch err := e.AddConsumer(consumer); {
	case errors.Is(err, queue.ErrNeedsAcks):
		return fault.Precondition.Errorf("%v %v", e.of, err)
	case err != nil:
		return fault.AccessRefused.Errorf("%v %v", e.of, err)
	}
	return nil
}

// Totals returns what the queue has done up to now.
func (e *queueEngine) Totals() queue.Totals { return e.TotalsAt(e.of.vhost.shard.now()) }

func (e *queueEngine) describe(info QueueInfo, now int64) QueueInfo {
	info.DeliveryLimit, info.UnackedBytes, info.NewDelayed = e.DeliveryLimit(), e.UnackedBytes(), e.NewDelayed()
	info.Utilisation, info.StalledFor = e.Utilisation(now), e.StalledFor(now)
	info.OldestAge, info.HeadTimestamp = e.OldestAge(now), e.HeadTimestamp()
	info.LongPollWorkers = info.Consumers - len(e.of.subscriptions) + e.Holders()
	info.DeadLetterTo, info.HasDeadLetterTarget = e.DeadLetterTarget(), e.HasDeadLetterTarget()
	letters, complete := e.DeadLetters()
	info.DeadLetters, info.CountingDeadLetters = letters, !complete
	return info
}
