package amqp

import (
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// confirms numbers a channel's publishes, and answers them in order, each once
// its epoch is on disk.
type confirms struct {
	enabled bool
	// The reader gathers a burst's publishes in runs, and submits them at its end.
	published uint64
	gathered  []confirmRun
	awaited   broker.Epoch // the last epoch that the channel has asked to hear of

	// These are guarded by the outbox's lock.
	submitted []confirmRun
	answered  uint64
}

// confirmRun is the publishes after the previous run, up to a number, that get one answer.
type confirmRun struct {
	last    uint64
	epoch   broker.Epoch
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
	ch.out.locked(func() { ch.confirms.enabled = true })
	ch.reply(noWait, wire.ConfirmSelectOk, nil)
	return nil
}

func (ch *channel) confirm(published broker.Published) {
	c := &ch.confirms
	c.published++
	n := len(c.gathered)
	if n == 0 {
		ch.confirming = append(ch.confirming, ch)
	}
	if n > 0 && c.gathered[n-1].refused == published.Refused && c.gathered[n-1].epoch >= published.Epoch {
		c.gathered[n-1].last = c.published
	} else {
		c.gathered = append(c.gathered, confirmRun{c.published, published.Epoch, published.Refused})
	}
}

func (ch *channel) submitConfirms() {
	c := &ch.confirms
	var latest broker.Epoch
	for _, run := range c.gathered {
		latest = max(latest, run.epoch)
	}
	ch.out.Lock()
	c.submitted = append(c.submitted, c.gathered...)
	ch.answerConfirmsLocked()
	ch.out.Unlock()
	c.gathered = c.gathered[:0]
	if latest > c.awaited {
		c.awaited = latest
		ch.server.Broker.Notify(latest, ch)
	}
}

// Committed sends the confirms that a commit has released.
func (ch *channel) Committed() {
	ch.out.Lock()
	ch.answerConfirmsLocked()
	ch.out.Unlock()
	ch.out.Flush()
}

func (ch *channel) answerConfirmsLocked() {
	c := &ch.confirms
	ready := 0
	for ready < len(c.submitted) && ch.server.Broker.Committed(c.submitted[ready].epoch) {
		ready++
	}
	for i, run := range c.submitted[:ready] {
		if i+1 < ready && c.submitted[i+1].refused == run.refused {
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
	c.submitted = append(c.submitted[:0], c.submitted[ready:]...)
}

// finishConfirms answers all that was accepted before the channel closed, so
// that the publisher need not send it again.
func (ch *channel) finishConfirms() {
	_ = ch.server.Broker.Wait(ch.confirms.awaited)
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.answerConfirmsLocked()
	ch.confirms.submitted = nil
}
