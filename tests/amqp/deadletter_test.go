package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// wantDeathSummary checks the x-first-death or x-last-death headers.
func wantDeathSummary(t *testing.T, d amqp.Delivery, which, queue, reason, exchange string) {
	t.Helper()
	prefix := "x-" + which + "-death-"
	harness.Equal(t, prefix+"*",
		[]any{d.Headers[prefix+"queue"], d.Headers[prefix+"reason"], d.Headers[prefix+"exchange"]},
		[]any{queue, reason, exchange})
}

func TestDeadLettersKeepTheirOrderAndGiveTheReason(t *testing.T) {
	type row struct {
		args   amqp.Table
		kill   func(c *harness.Client, queue string)
		reason string
	}
	harness.Each(t, map[string]row{
		"expiry": {harness.TTL(harness.Moment), func(*harness.Client, string) {}, "expired"},
		"reject": {nil, func(c *harness.Client, queue string) {
			for range 3 {
				c.RejectNext(queue)
			}
		}, "rejected"},
		"nack multiple": {nil, func(c *harness.Client, queue string) {
			c.Must(c.MustConsume(queue).Want("a", "b", "c").Nack(true, false))
		}, "rejected"},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		dead := c.Queue()
		queue := c.DyingQueue(dead, r.args)
		c.Send(queue, "a", "b", "c")
		r.kill(c, queue)
		letters := c.MustConsume(dead)
		for _, body := range []string{"a", "b", "c"} {
			d := letters.Want(body)
			harness.WantDeaths(t, d, harness.Death(queue, r.reason, 1, "", queue))
			wantDeathSummary(t, d, "first", queue, r.reason, "")
			wantDeathSummary(t, d, "last", queue, r.reason, "")
		}
	})
}

func TestAckPurgeAndDeleteMakeNoDeadLetters(t *testing.T) {
	c := harness.Connect(t)
	dead := c.Queue()
	queue := c.DyingQueue(dead, nil)
	c.Send(queue, "acked", "purged")
	c.Must(c.MustGet(queue).Ack(false))
	c.Must(harness.ErrOf(c.QueuePurge(queue, false)))
	c.Send(queue, "deleted")
	c.Must(harness.ErrOf(c.QueueDelete(queue, false, false, false)))

	other := c.DyingQueue(dead, nil)
	c.Send(other, "marker")
	c.RejectNext(other)
	c.WantQueue(dead, "marker")
}

func TestDeadLetterShowsItsNewExchangeAndKey(t *testing.T) {
	harness.Each(t, map[string]string{"key kept": "original", "key replaced": "replaced"}, func(t *testing.T, key string) {
		c := harness.Connect(t)
		source, graveyard := c.Exchange("direct"), c.ExchangeWith("direct", harness.Traits{Internal: true})
		dead := map[string]string{"original": c.BoundQueue(graveyard, "original"), "replaced": c.BoundQueue(graveyard, "replaced")}
		is := harness.WithArg("x-dead-letter-exchange", graveyard)
		if key != "original" {
			is.Args["x-dead-letter-routing-key"] = key
		}
		queue := c.QueueWith(is)
		c.Bind(queue, source, "original")
		c.MustPublish(source, "original", harness.Persistent("a"))
		c.RejectNext(queue)

		d := c.MustGet(dead[key])
		harness.Equal(t, "exchange and key", []string{d.Exchange, d.RoutingKey}, []string{graveyard, key})
		harness.WantDeaths(t, d, harness.Death(queue, "rejected", 1, source, "original"))
		c.WantQueue(dead["original"])
		c.WantQueue(dead["replaced"])
	})
}

func TestDeadLetterLosesOnlyItsExpirationAndRedeliveredFlag(t *testing.T) {
	c := harness.Connect(t)
	dead, msg := c.Queue(), harness.FullMessage()
	queue := c.DyingQueue(dead, nil)
	msg.Expiration = "3600000"
	c.MustPublish("", queue, msg)
	c.Must(c.MustGet(queue).Reject(true))
	c.RejectNext(queue)

	d := c.MustGet(dead)
	harness.Equal(t, "redelivered", d.Redelivered, false)
	entry := harness.Death(queue, "rejected", 1, "", queue)
	entry["original-expiration"] = "3600000"
	harness.WantDeaths(t, d, entry)
	for _, added := range []string{"x-death", "x-first-death-queue", "x-first-death-reason", "x-first-death-exchange",
		"x-last-death-queue", "x-last-death-reason", "x-last-death-exchange"} {
		delete(d.Headers, added)
	}
	harness.Equal(t, "message", harness.AsPublished(d), harness.FullMessage())
}

func TestDeadLetterExchangeIsLookedUpAtEachDeath(t *testing.T) {
	c := harness.Connect(t)
	graveyard := c.Name()
	queue := c.DeadLetteringTo(graveyard)
	c.Send(queue, "dropped", "kept")
	c.RejectNext(queue)
	next := c.MustGet(queue) // a round trip through the queue, so the reject has been dealt with
	c.Must(c.DeclareExchange(graveyard, "fanout", harness.Traits{}))
	dead := c.BoundQueue(graveyard, "")
	c.Must(next.Reject(false))
	c.WantQueue(dead, "kept")
}

func TestDeadLetterExchangesAlternateApplies(t *testing.T) {
	c := harness.Connect(t)
	alternate := c.Exchange("fanout")
	dead, queue := c.BoundQueue(alternate, ""), c.DeadLetteringTo(c.WithAlternate(alternate))
	c.Send(queue, "a")
	c.RejectNext(queue)
	c.WantQueue(dead, "a")
}

