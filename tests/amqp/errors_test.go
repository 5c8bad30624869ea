package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// A use is one thing that a client can do with a named queue or exchange.
type use func(c *harness.Client, name string) error

func TestNewNamesMayNotStartWithAmq(t *testing.T) {
	c := harness.Connect(t)
	name := "amq." + c.Name()
	detail := " name '" + name + "' contains reserved prefix 'amq.*'"
	c.WantRefused(c.DeclareQueue(name, harness.Traits{}), 403, "queue"+detail)
	c.WantRefused(c.DeclareExchange(name, "direct", harness.Traits{}), 403, "exchange"+detail)
}

func TestDefaultExchangeCannotBeManaged(t *testing.T) {
	harness.Each(t, map[string]func(*harness.Client) error{
		"declare":         func(c *harness.Client) error { return c.DeclareExchange("", "direct", harness.Traits{}) },
		"passive declare": func(c *harness.Client) error { return c.FindExchange("") },
		"delete":          func(c *harness.Client) error { return c.ExchangeDelete("", false, false) },
		"bind a queue":    func(c *harness.Client) error { return c.QueueBind(c.Queue(), "k", "", false, nil) },
		"unbind a queue":  func(c *harness.Client) error { return c.QueueUnbind(c.Queue(), "k", "", nil) },
		"bind from it":    func(c *harness.Client) error { return c.ExchangeBind(c.Exchange("direct"), "k", "", false, nil) },
		"bind to it":      func(c *harness.Client) error { return c.ExchangeBind("", "k", c.Exchange("direct"), false, nil) },
	}, func(t *testing.T, attempt func(*harness.Client) error) {
		c := harness.Connect(t)
		c.WantRefused(attempt(c), 403, "operation not permitted on the default exchange")
	})
}

func TestBuiltInExchangeCannotBeDeleted(t *testing.T) {
	c := harness.Connect(t)
	c.WantRefused(c.ExchangeDelete("amq.match", false, false), 403, "deletion of system "+c.TheExchange("amq.match")+" not allowed")
}

func TestInternalExchangeRefusesPublishers(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.ExchangeWith("fanout", harness.Traits{Internal: true})
	c.WantRefused(c.Publish(exchange, "", false, false, harness.Transient("a")), 403, "cannot publish to internal "+c.TheExchange(exchange))
}

func TestExclusiveConsumerSharesWithNobody(t *testing.T) {
	type row struct{ first, second bool }
	harness.Each(t, map[string]row{
		"exclusive first":  {true, false},
		"exclusive second": {false, true},
		"both exclusive":   {true, true},
	}, func(t *testing.T, exclusive row) {
		c := harness.Connect(t)
		queue, other := c.Queue(), c.NewChannel()
		c.Must(c.TryConsume(queue, "first", exclusive.first))
		other.WantRefused(other.TryConsume(queue, "second", exclusive.second), 403, c.TheQueue(queue)+" in exclusive use")
		c.Must(c.Cancel("first", false))
		c.Must(other.TryConsume(queue, "second", exclusive.second))
	})
}

// queueUses are the methods that need their queue to exist.
func queueUses() map[string]use {
	return map[string]use{
		"passive declare": (*harness.Client).FindQueue,
		"bind":            func(c *harness.Client, q string) error { return c.QueueBind(q, "k", "amq.direct", false, nil) },
		"consume":         func(c *harness.Client, q string) error { return c.TryConsume(q, "tag", false) },
		"purge":           func(c *harness.Client, q string) error { return harness.ErrOf(c.QueuePurge(q, false)) },
		"get": func(c *harness.Client, q string) error {
			_, _, err := c.Get(q, false)
			return err
		},
	}
}

func TestMissingQueueIsNotFound(t *testing.T) {
	harness.Each(t, queueUses(), func(t *testing.T, attempt use) {
		c := harness.Connect(t)
		missing := c.Name()
		c.WantRefused(attempt(c, missing), 404, "no "+c.TheQueue(missing))
	})
}

func TestEmptyQueueNameNeedsAnEarlierDeclare(t *testing.T) {
	uses := queueUses()
	delete(uses, "passive declare") // an empty name has another meaning there
	harness.Each(t, uses, func(t *testing.T, attempt use) {
		c := harness.Connect(t)
		c.NewChannel().Queue()
		c.WantRefused(attempt(c, ""), 404, "no previously declared queue")
	})
}

func TestMissingExchangeIsNotFound(t *testing.T) {
	harness.Each(t, map[string]use{
		"passive declare": (*harness.Client).FindExchange,
		"bind a queue":    func(c *harness.Client, x string) error { return c.QueueBind(c.Queue(), "k", x, false, nil) },
		"bind from it": func(c *harness.Client, x string) error {
			return c.ExchangeBind(c.Exchange("direct"), "k", x, false, nil)
		},
		"bind to it": func(c *harness.Client, x string) error {
			return c.ExchangeBind(x, "k", c.Exchange("direct"), false, nil)
		},
		"publish": func(c *harness.Client, x string) error {
			return c.Publish(x, "k", false, false, harness.Transient("a"))
		},
	}, func(t *testing.T, attempt use) {
		c := harness.Connect(t)
		missing := c.Name()
		c.WantRefused(attempt(c, missing), 404, "no "+c.TheExchange(missing))
	})
}

