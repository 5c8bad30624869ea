package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// connectionEndings are the ways in which a client can leave.
func connectionEndings() map[string]func(*harness.Client) error {
	return map[string]func(*harness.Client) error{
		"connection closed": func(c *harness.Client) error { return c.Conn.Close() },
		"socket dropped":    func(c *harness.Client) error { return c.Socket.Close() },
	}
}

// channelEndings add those that end one channel only.
func channelEndings() map[string]func(*harness.Client) error {
	endings := connectionEndings()
	endings["channel closed"] = (*harness.Client).Close
	endings["channel failed"] = func(c *harness.Client) error { return c.Ack(999, false) }
	return endings
}

func TestDeletingAQueueRemovesItsMessagesAndBindings(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("fanout")
	queue := c.BoundQueue(exchange, "")
	c.MustPublish(exchange, "", harness.Persistent("before"))
	c.Must(harness.ErrOf(c.QueueDelete(queue, false, false, false)))
	c.Must(c.DeclareQueue(queue, harness.Traits{}))
	c.MustPublish(exchange, "", harness.Persistent("after"))
	c.WantQueue(queue)
}

func TestDeletingAnExchangeRemovesBindingsToAndFromIt(t *testing.T) {
	c := harness.Connect(t)
	source, exchange := c.Exchange("fanout"), c.Exchange("fanout")
	c.BindExchange(exchange, source, "")
	old := c.BoundQueue(exchange, "")
	c.Must(c.ExchangeDelete(exchange, false, false))
	c.Must(c.DeclareExchange(exchange, "fanout", harness.Traits{}))
	fresh := c.BoundQueue(exchange, "")
	c.MustPublish(source, "", harness.Persistent("through the source"))
	c.MustPublish(exchange, "", harness.Persistent("direct"))
	c.WantQueue(old)
	c.WantQueue(fresh, "direct")
}

func TestDeletingAQueueCancelsItsConsumersAndFreesTheirTags(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.Queue()
	w.Send(harness.BasicConsume.On(1, 0, queue, "tag", harness.Bits(), harness.Long()))
	w.Want(1, harness.BasicConsumeOk)
	c.Must(harness.ErrOf(c.QueueDelete(queue, false, false, false)))
	harness.Equal(t, "tag and no-wait", w.Want(1, harness.BasicCancel).Rest, harness.Pack("tag", harness.Bits(1)))
	w.Send(harness.BasicConsume.On(1, 0, c.Queue(), "tag", harness.Bits(), harness.Long()))
	w.Want(1, harness.BasicConsumeOk)
}

func TestSettlingADeletedQueuesMessageDoesNothing(t *testing.T) {
	harness.Each(t, map[string]func(amqp.Delivery) error{
		"ack":     func(d amqp.Delivery) error { return d.Ack(false) },
		"requeue": func(d amqp.Delivery) error { return d.Reject(true) },
		"reject":  func(d amqp.Delivery) error { return d.Reject(false) },
	}, func(t *testing.T, settle func(amqp.Delivery) error) {
		c := harness.Connect(t)
		queue := c.QueueOf("old")
		old := c.MustGet(queue)
		c.Must(harness.ErrOf(c.QueueDelete(queue, false, false, false)))
		c.Must(c.DeclareQueue(queue, harness.Traits{}))
		c.Send(queue, "new")
		c.Must(settle(old))
		c.WantQueue(queue, "new")
	})
}

func TestAckForADeletedQueueSparesItsSuccessorsUnackedMessage(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ mistakes one delivery for the other")
	c := harness.Connect(t)
	queue := c.QueueOf("old")
	old := c.MustGet(queue)
	c.Must(harness.ErrOf(c.QueueDelete(queue, false, false, false)))
	c.Must(c.DeclareQueue(queue, harness.Traits{}))
	c.Send(queue, "new")
	fresh := c.MustGet(queue)
	c.Must(old.Ack(false))
	c.Must(fresh.Reject(true))
	c.WantQueue(queue, "new*")
}

func TestExclusiveQueueLivesAsLongAsItsConnection(t *testing.T) {
	harness.Each(t, connectionEndings(), func(t *testing.T, end func(*harness.Client) error) {
		c := harness.Connect(t)
		for _, is := range []harness.Traits{{Exclusive: true}, {Exclusive: true, Transient: true}} {
			owner := c.NewConnection()
			first := owner.NewChannel()
			queue := first.QueueWith(is)
			c.Must(first.Cancel(first.MustConsume(queue).Tag, false))
			c.Must(first.Close())
			c.Send(queue, "anyone may publish")
			owner.WantQueue(queue, "anyone may publish")
			c.Must(end(owner))
			c.WantGone((*harness.Client).FindQueue, queue)
		}
	})
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	endings := channelEndings()
	endings["cancelled"] = func(c *harness.Client) error { return c.Cancel("last", false) }
	harness.Each(t, endings, func(t *testing.T, end func(*harness.Client) error) {
		c := harness.Connect(t)
		queue, other := c.QueueWith(harness.Traits{AutoDelete: true}), c.NewConnection()
		c.Must(other.TryConsume(queue, "last", false))
		c.Must(c.Cancel(c.MustConsume(queue).Tag, false))
		harness.Equal(t, "consumers", c.Inspect(queue).Consumers, 1)
		c.Must(end(other))
		c.WantGone((*harness.Client).FindQueue, queue)
	})
}

func TestAutoDeleteQueueStaysIfItNeverHadAConsumer(t *testing.T) {
	c := harness.Connect(t)
	other := c.NewConnection()
	queue := other.QueueWith(harness.Traits{AutoDelete: true})
	other.Send(queue, "a")
	other.MustGet(queue)
	c.Must(other.Conn.Close())
	c.WantQueue(queue, "a*")
}

func TestAutoDeleteExchangeGoesWithItsLastOutgoingBinding(t *testing.T) {
	harness.Each(t, map[string]func(c *harness.Client, exchange, queue string) error{
		"unbound": func(c *harness.Client, x, q string) error { return c.QueueUnbind(q, "k", x, nil) },
		"queue deleted": func(c *harness.Client, _, q string) error {
			return harness.ErrOf(c.QueueDelete(q, false, false, false))
		},
	}, func(t *testing.T, remove func(*harness.Client, string, string) error) {
		c := harness.Connect(t)
		exchange := c.ExchangeWith("direct", harness.Traits{AutoDelete: true})
		c.BindExchange(exchange, c.Exchange("direct"), "incoming")
		first, last := c.BoundQueue(exchange, "k"), c.BoundQueue(exchange, "k")
		c.Must(remove(c, exchange, first))
		c.Must(c.FindExchange(exchange))
		c.Must(remove(c, exchange, last))
		c.WantGone((*harness.Client).FindExchange, exchange)
	})
}

func TestAutoDeletionCascadesUpAChainOfExchanges(t *testing.T) {
	c := harness.Connect(t)
	is := harness.Traits{AutoDelete: true}
	outer, inner, queue := c.ExchangeWith("fanout", is), c.ExchangeWith("fanout", is), c.QueueWith(is)
	c.BindExchange(inner, outer, "")
	c.Bind(queue, inner, "")
	c.Must(c.Cancel(c.MustConsume(queue).Tag, false))
	c.WantGone((*harness.Client).FindExchange, inner)
	c.WantGone((*harness.Client).FindExchange, outer)
}