func TestDeathLeavesOtherQueuesCopiesUntouched(t *testing.T) {
	c := harness.Connect(t)
	exchange, dead := c.Exchange("fanout"), c.Queue()
	queue, sibling := c.DyingQueue(dead, nil), c.BoundQueue(exchange, "")
	c.Bind(queue, exchange, "")
	msg := harness.FullMessage()
	msg.Expiration = "3600000"
	c.MustPublish(exchange, "", msg)
	c.RejectNext(queue)
	c.WantQueue(dead, "hello")
	harness.Equal(t, "sibling's copy", harness.AsPublished(c.MustGet(sibling)), msg)
}

func TestRetryLoopCountsDeathsAndNeverEnds(t *testing.T) {
	c := harness.Connect(t)
	source, work := c.Exchange("direct"), c.Name()
	wait := c.DyingQueue(work, harness.TTL(1))
	c.Must(c.DeclareQueue(work, harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": wait}}))
	c.Bind(work, source, "job")
	c.MustPublish(source, "job", harness.Persistent("a"))
	attempts := c.MustConsume(work)
	d := attempts.Want("a")
	for count := int64(1); count <= 3; count++ {
		c.Must(d.Reject(false))
		d = attempts.Want("a")
		// An entry keeps the exchange and key of its first death.
		harness.WantDeaths(t, d, harness.Death(wait, "expired", count, "", wait), harness.Death(work, "rejected", count, source, "job"))
		wantDeathSummary(t, d, "first", work, "rejected", source)
		wantDeathSummary(t, d, "last", wait, "expired", "")
	}
}

func TestRepeatedDeathMovesItsEntryToTheFront(t *testing.T) {
	c := harness.Connect(t)
	first := c.Name()
	second := c.DyingQueue(first, nil)
	c.Must(c.DeclareQueue(first, harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": second}}))
	c.Send(first, "a")
	for _, queue := range []string{first, second, first} {
		c.RejectNext(queue)
	}
	harness.WantDeaths(t, c.MustGet(second), harness.Death(first, "rejected", 2, "", first), harness.Death(second, "rejected", 1, "", second))
}

func TestPureExpiryLoopEndsButOtherQueuesGetTheirCopy(t *testing.T) {
	c := harness.Connect(t)
	loop := c.Exchange("fanout")
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": loop, "x-message-ttl": 1}})
	c.Bind(queue, loop, "")
	witness := c.MustConsume(c.BoundQueue(loop, ""))
	// A copy that went round again would come out ahead of the next message.
	for _, body := range []string{"a", "b", "c"} {
		c.Send(queue, body)
		witness.Want(body)
	}
	c.WantQueue(queue)
}

func TestRejectionExcusesOnlyTheDeathsBeforeIt(t *testing.T) {
	c := harness.Connect(t)
	loop := c.Exchange("fanout")
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": loop, "x-message-ttl": 1}})
	c.Bind(queue, loop, "")
	witness, entrance := c.MustConsume(c.BoundQueue(loop, "")), c.DyingQueue(queue, nil)
	for _, body := range []string{"a", "b", "c"} {
		c.Send(entrance, body)
		c.RejectNext(entrance)
		witness.Want(body)
	}
}

func TestHeadersExchangeCanRouteOnTheDeathSummary(t *testing.T) {
	c := harness.Connect(t)
	graveyard := c.Exchange("headers")
	queue, rejected, expired := c.DeadLetteringTo(graveyard), c.Queue(), c.Queue()
	for dead, reason := range map[string]string{rejected: "rejected", expired: "expired"} {
		c.Must(c.QueueBind(dead, "", graveyard, false, amqp.Table{"x-match": "all-with-x", "x-first-death-reason": reason}))
	}
	c.Send(queue, "refused")
	c.RejectNext(queue)
	c.MustPublish("", queue, expiring("stale", 1))
	c.WantQueue(expired, "stale")
	c.WantQueue(rejected, "refused")
}

func TestClientSentXDeathOfAnyShapeIsPassedThroughAndHarmless(t *testing.T) {
	harness.Each(t, map[string]any{
		"string":          "nonsense",
		"array of others": []any{int32(1), "two"},
		"odd entry":       []any{amqp.Table{"count": "many", "queue": int32(7)}},
	}, func(t *testing.T, value any) {
		c := harness.Connect(t)
		dead, headers := c.Queue(), amqp.Table{"x-death": value}
		queue := c.DyingQueue(dead, nil)
		c.MustPublish("", queue, amqp.Publishing{Headers: headers})
		d := c.MustGet(queue)
		harness.Equal(t, "headers", d.Headers, headers)
		c.Must(d.Reject(false))
		wantDeathSummary(t, c.MustGet(dead), "last", queue, "rejected", "")
	})
}

// Celery republishes a retry, history and all, through the same delay queues.
func TestClientSentXDeathIsNotTakenForACycle(t *testing.T) {
	c := harness.Connect(t)
	dead := c.Queue()
	queue := c.DyingQueue(c.DyingQueue(dead, harness.TTL(1)), harness.TTL(1))
	c.Send(queue, "first try")
	retry := harness.Persistent("second try")
	retry.Headers = c.MustGet(dead).Headers
	c.MustPublish("", queue, retry)
	c.WantQueue(dead, "second try")
}
