package client

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// The broker refuses more than these, and would close the consumer's channel.
	maxErrorText = 1 << 10
	maxRetryWait = 10 * 365 * 24 * time.Hour
)

// Permanent marks a handler's error as one that a retry would not cure. The
// message is dead-lettered, or dropped if its queue has nowhere to send it.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return result{outcome: outcomeReject, cause: err}
}

// RetryAfter is a handler's result for a failure that should be retried after d, in
// place of the queue's back-off. It counts towards [Queue.MaxDeliveries]. The error
// may be nil, and the result never is. A wait is kept between zero and ten years.
//
// If the broker lacks this, the message is requeued and [Client.Consume] returns [ErrNeedsCairnMQ].
func RetryAfter(d time.Duration, err error) error {
	return result{outcome: outcomeRetry, cause: err}.after(d)
}

// Defer is [RetryAfter] for a message that has not failed, but cannot be handled
// yet, as when a partner answers 429. It does not count as a delivery, and is not logged.
func Defer(d time.Duration) error { return result{outcome: outcomeDefer}.after(d) }

// IsDeferral reports whether a handler's result comes from [Defer], and so is no failure.
func IsDeferral(err error) bool { return resultOf(err).outcome == outcomeDefer }

// outcome is a routing key of amq.settle.
type outcome string

const (
	outcomeAck    outcome = "ack"
	outcomeRetry  outcome = "retry"
	outcomeDefer  outcome = "defer"
	outcomeReject outcome = "reject"
)

// result is what a handler has asked for.
type result struct {
	outcome outcome
	cause   error // may be nil
	// Unless hasWait is set, a retry goes by the queue's back-off.
	wait    time.Duration
	hasWait bool
}

// resultOf goes by the outermost of Permanent, RetryAfter and Defer, and keeps all of the error's text.
func resultOf(err error) result {
	if err == nil {
		return result{outcome: outcomeAck}
	}
	r, marked := errors.AsType[result](err)
	if !marked {
		return result{outcome: outcomeRetry, cause: err}
	}
	if _, bare := err.(result); r.cause != nil || r.outcome == outcomeRetry && !bare { //nolint:errorlint // It asks whether anything wraps the result.
		r.cause = err
	}
	return r
}

func (r result) after(d time.Duration) result {
	r.wait, r.hasWait = min(max(d, 0), maxRetryWait), true
	return r
}

func (r result) Error() string {
	if r.cause == nil {
		return fmt.Sprintf("to be delivered again in %v", r.wait)
	}
	return r.cause.Error()
}

func (r result) Unwrap() error { return r.cause }

// errorText returns the cause as valid UTF-8 that the broker will take, or "".
func (r result) errorText() string {
	if r.cause == nil {
		return ""
	}
	// Unlike a call of Error, fmt survives an error that is a nil pointer.
	text := strings.ToValidUTF8(fmt.Sprint(r.cause), string(utf8.RuneError))
	// All that is invalid after the cut is the start of a character that it has split.
	return strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "")
}
