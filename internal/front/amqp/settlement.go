package amqp

// A nack carries no time and no reason, and no client could send a new method. So a
// publish to amq.settle is not routed: it settles one of its own channel's deliveries.

import (
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// settleCapability announces amq.settle in the handshake, and with it all the features for jobs.
	settleCapability = "cairnmq.settle"

	tagHeader, waitHeader, errorHeader = "x-delivery-tag", "x-retry-in", "x-error"
)

var outcomeOfKey = map[string]queue.Outcome{
	"ack": queue.Acked, "reject": queue.Discarded, "retry": queue.Failed, "defer": queue.Deferred,
}

func (ch *channel) settleByPublish(m message.Message) error {
	tag, settlement, err := parseSettlement(m)
	if err != nil {
		return err
	}
	// The delivery stays listed until nothing can fail, so that closing the channel gives it back.
	var one [1]unackedEntry
	ch.out.Lock()
	index, known := ch.unacked.find(tag)
	if known {
		one[0] = ch.unacked.entries[index]
	}
	ch.out.Unlock()
	if !known {
		return preconditionFailed.because("unknown delivery tag %d", tag)
	}
	if err := ch.burst.Pace(); err != nil {
		return err
	}
	prepared, err := ch.burst.Prepare(one[0].from, one[0].ref, settlement)
	if err != nil {
		return err
	}
	ch.out.locked(func() { ch.unacked.take(one[:0], tag, tag) })
	if ch.transaction != nil {
		return ch.applyLater(one[0], &prepared)
	}
	ch.freePrefetch(one[:])
	ch.burst.Apply(one[0].from, one[0].ref, &prepared)
	if ch.confirms != nil {
		ch.confirms.add(broker.Published{Ticket: ch.burst.Ticket()})
	}
	return nil
}

func parseSettlement(m message.Message) (tag uint64, s queue.Settlement, err error) {
	outcome, known := outcomeOfKey[m.Key()]
	if !known {
		return 0, s, preconditionFailed.because("unknown outcome %.40q: the routing key for %s must be retry, defer, reject or ack",
			m.Key(), exchange.Settle)
	}
	s.Outcome = outcome
	headers := m.Headers()
	number, isInteger := headers.Get(tagHeader).Int()
	if !isInteger {
		return 0, s, invalidHeader(tagHeader, "it must be the tag of a delivery on this channel, as an integer")
	}
	s.Wait, s.HasWait, err = parseWait(headers.Get(waitHeader), outcome)
	if err != nil {
		return 0, s, err
	}
	s.Error, err = parseError(headers.Get(errorHeader), outcome)
	return uint64(number), s, err
}

func parseWait(value message.Value, outcome queue.Outcome) (wait time.Duration, given bool, err error) {
	switch {
	case !value.Present() && outcome == queue.Deferred:
		return 0, false, invalidHeader(waitHeader, "defer needs it")
	case !value.Present():
		return 0, false, nil
	case outcome != queue.Failed && outcome != queue.Deferred:
		return 0, false, invalidHeader(waitHeader, "it has an effect only with retry or defer")
	}
	wait, err = schedule.Wait(waitHeader, value)
	return wait, true, err
}

func parseError(value message.Value, outcome queue.Outcome) (string, error) {
	switch text, isText := value.Text(); {
	case !value.Present():
		return "", nil
	case !isText:
		return "", invalidHeader(errorHeader, "it must be a string")
	case len(text) > queue.MaxErrorBytes:
		return "", preconditionFailed.because("invalid header '%s': it has %d bytes, and may have %d", errorHeader, len(text), queue.MaxErrorBytes)
	case text != "" && outcome == queue.Acked:
		return "", invalidHeader(errorHeader, "it has no effect with ack, which removes the message")
	default:
		return text, nil
	}
}

func invalidHeader(name, why string) error {
	return preconditionFailed.because("invalid header '%s': %s", name, why)
}
