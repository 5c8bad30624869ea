package harness

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// MustGet takes a message without acking it, waiting for one if need be.
func (c *Client) MustGet(queue string) (d amqp.Delivery) {
	c.T.Helper()
	Eventually(c.T, func() (err error) {
		c.T.Helper()
		var found bool
		d, found, err = c.Get(queue, false)
		c.Must(err)
		if !found {
			return fmt.Errorf("queue %s is empty", queue)
		}
		return nil
	})
	return d
}

// Summary is a delivery's body, followed by * if it is flagged redelivered.
func Summary(d amqp.Delivery) string {
	if d.Redelivered {
		return string(d.Body) + "*"
	}
	return string(d.Body)
}

// Drain empties the queue and returns the summaries of what it held.
func (c *Client) Drain(queue string) (summaries []string) {
	c.T.Helper()
	for {
		d, found, err := c.Get(queue, true)
		c.Must(err)
		if !found {
			return summaries
		}
		summaries = append(summaries, Summary(d))
	}
}

// WantQueue drains the queue, which must come to hold exactly these summaries.
func (c *Client) WantQueue(queue string, want ...string) {
	c.T.Helper()
	Eventually(c.T, func() error {
		if n := c.Inspect(queue).Messages; n < len(want) {
			return fmt.Errorf("queue %s holds %d messages, want %q", queue, n, want)
		}
		return nil
	})
	if got := c.Drain(queue); !slices.Equal(got, want) {
		c.T.Fatalf("queue %s held %q, want %q", queue, got, want)
	}
}

func (c *Client) Inspect(queue string) amqp.Queue {
	c.T.Helper()
	state, err := c.QueueDeclarePassive(queue, false, false, false, false, nil)
	c.Must(err)
	return state
}

func (c *Client) WantReady(queue string, want int) {
	c.T.Helper()
	Eventually(c.T, func() error {
		if got := c.Inspect(queue).Messages; got != want {
			return fmt.Errorf("queue %s has %d ready messages, want %d", queue, got, want)
		}
		return nil
	})
}

// Consumer is a subscription that a test reads deliveries from.
type Consumer struct {
	t          *testing.T
	Tag        string
	Deliveries <-chan amqp.Delivery
}

func (c *Client) MustConsume(queue string) Consumer {
	c.T.Helper()
	return c.Subscribe(queue, false, nil)
}

func (c *Client) ConsumeNoAck(queue string) Consumer {
	c.T.Helper()
	return c.Subscribe(queue, true, nil)
}

func (c *Client) Subscribe(queue string, noAck bool, args amqp.Table) Consumer {
	c.T.Helper()
	tag := rand.Text()
	deliveries, err := c.Consume(queue, tag, noAck, false, false, false, args)
	c.Must(err)
	return Consumer{c.T, tag, deliveries}
}

func (c *Client) TryConsume(queue, tag string, exclusive bool) error {
	return ErrOf(c.Consume(queue, tag, false, exclusive, false, false, nil))
}

func (c *Client) Prefetch(count int) {
	c.T.Helper()
	c.Must(c.Qos(count, 0, false))
}

// Want takes the next deliveries, which must have these summaries, and returns
// the last of them.
func (s Consumer) Want(summaries ...string) (last amqp.Delivery) {
	s.t.Helper()
	for _, want := range summaries {
		last = Receive(s.t, s.Deliveries)
		Equal(s.t, "delivery", Summary(last), want)
	}
	return last
}

func (c *Client) RejectNext(queue string) {
	c.T.Helper()
	c.Must(c.MustGet(queue).Reject(false))
}

// Death is an x-death entry without its time.
func Death(queue, reason string, count int64, exchange, key string) amqp.Table {
	return amqp.Table{"queue": queue, "reason": reason, "count": count, "exchange": exchange, "routing-keys": []any{key}}
}

// WantDeaths checks x-death, newest first, and takes the times out of it.
func WantDeaths(t *testing.T, d amqp.Delivery, want ...any) {
	t.Helper()
	got, _ := d.Headers["x-death"].([]any)
	for _, entry := range got {
		table, _ := entry.(amqp.Table)
		if when, _ := table["time"].(time.Time); time.Since(when).Abs() > time.Hour {
			t.Fatalf("x-death entry %#v has no recent timestamp", entry)
		}
		delete(table, "time")
	}
	Equal(t, "x-death", got, want)
}

func (c *Client) WantConsumerCount(queue string, want int) {
	c.T.Helper()
	Eventually(c.T, func() error {
		if got := c.Inspect(queue).Consumers; got != want {
			return fmt.Errorf("%d consumers, want %d", got, want)
		}
		return nil
	})
}

func (c *Client) ReadFrom(stream string, offset any) Consumer {
	c.T.Helper()
	c.Prefetch(100)
	return c.Subscribe(stream, false, amqp.Table{"x-stream-offset": offset})
}

func (c *Client) Join(stream, group string) Consumer {
	c.T.Helper()
	c.Prefetch(100)
	return c.Subscribe(stream, false, amqp.Table{"x-consumer-group": group, "x-stream-offset": "first"})
}

// Moment and Never are times in milliseconds, as AMQP gives them.
const (
	Moment = 100
	Never  = 3_600_000
)

// Outlast returns once that much time has passed on the broker's own clock.
func (c *Client) Outlast(millis int) {
	c.T.Helper()
	expired := c.Queue()
	c.Send(c.DyingQueue(expired, TTL(millis+1)), "marker")
	c.WantQueue(expired, "marker")
}
