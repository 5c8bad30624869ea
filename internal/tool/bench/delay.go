package bench

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	delayRate = 2000
	// Every delay from minDelay up to maxDelay has four digits in
	// milliseconds, so one template serves for all expirations.
	minDelay = time.Second
	maxDelay = 10 * time.Second
)

func measureDelay(r *run) (Result, error) {
	queue := r.topology.queue()
	f := durable.toQueue(queue).paced(cmp.Or(r.Rate, delayRate), r.Duration)
	f.maxDelay = maxDelay
	putMilliseconds := binary.BigEndian.PutUint64
	switch r.DelayBy {
	case "ttl":
		f.key = r.queueThatExpiresInto(queue)
		f.placeholder, putMilliseconds = "????", putDigits
		f.properties = f.properties.WithText(message.Expiration, f.placeholder)
	case "x-delay":
		f.exchange = r.topology.exchange("x-delayed-message", field("x-delayed-type", message.String("direct")))
		r.topology.bind(queue, f.exchange, f.key)
		f.addIntegerHeader("x-delay")
	case "x-deliver-in":
		f.addIntegerHeader("x-deliver-in")
	default:
		return Result{}, fmt.Errorf("cannot delay by %q: choose from ttl, x-delay, x-deliver-in", r.DelayBy)
	}
	f.vary = func(placeholder []byte, _ uint64) time.Duration {
		delay := (minDelay + rand.N(maxDelay-minDelay)).Truncate(time.Millisecond)
		putMilliseconds(placeholder, uint64(delay.Milliseconds()))
		return delay
	}
	return r.stream(f)
}

func (r *run) queueThatExpiresInto(queue string) string {
	return r.topology.queue(field("x-dead-letter-exchange", message.String("")), field("x-dead-letter-routing-key", message.String(queue)))
}

// measureExpiry writes a backlog whose messages expire at random times of one period, and times their dead letters.
func measureExpiry(r *run) (Result, error) {
	if r.Delay+r.Spread >= releaseHorizon {
		return Result{}, fmt.Errorf("expiry waits for its messages, so its delay and spread must come to less than %v", releaseHorizon)
	}
	queue := r.topology.queue()
	f := durable.toQueue(queue)
	f.key, f.count, f.maxDelay = r.queueThatExpiresInto(queue), r.Messages, r.Delay+r.Spread+1
	f.placeholder = "??????"
	f.properties = f.properties.WithText(message.Expiration, f.placeholder)
	first := time.Now().Add(r.Delay)
	f.vary = func(placeholder []byte, _ uint64) time.Duration {
		ttl := max(time.Until(first)+rand.N(r.Spread+1), 0).Truncate(time.Millisecond)
		putDigits(placeholder, uint64(ttl.Milliseconds()))
		return ttl
	}
	return r.stream(f)
}

// addIntegerHeader gives the messages a header whose 64-bit value is the placeholder.
func (f *flow) addIntegerHeader(name string) {
	f.placeholder = string(binary.BigEndian.AppendUint64(nil, math.MaxInt64))
	f.properties = f.properties.WithHeaders(message.NewTable(field(name, message.Int(math.MaxInt64))))
}
