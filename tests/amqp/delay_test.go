package amqp

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func deliverIn(body string, millis int) amqp.Publishing {
	return harness.Headed(body, amqp.Table{"x-deliver-in": millis})
}

func TestDelayedExchangeRoutesWhenDue(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	exchange := c.DelayedExchange()
	queue := c.BoundQueue(exchange, "key")
	subscription := c.MustConsume(queue)
	c.MustPublish(exchange, "key", harness.Headed("overtaken", amqp.Table{"x-delay": harness.Never}))
	c.MustPublish(exchange, "key", harness.Persistent("at once"))
	start := time.Now()
	harness.Equal(t, "returned", c.ComesBack(exchange, "key", harness.Headed("delayed", amqp.Table{"x-delay": harness.Moment})), false)
	d := subscription.Want("at once", "delayed")
	harness.WantNoSooner(t, start, harness.Moment)
	harness.Equal(t, "address", []string{d.Exchange, d.RoutingKey}, []string{exchange, "key"})
	harness.Equal(t, "headers", fmt.Sprint(d.Headers), fmt.Sprint(amqp.Table{"x-delay": -harness.Moment})) // of any width
}

func TestDelayedExchangeNeedsATypeToRouteBy(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	harness.Each(t, map[string]harness.Traits{
		"missing": {},
		"unknown": harness.WithArg("x-delayed-type", "sideways"),
		"itself":  harness.WithArg("x-delayed-type", "x-delayed-message"),
	}, func(t *testing.T, is harness.Traits) {
		c := harness.Connect(t)
		c.WantRefused(c.DeclareExchange(c.Name(), "x-delayed-message", is), 406, "Invalid argument, ...")
	})
}

func TestDeliveryHeadersDelayOnAnyExchangeAndAreRemoved(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	type row struct {
		header string
		value  func(due time.Time) any
	}
	harness.Each(t, map[string]row{
		"x-deliver-in":              {"x-deliver-in", func(time.Time) any { return harness.Moment }},
		"x-deliver-at milliseconds": {"x-deliver-at", func(due time.Time) any { return due.UnixMilli() }},
		"x-deliver-at timestamp":    {"x-deliver-at", func(due time.Time) any { return due.Add(time.Second) }}, // cut to seconds
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		topic := c.Exchange("topic")
		queue := c.BoundQueue(topic, "#")
		subscription := c.MustConsume(queue)
		c.MustPublish("", queue, deliverIn("overtaken", harness.Never))
		for _, exchange := range []string{"", topic} {
			start := time.Now()
			c.MustPublish(exchange, queue, harness.Headed("a", amqp.Table{r.header: r.value(start.Add(harness.Moment * time.Millisecond)), "other": "kept"}))
			d := subscription.Want("a")
			harness.WantNoSooner(t, start, harness.Moment)
			harness.Equal(t, "exchange and headers", []any{d.Exchange, d.Headers}, []any{exchange, amqp.Table{"other": "kept"}})
		}
	})
}

func TestDelayThatIsNoTimeIsRefusedByName(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	for _, header := range []string{"x-deliver-in", "x-deliver-at", "x-delay"} {
		t.Run(header, func(t *testing.T) {
			c := harness.Connect(t)
			exchange := c.DelayedExchange()
			queue := c.BoundQueue(exchange, "")
			for _, value := range []any{"soon", true, time.Now().UnixMilli() + 2*tenYearsMillis} {
				c.WantRefused(c.Post(exchange, "", harness.Headed("a", amqp.Table{header: value})), 406, "invalid header '"+header+"': ...")
			}
			c.WantQueue(queue)
		})
	}
}

func TestMessageMayNotHaveBothDeliveryHeaders(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	both := harness.Headed("a", amqp.Table{"x-deliver-in": 1, "x-deliver-at": 1})
	c.WantRefused(c.Post("", c.Queue(), both), 406, "invalid message: it has both headers...")
}

