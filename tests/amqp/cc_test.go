package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestCCAndBCCAddRoutingKeysAndBCCIsRemoved(t *testing.T) {
	harness.Each(t, map[string]string{"default": "", "direct": "direct", "topic": "topic"}, func(t *testing.T, kind string) {
		c := harness.Connect(t)
		to, copied, blind, bystander, exchange := c.Queue(), c.Queue(), c.Queue(), c.Queue(), ""
		if kind != "" {
			exchange = c.Exchange(kind)
			for _, queue := range []string{to, copied, blind, bystander} {
				c.Bind(queue, exchange, queue)
			}
		}
		cc := []any{copied, "matches nothing"}
		c.MustPublish(exchange, to, harness.Headed("a", amqp.Table{"CC": cc, "BCC": []any{blind}}))
		for _, queue := range []string{to, copied, blind} {
			d := c.MustGet(queue)
			harness.Equal(t, "key and headers", []any{d.RoutingKey, d.Headers}, []any{to, amqp.Table{"CC": cc}})
		}
		c.WantQueue(bystander)
	})
}

func TestQueueThatMatchesSeveralKeysGetsOneCopy(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("direct")
	queue := c.BoundQueue(exchange, "to", "cc", "bcc")
	c.MustPublish(exchange, "to", harness.Headed("a", amqp.Table{"CC": []any{"cc", "to"}, "BCC": []any{"bcc"}}))
	c.WantQueue(queue, "a")
}

func TestCCAndBCCMustBeArrays(t *testing.T) {
	harness.Each(t, map[string]string{"CC": "CC", "BCC": "BCC"}, func(t *testing.T, header string) {
		c := harness.Connect(t)
		queue := c.Queue()
		c.WantRefused(c.Post("", queue, harness.Headed("a", amqp.Table{header: "key"})), 406, "invalid message: ...")
		c.WantQueue(queue)
	})
}

func TestDeadLetterFollowsItsCCKeysUnlessTheQueueSetsAKey(t *testing.T) {
	c := harness.Connect(t)
	source, graveyard := c.Exchange("direct"), c.Exchange("direct")
	byCC, byOwnKey := c.BoundQueue(graveyard, "cc"), c.BoundQueue(graveyard, "own")
	keeping := c.DeadLetteringTo(graveyard)
	replacing := c.QueueWith(harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": graveyard, "x-dead-letter-routing-key": "own"}})
	c.Bind(keeping, source, "to")
	c.Bind(replacing, source, "to")
	c.MustPublish(source, "to", harness.Headed("a", amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}))

	c.RejectNext(replacing)
	c.WantQueue(byOwnKey, "a")
	c.WantQueue(byCC)
	c.RejectNext(keeping)
	want := harness.Death(keeping, "rejected", 1, source, "to")
	want["routing-keys"] = []any{"to", "cc"}
	harness.WantDeaths(t, c.MustGet(byCC), want)
}
