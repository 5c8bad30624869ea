package front

import (
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// Blocked says why the broker takes no messages at present.
type Blocked struct {
	// Reason is in RabbitMQ's words, such as "low on memory".
	Reason string
	// Cleared is closed when it takes them again.
	Cleared <-chan struct{}
}

func (b *Blocked) Error() string {
	return "the broker is " + b.Reason + " and takes no messages: try again later"
}

// AdmitPublisher returns nil if a client may publish now. Otherwise a lasting
// connection ends its burst and stops reading until that clears, and a request is refused.
func AdmitPublisher(shortage *alarm.Alarm) *Blocked {
	cleared := shortage.Raised()
	if cleared == nil {
		return nil
	}
	return &Blocked{Reason: shortage.Reason(), Cleared: cleared}
}

// ErrTooHeavy refuses messages that would together add too much to the broker.
var ErrTooHeavy = errors.New("the messages are too many to publish at once")

// MessageError is the broker's refusal of one of several messages.
type MessageError struct {
	Index int
	error
}

func (e *MessageError) Unwrap() error { return e.error }

// PublishAll publishes the messages of one request, and returns when they are on disk. They survive a crash together,
// and if one is refused with an error, none is published. Several may weigh up to a limit, counting each queue's copy.
func PublishAll(b *broker.Broker, session *broker.Session, messages []message.Message, limit int64) ([]broker.Published, error) {
	// There is one batch, so that nothing changes between the checks and the publishes.
	batch := session.NewBatch()
	defer batch.End()
	if err := batch.Pace(); err != nil {
		return nil, err
	}
	batch.Screen(messages...)
	if err := weigh(batch, messages, limit); err != nil {
		return nil, err
	}
	results := make([]broker.Published, len(messages))
	var latest broker.Ticket
	var confirmed int64
	for i, m := range messages {
		const mandatory = true                      // so that a delayed message with no route is reported now, not dropped later
		results[i], _ = batch.Publish(m, mandatory) // weigh has found no error
		latest = latest.Max(results[i].Ticket)
		if !results[i].Refused {
			confirmed++
		}
	}
	batch.End()
	if err := b.Wait(latest); err != nil {
		return nil, err
	}
	session.CountConfirms(confirmed)
	return results, nil
}

func weigh(batch *broker.Batch, messages []message.Message, limit int64) error {
	var total int64
	for i, m := range messages {
		weight, err := batch.Weigh(m)
		if err != nil {
			return &MessageError{i, err}
		}
		total += weight
		if total > limit && i > 0 {
			return ErrTooHeavy
		}
	}
	return nil
}
