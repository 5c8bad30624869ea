// Package dlx decides what becomes of a message that a queue gives up on: it
// extends the x-death history, readdresses the message and detects cycles. It
// also works out how long a message that was given back waits for its retry.
//
// It takes no locks, reads no clock and does no I/O; the broker carries out the
// move. It is a part of the broker, not for import from outside this module.
package dlx

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Reason is why a queue gave up on a message, as x-death words it.
type Reason string

// The reasons.
const (
	Rejected      Reason = "rejected"
	Expired       Reason = "expired"
	MaxLen        Reason = "maxlen"
	DeliveryLimit Reason = "delivery_limit"
)

// Target is where a queue sends its dead letters. Without HasKey they keep
// their routing keys.
type Target struct {
	Exchange, Key string
	HasKey        bool
	// AtLeastOnce keeps a letter that finds no queue, or a full one.
	AtLeastOnce bool
}

// Letter returns the message to republish for one that died in a queue at now,
// in Unix nanoseconds. It has no expiration, which would only kill it again.
func Letter(m message.Message, queue string, reason Reason, to Target, now int64) message.Message {
	queueName, why, exchange := message.String(queue), message.String(string(reason)), message.String(m.Exchange())
	fields := []message.Field{
		{Name: historyHeader, Value: extendHistory(m, queueName, why, now/int64(time.Second))},
		{Name: "x-last-death-queue", Value: queueName},
		{Name: "x-last-death-reason", Value: why},
		{Name: "x-last-death-exchange", Value: exchange},
		{Name: "x-first-death-queue", Value: queueName},
		{Name: "x-first-death-reason", Value: why},
		{Name: "x-first-death-exchange", Value: exchange},
	}
	if m.DeadLettered() {
		const firstDeathFields = 3
		fields = fields[:len(fields)-firstDeathFields]
	}
	return address(m, m.Properties().Without(message.Expiration).WithHeaders(m.Headers().With(fields...)), to)
}

// Readdress returns a letter that found no queue, for another try at a target
// that may have changed. It adds no death.
func Readdress(letter message.Message, to Target) message.Message {
	return address(letter, letter.Properties(), to)
}

func address(m message.Message, properties message.Properties, to Target) message.Message {
	key := m.Key()
	if to.HasKey {
		key = to.Key
	}
	letter := message.NewDeadLetter(to.Exchange, key, properties, m.Body())
	// As in RabbitMQ, the target's key replaces all keys, yet the CC header stays.
	if (to.HasKey || m.KeyAlone()) && m.Headers().Get("CC").Present() {
		return letter.WithKeyAlone()
	}
	return letter
}

// Cycles reports whether a letter's copy for this queue must be dropped: it has
// died there before, and no consumer has rejected it then or since. A loop that
// a consumer takes part in is a retry; any other would spin for ever.
//
// SQS has no rejection: its consumers give up on a message by using up its receives.
func Cycles(letter message.Message, queue string) bool {
	for item := range history(letter).Items() {
		death, _ := item.Table()
		reason := death.Get(reasonField)
		if reason == message.String(string(Rejected)) || reason == message.String(string(DeliveryLimit)) && Receives(letter) > 0 {
			return false
		}
		if death.Get(queueField) == message.String(queue) {
			return true
		}
	}
	return false
}
