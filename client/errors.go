package client

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Match these with [errors.Is].
var (
	// ErrUnroutable means that no queue matched a message, so it was dropped.
	ErrUnroutable = errors.New("no queue matches")
	// ErrRefused means that a queue did not take a message, as a full one may
	// not. Other queues that match have their copies.
	ErrRefused = errors.New("a queue refused the message")
	// ErrOutcomeUnknown means that a message was sent, and the connection or the
	// context ended before the answer. Sending it again may make a duplicate,
	// unless the queue has a [Queue.DeduplicationWindow].
	ErrOutcomeUnknown = errors.New("the broker may or may not have the message")
	// ErrNotFound means that an exchange, a queue, a stream or a group does not exist.
	ErrNotFound = errors.New("not found")
	// ErrLeaseLost means that a lease has lapsed, was already settled, or is from
	// before a restart. The call changed nothing.
	ErrLeaseLost = errors.New("the lease is lost")
	// ErrInterrupted means that a stream was being read without a group, and the
	// connection was lost or the stream deleted.
	ErrInterrupted = errors.New("the subscription ended, and without a group it has no position to go on from")
	// ErrNeedsCairnMQ means that the broker lacks the feature: it is of another
	// kind, or an older release of CairnMQ.
	ErrNeedsCairnMQ = errors.New("the broker is not CairnMQ, or is too old for this")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("the client is closed")
)

// errDisconnected asks for another try on the next connection.
var errDisconnected = errors.New("the connection was lost")

// explain translates the failure of a call on one of the connection's channels.
// The types of amqp091-go stay out of the result, and so out of the API.
func (conn *connection) explain(err error) error {
	if err == nil {
		return nil
	}
	exception, ok := errors.AsType[*amqp.Error](err)
	switch {
	case ok && exception.Server && exception.Code == amqp.NotFound:
		return fmt.Errorf("%w: %s", ErrNotFound, exception.Reason)
	case ok && exception.Server && exception.Code != amqp.ConnectionForced:
		return errors.New(exception.Reason)
	case errors.Is(err, amqp.ErrChannelMax):
		return fmt.Errorf("all %d channels of the connection are in use", conn.Config.ChannelMax)
	default:
		return errDisconnected
	}
}
