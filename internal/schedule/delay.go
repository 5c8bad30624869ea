package schedule

import (
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// The headers that ask for a delay.
const (
	// DeliverIn and DeliverAt work on any exchange.
	DeliverIn = "x-deliver-in"
	DeliverAt = "x-deliver-at"
	// Delay works where a message reaches an x-delayed-message exchange.
	Delay = "x-delay"
)

const maxDelay = message.MaxMillis * int64(time.Millisecond)

// Due returns the time that a message's DeliverIn or DeliverAt header asks for,
// or now if that has passed.
func Due(in, at message.Value, now int64) (int64, error) {
	if in.Present() && at.Present() {
		return 0, fault.Precondition.Errorf("invalid message: it has both headers '%s' and '%s'; choose one", DeliverIn, DeliverAt)
	}
	if in.Present() {
		return DueAfter(DeliverIn, in, now)
	}
	millis, ok := at.UnixMillis()
	switch {
	case !ok:
		return 0, invalid(DeliverAt, "expected Unix milliseconds or a timestamp, got %s", at)
	case millis > float64((now+maxDelay)/int64(time.Millisecond)):
		return 0, invalid(DeliverAt, "%.0f Unix milliseconds is more than ten years from now", millis)
	}
	return max(int64(max(millis, 0))*int64(time.Millisecond), now), nil
}

// DueAfter returns the time that a header of milliseconds asks for, or now if they are not above zero.
func DueAfter(header string, value message.Value, now int64) (int64, error) {
	millis, ok := value.Millis()
	switch {
	case !ok:
		return 0, invalid(header, "expected a number of milliseconds, got %s", value)
	case millis > message.MaxMillis:
		return 0, invalid(header, "%s is more than ten years, %d", value, message.MaxMillis)
	}
	return now + int64(max(millis, 0))*int64(time.Millisecond), nil
}

func invalid(header, format string, args ...any) error {
	return fault.Precondition.Errorf("invalid header '%s': %s", header, fmt.Sprintf(format, args...))
}

// WithoutDelivery removes DeliverIn and DeliverAt, so that a consumer which
// publishes the message again does not delay it again.
func WithoutDelivery(m message.Message) message.Message {
	return m.WithHeaders(message.Field{Name: DeliverIn}, message.Field{Name: DeliverAt})
}

// WithDelaySpent negates the Delay header of a message that waits from now until due.
// The value is narrow, since pika reads a 64-bit one as unsigned.
func WithDelaySpent(m message.Message, due, now int64) message.Message {
	return m.WithHeaders(message.Field{Name: Delay, Value: message.NarrowInt((now - due) / int64(time.Millisecond))})
}
