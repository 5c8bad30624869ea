package client

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// retryPause keeps a failing message from spinning where the queue may have no back-off.
	retryPause     = 100 * time.Millisecond
	settleExchange = "amq.settle"
)

var errHandlerExited = errors.New("the handler ended its goroutine")

// handle runs the handler, and settles by its result.
func (s *subscription) handle(ctx context.Context, d *amqp.Delivery) {
	delivery := decodeDelivery(d)
	if s.isBehindFailure(delivery) {
		s.giveBack(d)
		return
	}
	partition := delivery.Partition // the handler may change the delivery
	err := errHandlerExited
	r := result{outcome: outcomeRetry, cause: err}
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("panic: %v\n%s", v, debug.Stack())
			r = resultOf(err)
		}
		if err != nil && ctx.Err() == nil {
			if r.outcome != outcomeDefer {
				s.client.log.Warn("cairnmq: a handler failed", "queue", s.queue, "id", d.MessageId, "permanent", r.outcome == outcomeReject, "error", err)
			}
			if r.outcome != outcomeReject {
				s.noteFailure(partition)
				r = s.prepareRetry(ctx, r, err)
			}
		}
		if s.stopping.Err() != nil {
			s.stopFlow() // settling first would make room for one more delivery
		}
		s.settle(d, r)
	}()
	err = s.handler(ctx, delivery)
	r = resultOf(err) // here, because an error that is a nil pointer may panic too
}

// prepareRetry decides who waits before a message comes again, and ends the consumer if nobody can.
func (s *subscription) prepareRetry(ctx context.Context, r result, err error) result {
	switch {
	case s.source == wholeStream:
		s.giveUp(err)
		return result{outcome: outcomeReject}
	case r.hasWait && !s.hasJobs:
		s.giveUp(fmt.Errorf("a handler returned RetryAfter or Defer (%w): %w", err, ErrNeedsCairnMQ))
	case r.hasWait:
	case s.source == streamGroup && s.hasJobs:
		// A member handles one message at a time, so a pause here would stop its other partitions too.
		return r.after(retryPause)
	case !s.client.topology.backsOff(s.queue):
		// A wait in the broker would replace the back-off that a policy may give the queue.
		sleep(ctx, retryPause)
	}
	return r
}

// settle uses the delivery's own channel. If that has closed, nothing is sent, and
// the broker has already taken the message back.
func (s *subscription) settle(d *amqp.Delivery, r result) {
	switch {
	case r.outcome == outcomeAck:
		s.acks.add(d.DeliveryTag)
	case !s.hasJobs:
		_ = d.Reject(r.outcome != outcomeReject)
	default:
		headers := amqp.Table{"x-delivery-tag": int64(d.DeliveryTag)}
		if r.hasWait {
			headers["x-retry-in"] = milliseconds(r.wait)
		}
		if text := r.errorText(); text != "" {
			headers["x-error"] = text
		}
		s.writing.Lock()
		defer s.writing.Unlock()
		_ = s.channel.Publish(settleExchange, string(r.outcome), false, false, amqp.Publishing{Headers: headers})
	}
}
