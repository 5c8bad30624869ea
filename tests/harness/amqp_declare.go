package harness

import (
	"errors"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Traits holds what a declaration says besides the name and an exchange's type.
type Traits struct {
	Transient, AutoDelete, Exclusive, Internal bool
	Args                                       amqp.Table
}

func (c *Client) DeclareQueue(name string, is Traits) error {
	return ErrOf(c.QueueDeclare(name, !is.Transient, is.AutoDelete, is.Exclusive, false, is.Args))
}

func (c *Client) DeclareExchange(name, kind string, is Traits) error {
	return c.ExchangeDeclare(name, kind, !is.Transient, is.AutoDelete, is.Internal, false, is.Args)
}

func (c *Client) Queue() string {
	c.T.Helper()
	return c.QueueWith(Traits{})
}

func (c *Client) QueueWith(is Traits) string {
	c.T.Helper()
	name := c.Name()
	c.Must(c.DeclareQueue(name, is))
	return name
}

// QueueOf returns a new queue that holds the given messages.
func (c *Client) QueueOf(bodies ...string) string {
	c.T.Helper()
	queue := c.Queue()
	c.Send(queue, bodies...)
	return queue
}

// BoundQueue returns a new queue with a binding for each key.
func (c *Client) BoundQueue(exchange string, keys ...string) string {
	c.T.Helper()
	queue := c.Queue()
	for _, key := range keys {
		c.Bind(queue, exchange, key)
	}
	return queue
}

// DyingQueue returns a new queue that dead-letters straight into target.
func (c *Client) DyingQueue(target string, more amqp.Table) string {
	c.T.Helper()
	args := amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target}
	maps.Copy(args, more)
	return c.QueueWith(Traits{Args: args})
}

func (c *Client) Exchange(kind string) string {
	c.T.Helper()
	return c.ExchangeWith(kind, Traits{})
}

func (c *Client) ExchangeWith(kind string, is Traits) string {
	c.T.Helper()
	name := c.Name()
	c.Must(c.DeclareExchange(name, kind, is))
	return name
}

func (c *Client) Bind(queue, exchange, key string) {
	c.T.Helper()
	c.Must(c.QueueBind(queue, key, exchange, false, nil))
}

func (c *Client) BindExchange(destination, source, key string) {
	c.T.Helper()
	c.Must(c.ExchangeBind(destination, key, source, false, nil))
}

func (c *Client) FindQueue(name string) error {
	return ErrOf(c.QueueDeclarePassive(name, false, false, false, false, nil))
}

func (c *Client) FindExchange(name string) error {
	return c.ExchangeDeclarePassive(name, "", false, false, false, false, nil)
}

// WantGone waits until find, which is FindQueue or FindExchange, answers 404.
func (c *Client) WantGone(find func(*Client, string) error, name string) {
	c.T.Helper()
	Eventually(c.T, func() error {
		probe := c.NewChannel()
		if err := find(probe, name); ReplyCode(err) != amqp.NotFound {
			return errors.Join(fmt.Errorf("%s is still there", name), err, probe.Close())
		}
		return nil
	})
}

// DeadLetteringTo returns a new queue that keeps a dead letter's routing key.
func (c *Client) DeadLetteringTo(exchange string) string {
	c.T.Helper()
	return c.QueueWith(WithArg("x-dead-letter-exchange", exchange))
}

func WithArg(name string, value any) Traits { return Traits{Args: amqp.Table{name: value}} }

const NoDelays = "RabbitMQ 4.2 has no delays of its own"

func (c *Client) DelayedExchange() string {
	c.T.Helper()
	return c.ExchangeWith("x-delayed-message", WithArg("x-delayed-type", "direct"))
}

func Limit(length int, overflow string) amqp.Table {
	return amqp.Table{"x-max-length": length, "x-overflow": overflow}
}

// WantExpired watches a queue by publishing, which unlike a passive declare does not renew it.
func (c *Client) WantExpired(queue string) {
	c.T.Helper()
	for deadline := time.Now().Add(Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		probe := c.PlainChannel()
		returns := probe.NotifyReturn(make(chan amqp.Return, 1))
		c.Must(probe.Confirm(false))
		// A queue that expires under a message may nack it.
		confirm, err := probe.PublishWithDeferredConfirm("", queue, true, false, Transient("probe"))
		c.Must(err)
		confirm.Wait()
		returned := len(returns) > 0
		c.Must(probe.Close())
		if returned {
			return
		}
	}
	c.T.Fatalf("queue %s never expired", queue)
}

// WithAlternate returns a new direct exchange that falls back on alternate.
func (c *Client) WithAlternate(alternate string) string {
	c.T.Helper()
	return c.ExchangeWith("direct", WithArg("alternate-exchange", alternate))
}

func StreamOf(more amqp.Table) Traits {
	args := amqp.Table{"x-queue-type": "stream"}
	maps.Copy(args, more)
	return Traits{Args: args}
}

// Stream returns a new stream that holds the given messages.
func (c *Client) Stream(bodies ...string) string {
	c.T.Helper()
	name := c.QueueWith(StreamOf(nil))
	c.Send(name, bodies...)
	return name
}

func TTL(millis int) amqp.Table { return amqp.Table{"x-message-ttl": millis} }