func TestExclusiveQueueIsLockedToOtherConnections(t *testing.T) {
	uses := queueUses()
	uses["declare"] = func(c *harness.Client, q string) error { return c.DeclareQueue(q, harness.Traits{Exclusive: true}) }
	uses["unbind"] = func(c *harness.Client, q string) error { return c.QueueUnbind(q, "k", "amq.direct", nil) }
	uses["delete"] = func(c *harness.Client, q string) error { return harness.ErrOf(c.QueueDelete(q, false, false, false)) }
	harness.Each(t, uses, func(t *testing.T, attempt use) {
		owner := harness.Connect(t)
		queue, stranger := owner.QueueWith(harness.Traits{Exclusive: true}), owner.NewConnection()
		owner.Bind(queue, "amq.direct", "k")
		stranger.WantLocked(attempt(stranger, queue), queue)
		harness.Must(t, attempt(owner.NewChannel(), queue))
	})
}

func TestRedeclareCannotChangeExclusivity(t *testing.T) {
	harness.Each(t, map[string]bool{"from exclusive": true, "to exclusive": false}, func(t *testing.T, exclusive bool) {
		c := harness.Connect(t)
		queue := c.QueueWith(harness.Traits{Exclusive: exclusive})
		c.WantLocked(c.DeclareQueue(queue, harness.Traits{Exclusive: !exclusive}), queue)
	})
}

func TestUnknownExchangeTypeIsRefused(t *testing.T) {
	c := harness.Connect(t)
	c.WantRefused(c.DeclareExchange(c.Name(), "pigeon", harness.Traits{}), 406, "unknown exchange type 'pigeon'")
}

func TestConditionalDeleteRefusesWhatIsStillNeeded(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("fanout")
	consumed, filled := c.BoundQueue(exchange, ""), c.QueueOf("a")
	other := c.NewChannel()
	subscription := other.MustConsume(consumed)
	c.WantRefused(harness.ErrOf(c.QueueDelete(consumed, true, false, false)), 406, c.TheQueue(consumed)+" in use")
	c.WantRefused(harness.ErrOf(c.QueueDelete(filled, false, true, false)), 406, c.TheQueue(filled)+" not empty")
	c.WantRefused(c.ExchangeDelete(exchange, true, false), 406, c.TheExchange(exchange)+" in use")

	c.Must(other.Cancel(subscription.Tag, false))
	c.WantQueue(filled, "a")
	c.Must(harness.ErrOf(c.QueueDelete(consumed, true, false, false)))
	c.Must(harness.ErrOf(c.QueueDelete(filled, false, true, false)))
	c.Must(c.ExchangeDelete(exchange, true, false))
}

func TestSettlingAnUnknownTagIsRefused(t *testing.T) {
	c := harness.Connect(t)
	for _, settle := range []func() error{
		func() error { return c.Ack(1, false) },
		func() error { return c.Ack(1, true) },
		func() error { return c.Nack(1, false, true) },
		func() error { return c.Nack(1, true, false) },
		func() error { return c.Reject(1, true) },
	} {
		// Each refusal brings a new channel, whose tags start at 1 again.
		c.WantRefused(settle(), 406, "unknown delivery tag 1")

		c.Must(c.MustGet(c.QueueOf("settled")).Ack(false))
		c.WantRefused(settle(), 406, "unknown delivery tag 1")

		c.ConsumeNoAck(c.QueueOf("no-ack")).Want("no-ack")
		c.WantRefused(settle(), 406, "unknown delivery tag 1")
	}
}

func TestExpirationMustBeADecimalCountOfMilliseconds(t *testing.T) {
	harness.Each(t, map[string]string{"word": "soon", "negative": "-1", "fraction": "1.5", "unit": "5s"}, func(t *testing.T, value string) {
		c := harness.Connect(t)
		err := c.Publish("", c.Queue(), false, false, amqp.Publishing{Expiration: value})
		c.WantRefused(err, 406, "invalid expiration '"+value+"': ...")
	})
}

func TestMessageOverSixteenMiBIsRefused(t *testing.T) {
	harness.Connect(t).WantSizeLimit(16 << 20)
}

func TestHeadersBindingNeedsAKnownXMatch(t *testing.T) {
	harness.Each(t, map[string]any{"unknown word": "most", "not a string": 1}, func(t *testing.T, match any) {
		c := harness.Connect(t)
		c.WantRefused(c.QueueBind(c.Queue(), "", c.Exchange("headers"), false, amqp.Table{"x-match": match}), 406, "...")
	})
}
