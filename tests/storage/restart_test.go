package storage

import (
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestDurableTopologySurvivesARestart(t *testing.T) {
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		alternate, headers := c.Exchange("fanout"), c.ExchangeWith("headers", harness.Traits{Internal: true})
		fallsBack, patient := harness.WithArg("alternate-exchange", alternate), harness.Traits{Args: harness.TTL(harness.Never)}
		topic, matched, leftovers := c.ExchangeWith("topic", fallsBack), c.QueueWith(patient), c.BoundQueue(alternate, "")
		c.BindExchange(headers, topic, "a.#")
		c.Must(c.QueueBind(matched, "", headers, false, amqp.Table{"n": 1}))
		c.Bind(leftovers, "amq.direct", "k")
		c.Restart(signal)

		c.MustPublish(topic, "a.b", amqp.Publishing{Headers: amqp.Table{"n": 1}, Body: []byte("match")})
		c.MustPublish(topic, "a.b", amqp.Publishing{Headers: amqp.Table{"n": 2}, Body: []byte("wrong header")})
		c.MustPublish(topic, "z", harness.Persistent("wrong key"))
		c.MustPublish("amq.direct", "k", harness.Persistent("built in"))
		harness.Equal(t, "matched", harness.Bodies(c.Drain(matched)), []string{"match"})
		harness.Equal(t, "leftovers", harness.Bodies(c.Drain(leftovers)), []string{"wrong key", "built in"})
		c.Must(c.DeclareQueue(matched, patient))
		c.Must(c.DeclareExchange(topic, "topic", fallsBack))
		c.Must(c.DeclareExchange(headers, "headers", harness.Traits{Internal: true}))
	})
}

func TestTransientAndExclusiveTopologyIsGoneAfterARestart(t *testing.T) {
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		exchange := c.ExchangeWith("fanout", harness.Traits{Transient: true})
		durable := c.BoundQueue(exchange, "")
		fleeting := []string{c.QueueWith(harness.Traits{Transient: true}), c.QueueWith(harness.Traits{Exclusive: true})}
		for _, queue := range fleeting {
			c.Send(queue, "persistent")
		}
		c.Restart(signal)

		c.WantRefused(c.FindExchange(exchange), 404, "no "+c.TheExchange(exchange))
		c.Must(c.DeclareExchange(exchange, "fanout", harness.Traits{}))
		c.MustPublish(exchange, "", harness.Persistent("no longer bound"))
		c.WantQueue(durable)
		for _, queue := range fleeting {
			c.WantRefused(c.FindQueue(queue), 404, "no "+c.TheQueue(queue))
			c.Must(c.DeclareQueue(queue, harness.Traits{}))
			c.WantQueue(queue)
		}
	})
}

func TestRemovalsSurviveARestart(t *testing.T) {
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		exchange, deletedExchange := c.Exchange("fanout"), c.Exchange("fanout")
		unbound, deleted, purged, reborn := c.BoundQueue(exchange, ""), c.QueueOf("a"), c.QueueOf("a"), c.QueueOf("a")
		c.Bind(reborn, exchange, "")
		c.Must(harness.ErrOf(c.QueuePurge(purged, false)))
		c.Must(c.QueueUnbind(unbound, "", exchange, nil))
		c.Must(c.ExchangeDelete(deletedExchange, false, false))
		c.Must(harness.ErrOf(c.QueueDelete(deleted, false, false, false)))
		c.Must(harness.ErrOf(c.QueueDelete(reborn, false, false, false)))
		c.Must(c.DeclareQueue(reborn, harness.Traits{}))
		c.Restart(signal)

		c.WantRefused(c.FindQueue(deleted), 404, "no "+c.TheQueue(deleted))
		c.WantRefused(c.FindExchange(deletedExchange), 404, "no "+c.TheExchange(deletedExchange))
		c.MustPublish(exchange, "", harness.Persistent("b"))
		for _, queue := range []string{unbound, purged, reborn} {
			c.WantQueue(queue)
		}
	})
}

func TestOnlyPersistentMessagesSurviveARestart(t *testing.T) {
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		exchange := c.Exchange("fanout")
		queue := c.BoundQueue(exchange, "")
		for _, msg := range []amqp.Publishing{harness.Transient("x"), harness.FullMessage(), harness.Transient("y"), harness.Persistent("b"), harness.Transient("z")} {
			c.MustPublish(exchange, "key", msg)
		}
		c.Restart(signal)
		c.Send(queue, "c")
		c.Restart(signal)

		harness.Equal(t, "ready", c.Inspect(queue).Messages, 3)
		d := c.MustGet(queue)
		harness.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{exchange, "key"})
		harness.Equal(t, "message", harness.AsPublished(d), harness.FullMessage())
		harness.Equal(t, "the rest", harness.Bodies(c.Drain(queue)), []string{"b", "c"})
	})
}

func TestCleanStopFlagsExactlyTheUnackedMessages(t *testing.T) {
	c := harness.Private(t).Connect(t)
	queue := c.QueueOf("requeued", "acked", "unacked", "waiting", "also waiting")
	requeued, acked := c.MustGet(queue), c.MustGet(queue)
	c.MustGet(queue)
	c.Must(acked.Ack(false))
	c.Must(requeued.Reject(true))
	c.WantReady(queue, 3)
	c.Restart(syscall.SIGTERM)
	c.WantQueue(queue, "requeued*", "unacked*", "waiting", "also waiting")
}

func TestUnackedMessagesComeBackFlaggedAfterARestart(t *testing.T) {
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		fetched, consumed := c.QueueOf("a"), c.QueueOf("backlog")
		c.MustGet(fetched)
		subscription := c.MustConsume(consumed)
		c.Send(consumed, "live")
		subscription.Want("backlog", "live")
		c.Restart(signal)
		c.WantQueue(fetched, "a*")
		c.WantQueue(consumed, "backlog*", "live*")
	})
}

func TestDelayedMessageIsDeadLetteredAcrossARestart(t *testing.T) {
	const delay = 1500
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		events, due := c.Exchange("topic"), c.Exchange("direct")
		waiting := c.QueueWith(harness.Traits{Args: amqp.Table{"x-message-ttl": delay, "x-dead-letter-exchange": due}})
		c.Bind(waiting, events, "order.*")
		work, start := c.BoundQueue(due, "order.placed"), time.Now()
		c.MustPublish(events, "order.placed", harness.Persistent("a"))
		c.Restart(signal)

		d := harness.Receive(t, c.MustConsume(work).Deliveries)
		harness.WantNoSooner(t, start, delay)
		harness.Equal(t, "body", string(d.Body), "a")
		harness.WantDeaths(t, d, harness.Death(waiting, "expired", 1, events, "order.placed"))
		c.WantQueue(waiting)
	})
}

func TestDeathHistorySurvivesARestart(t *testing.T) {
	c := harness.Private(t).Connect(t)
	queue := c.DeadLetteringTo("") // back into itself
	c.Send(queue, "a")
	c.RejectNext(queue)
	c.WantReady(queue, 1)
	c.Restart(syscall.SIGTERM)
	c.RejectNext(queue)
	harness.WantDeaths(t, c.MustGet(queue), harness.Death(queue, "rejected", 2, "", queue))
}
