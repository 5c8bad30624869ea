package queue

import (
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Filter picks the messages that meet all of its conditions. The zero Filter has none, and picks all.
type Filter struct {
	MessageID string
	// RoutingKey is a pointer, because a key may be empty.
	RoutingKey *string
	Headers    []HeaderMatch
	// Contains is looked for in the body, byte for byte.
	Contains string
	// Reason is that of the last death in the x-death header, whoever wrote it.
	Reason dlx.Reason
	// OlderThan and NewerThan bound the time since the message entered its queue.
	OlderThan, NewerThan time.Duration
	// DeadLettered picks those that this broker has dead-lettered.
	DeadLettered bool
}

// HeaderMatch asks for a header that has a value. A number or a boolean is compared as it is written.
type HeaderMatch struct{ Name, Value string }

// IsZero reports whether the filter asks for nothing, and so picks every message.
func (f *Filter) IsZero() bool { return reflect.ValueOf(*f).IsZero() }

// Matches reports whether the filter picks a message. Times are in Unix nanoseconds.
func (f *Filter) Matches(m message.Message, enteredAt, now int64) bool {
	switch age := time.Duration(now - enteredAt); {
	case f.OlderThan != 0 && age < f.OlderThan,
		f.NewerThan != 0 && age >= f.NewerThan,
		f.DeadLettered && !m.DeadLettered(),
		f.MessageID != "" && m.Properties().Get(message.MessageID) != f.MessageID,
		f.RoutingKey != nil && m.FullKey() != *f.RoutingKey && m.Key() != *f.RoutingKey,
		f.Reason != "" && lastReason(m) != f.Reason:
		return false
	}
	for _, header := range f.Headers {
		if !header.matches(m.Headers().Get(header.Name)) {
			return false
		}
	}
	return strings.Contains(m.Body(), f.Contains)
}

func lastReason(m message.Message) dlx.Reason {
	death, _ := dlx.ClaimedDeath(m)
	return death.Reason
}

func (h HeaderMatch) matches(value message.Value) bool {
	if text, ok := value.Text(); ok {
		return text == h.Value
	}
	if n, ok := value.Int(); ok {
		return strconv.FormatInt(n, 10) == h.Value
	}
	if seconds, ok := value.Timestamp(); ok {
		return strconv.FormatInt(seconds, 10) == h.Value
	}
	if truth, ok := value.Bool(); ok {
		return strconv.FormatBool(truth) == h.Value
	}
	number, isFloat := value.Float()
	if !isFloat {
		return false
	}
	bits := 64
	if value.Tag() == message.TagFloat32 {
		bits = 32
	}
	wanted, err := strconv.ParseFloat(h.Value, bits)
	return err == nil && wanted == number
}
