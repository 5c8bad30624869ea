package amqp

import (
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// confirms numbers the publishes of a channel in confirm mode. Package front keeps their answers in order.
type confirms struct {
	front.Confirms[confirmRun]
	published uint64
	answered  uint64 // guarded by the outbox's lock
}

// confirmRun is the publishes after the previous run, up to a number, that get one answer.
type confirmRun struct {
	last    uint64
	refused bool
}

func (ch *channel) selectConfirms() error {
	var noWait bool
	ch.arguments.Bits(&noWait)
	if err := ch.finishArguments(); err != nil {
		return err
	}
	if ch.transaction != nil {
		return preconditionFailed.because("cannot switch from tx to confirm mode")
	}
	if ch.confirms == nil {
		c := new(confirms)
		c.Init(ch.server.Broker, &ch.burst, &ch.out.Outbox, ch.sendConfirmsLocked)
		ch.out.locked(func() { ch.confirms = c })
	}
	ch.reply(noWait, wire.ConfirmSelectOk, nil)
	return nil
}

func (c *confirms) add(published broker.Published) {
	c.published++
	if run := c.Last(published.Ticket); run != nil && run.refused == published.Refused {
		run.last = c.published
	} else {
		c.Add(published.Ticket, confirmRun{c.published, published.Refused})
	}
}

func (c *confirms) unconfirmedLocked() int64 {
	waiting := c.WaitingLocked()
	if len(waiting) == 0 {
		return 0
	}
	return int64(waiting[len(waiting)-1].last - c.answered)
}

// sendConfirmsLocked answers neighbouring runs of one kind with one frame.
func (ch *channel) sendConfirmsLocked(ready []confirmRun) {
	c := ch.confirms
	for i, run := range ready {
		if i+1 < len(ready) && ready[i+1].refused == run.refused {
			continue
		}
		method, multiple := wire.BasicAck, run.last > c.answered+1
		if run.refused {
			method = wire.BasicNack
		} else {
			ch.session.CountConfirms(int64(run.last - c.answered))
		}
		ch.out.sendLocked(ch.id, method, func(e wire.Encoder) wire.Encoder { return e.LongLong(run.last).Bits(multiple) })
		c.answered = run.last
	}
}