func TestMandatoryDelayedMessageWithNoRouteIsReturnedAndNotScheduled(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	harness.Each(t, map[string]string{"x-deliver-in": "x-deliver-in", "x-delay": "x-delay"}, func(t *testing.T, header string) {
		const delay = 1000 // long enough to bind in
		c := harness.Connect(t)
		exchange, queue, returns := c.DelayedExchange(), c.Queue(), c.NotifyReturn(make(chan amqp.Return, 1))
		c.Must(harness.ErrOf(c.PublishWithDeferredConfirm(exchange, "", true, false, harness.Headed("returned", amqp.Table{header: delay}))))
		harness.Equal(t, "reply code", harness.Receive(t, returns).ReplyCode, 312)
		c.Bind(queue, exchange, "")
		c.MustPublish(exchange, "", harness.Headed("marker", amqp.Table{header: delay}))
		c.WantQueue(queue, "marker")
	})
}

func TestWaitingMessagesAreRoutedByTheirExchangesName(t *testing.T) {
	const delay = 3000 // long enough to change the exchanges in
	c := harness.Private(t).Connect(t)
	deleted, replaced, queue := c.Exchange("fanout"), c.Exchange("fanout"), c.Queue()
	c.MustPublish(deleted, "", deliverIn("dropped", delay))
	c.MustPublish(replaced, "", deliverIn("routed", delay))
	c.Must(errors.Join(c.ExchangeDelete(deleted, false, false), c.ExchangeDelete(replaced, false, false)))
	c.Must(c.DeclareExchange(replaced, "direct", harness.Traits{}))
	c.Bind(queue, replaced, "")
	c.WantQueue(queue, "routed")
	if log := c.Broker.Stop(t, syscall.SIGTERM); !strings.Contains(log, "no route when due") || !strings.Contains(log, deleted) {
		t.Fatalf("the dropped message is not in the log:\n%s", log)
	}
}

func TestWhatFellDueWhileTheBrokerWasDownIsReleasedInOrder(t *testing.T) {
	harness.Each(t, harness.Stops, func(t *testing.T, signal syscall.Signal) {
		c := harness.Private(t).Connect(t)
		queue, tx, due := c.Queue(), c.Transaction(), time.Now().Add(2*time.Second)
		first := harness.Headed("first", amqp.Table{"x-deliver-at": due.UnixMilli() - 1})
		c.Must(tx.Post("", queue, harness.Headed("second", amqp.Table{"x-deliver-at": due.UnixMilli()})))
		c.Must(tx.Post("", queue, first))
		c.Must(tx.Post("", queue, deliverIn("not yet", harness.Never)))
		c.Must(tx.TxCommit())
		c.Broker.Stop(t, signal)
		time.Sleep(time.Until(due))
		c.Broker.Start(t)
		c = c.NewConnection()
		c.WantReady(queue, 2)
		harness.Equal(t, "released", harness.Bodies(c.Drain(queue)), []string{"first", "second"})
	})
}

func TestDueMessageIsHeldUntilAFullQueueHasRoom(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	exchange, full := c.Exchange("fanout"), c.QueueWith(harness.Traits{Args: harness.Limit(1, "reject-publish")})
	c.Bind(full, exchange, "")
	roomy := c.BoundQueue(exchange, "")
	c.Send(full, "in the way")
	c.MustPublish(exchange, "", deliverIn("due", harness.Moment))
	c.WantQueue(roomy, "due")
	harness.Equal(t, "ready", c.Inspect(full).Messages, 1)
	c.MustConsume(full).Want("in the way", "due")
	c.WantQueue(roomy)
}

func TestAtLeastOnceLetterWaitsForARouteAndForRoom(t *testing.T) {
	c := harness.Private(t).Connect(t)
	exchange, full := c.Name(), c.QueueWith(harness.Traits{Args: harness.Limit(1, "reject-publish")})
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": exchange, "x-dead-letter-strategy": "at-least-once"}})
	c.Send(queue, "a")
	c.RejectNext(queue)
	c.Send(full, "in the way")
	c.Restart(syscall.SIGKILL)
	c.WantQueue(queue)

	c.Must(c.DeclareExchange(exchange, "fanout", harness.Traits{}))
	c.Bind(full, exchange, "")
	c.Outlast(harness.Moment)
	harness.Equal(t, "ready", c.Inspect(full).Messages, 1)
	harness.Equal(t, "head", string(c.MustGet(full).Body), "in the way")
	harness.WantDeaths(t, c.MustGet(full), harness.Death(queue, "rejected", 1, "", queue))
}
