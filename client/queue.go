package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Queue holds messages until they are settled. Only Name is required.
type Queue struct {
	Name string
	// TTL is how long a message may wait before it is dead-lettered.
	TTL time.Duration
	// Retry makes a failed message wait before its next delivery. It needs CairnMQ.
	Retry Retry
	// MaxDeliveries dead-letters a message that has failed this many times.
	MaxDeliveries int
	// Dead letters are published to DeadLetterExchange with DeadLetterKey, or
	// with their own key if that is empty. So DeadLetterKey alone names a queue.
	// With neither, they are dropped.
	DeadLetterExchange string
	DeadLetterKey      string

	// The fields from here to MessageDeduplication need CairnMQ. Each is the argument
	// of the same name, such as x-key-concurrency, and is off while it is zero.

	// KeyConcurrency is how many messages of one key may be out at once, over all
	// consumers. With 1 they are handled strictly in order, also through retries.
	KeyConcurrency int
	// KeyFair makes keys take turns, so that the backlog of one delays no other.
	KeyFair bool
	// KeyFrom is "routing-key" or "header:NAME". By default a message's key is its [Message.PartitionKey].
	KeyFrom string
	// RateLimit is the most deliveries in a RatePeriod, which is a second by default, and
	// KeyRateLimit the most for each key. They are evenly spaced, except that RateBurst
	// may go at once after a quiet time.
	RateLimit, KeyRateLimit int
	RatePeriod              time.Duration
	RateBurst               int
	// MaxConcurrency is how many messages may be out at once, over all consumers.
	MaxConcurrency int
	// DeduplicationWindow drops a message if one with its id entered less than this long
	// ago. The id is [Message.DeduplicationID], or else [Message.ID].
	DeduplicationWindow time.Duration
	// MessageDeduplication drops a message while one with its DeduplicationID is in the queue.
	MessageDeduplication bool

	// Arguments has any others, such as x-max-length. Where one is the same as a
	// field's, it wins.
	Arguments map[string]any
}

// Retry is a back-off whose waits double from Min up to Max. A zero Max is no limit.
type Retry struct {
	Min, Max time.Duration
	// JitterPercent lengthens each wait at random by up to this much, from 0 to 100.
	JitterPercent int
}

func (q Queue) declaration() (declaration, error) {
	arguments, size, err := encodeTable(q.arguments())
	switch {
	case q.Name == "":
		err = errors.New("it needs a name")
	case q.MaxDeliveries < 0:
		err = errors.New("MaxDeliveries is negative")
	case q.Retry != Retry{} && q.Retry.Min <= 0:
		err = errors.New("Retry.Min must be above zero")
	}
	return declaration{
		subject: queueSubject(q.Name), argumentsSize: size, backsOff: q.Retry != Retry{}, needsJobs: len(q.jobArguments()) > 0,
		call: func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclare(q.Name, durable, false, false, false, arguments)
			return err
		},
	}, cmp.Or(err, checkNames("the name", q.Name))
}

func queueSubject(name string) string { return fmt.Sprintf("queue %q", name) }

func (q Queue) arguments() map[string]any {
	arguments := q.jobArguments()
	set := func(wanted bool, name string, value any) {
		if wanted {
			arguments[name] = value
		}
	}
	set(q.TTL != 0, "x-message-ttl", milliseconds(q.TTL))
	set(q.Retry.Min != 0, "x-delayed-retry-type", "all")
	set(q.Retry.Min != 0, "x-delayed-retry-backoff", "exponential")
	set(q.Retry.Min != 0, "x-delayed-retry-min", milliseconds(q.Retry.Min))
	set(q.Retry.Max != 0, "x-delayed-retry-max", milliseconds(q.Retry.Max))
	set(q.Retry.JitterPercent != 0, "x-delayed-retry-jitter", q.Retry.JitterPercent)
	set(q.MaxDeliveries != 0, "x-delivery-limit", q.MaxDeliveries-1)
	set(q.DeadLetterExchange != "" || q.DeadLetterKey != "", "x-dead-letter-exchange", q.DeadLetterExchange)
	set(q.DeadLetterKey != "", "x-dead-letter-routing-key", q.DeadLetterKey)
	maps.Copy(arguments, q.Arguments)
	return arguments
}

func (q Queue) jobArguments() map[string]any {
	arguments := map[string]any{
		"x-key-concurrency": q.KeyConcurrency, "x-key-fair": q.KeyFair, "x-key-from": q.KeyFrom, "x-key-rate-limit": q.KeyRateLimit,
		"x-rate-limit": q.RateLimit, "x-rate-period": milliseconds(q.RatePeriod), "x-rate-burst": q.RateBurst, "x-max-concurrency": q.MaxConcurrency,
		"x-deduplication-window": milliseconds(q.DeduplicationWindow), "x-message-deduplication": q.MessageDeduplication,
	}
	maps.DeleteFunc(arguments, func(_ string, value any) bool { return reflect.ValueOf(value).IsZero() })
	return arguments
}
