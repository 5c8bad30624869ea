package amqp

import (
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func expiring(body string, millis int) amqp.Publishing {
	msg := harness.Persistent(body)
	msg.Expiration = strconv.Itoa(millis)
	return msg
}

func TestMessageExpiresAtTheLowerOfItsTwoTTLs(t *testing.T) {
	type row struct {
		args amqp.Table
		msg  amqp.Publishing
	}
	harness.Each(t, map[string]row{
		"queue's alone":   {harness.TTL(harness.Moment), harness.Persistent("a")},
		"message's alone": {nil, expiring("a", harness.Moment)},
		"queue's lower":   {harness.TTL(harness.Moment), expiring("a", harness.Never)},
		"message's lower": {harness.TTL(harness.Never), expiring("a", harness.Moment)},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		dead := c.Queue()
		queue, expired, start := c.DyingQueue(dead, r.args), c.MustConsume(dead), time.Now()
		c.MustPublish("", queue, r.msg)
		expired.Want("a")
		harness.WantNoSooner(t, start, harness.Moment)
		c.WantQueue(queue)
	})
}

func TestExpiredMessageWithNowhereToGoIsDropped(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.Traits{Args: harness.TTL(harness.Moment)})
	c.Send(queue, "a", "b")
	c.WantReady(queue, 0)
}

func TestTTLCountsFromEntryIntoEachQueue(t *testing.T) {
	c := harness.Connect(t)
	dead := c.Queue()
	queue := c.DyingQueue(c.DyingQueue(dead, harness.TTL(harness.Moment)), harness.TTL(harness.Moment))
	expired, start := c.MustConsume(dead), time.Now()
	c.Send(queue, "a")
	expired.Want("a")
	harness.WantNoSooner(t, start, 2*harness.Moment)
}

func TestUnackedMessageDoesNotExpireButKeepsItsDeadline(t *testing.T) {
	c := harness.Connect(t)
	dead := c.Queue()
	queue := c.DyingQueue(dead, harness.TTL(harness.Moment))
	subscription := c.MustConsume(queue)
	c.Send(queue, "held")
	held := subscription.Want("held")
	c.Outlast(harness.Moment)
	c.WantQueue(dead)

	// With a new deadline it would go straight back to the consumer.
	c.Must(held.Reject(true))
	c.WantQueue(dead, "held")
}

func TestZeroTTLReachesOnlyAConsumerThatIsReady(t *testing.T) {
	type row struct {
		args amqp.Table
		msg  func(string) amqp.Publishing
	}
	harness.Each(t, map[string]row{
		"on the queue":   {harness.TTL(0), harness.Persistent},
		"on the message": {nil, func(body string) amqp.Publishing { return expiring(body, 0) }},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		dead := c.Queue()
		queue := c.DyingQueue(dead, r.args)
		c.MustPublish("", queue, r.msg("no consumer"))
		c.WantQueue(dead, "no consumer")
		c.Prefetch(1)
		subscription := c.MustConsume(queue)
		c.MustPublish("", queue, r.msg("ready"))
		c.MustPublish("", queue, r.msg("full"))
		subscription.Want("ready")
		c.WantQueue(dead, "full")
	})
}

func TestExpiredMessageBehindALiveOneIsNeverDelivered(t *testing.T) {
	c := harness.Connect(t)
	exchange := c.Exchange("fanout")
	fetched, consumed := c.BoundQueue(exchange, ""), c.BoundQueue(exchange, "")
	for _, msg := range []amqp.Publishing{harness.Persistent("first"), expiring("stale", harness.Moment), harness.Persistent("last")} {
		c.MustPublish(exchange, "", msg)
	}
	c.Outlast(harness.Moment)
	harness.Equal(t, "fetched", c.Drain(fetched), []string{"first", "last"})
	c.MustConsume(consumed).Want("first", "last")
}

func TestNewHeadExpiresWithNobodyAsking(t *testing.T) {
	c := harness.Connect(t)
	dead := c.Queue()
	queue := c.DyingQueue(dead, nil)
	c.MustPublish("", queue, expiring("patient", harness.Never))
	c.MustPublish("", queue, expiring("hasty", harness.Moment))
	harness.Equal(t, "head", harness.Summary(c.MustGet(queue)), "patient")
	c.WantQueue(dead, "hasty")
}

func TestMessageBehindALiveHeadExpiresAtItsOwnDeadline(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ expires only the head")
	c := harness.Connect(t)
	dead := c.Queue()
	queue, expired, start := c.DyingQueue(dead, nil), c.MustConsume(dead), time.Now()
	for _, msg := range []amqp.Publishing{expiring("head", harness.Never), expiring("hasty", harness.Moment), harness.Persistent("tail")} {
		c.MustPublish("", queue, msg)
	}
	expired.Want("hasty")
	harness.WantNoSooner(t, start, harness.Moment)
	harness.Equal(t, "ready", c.Inspect(queue).Messages, 2)
	c.WantQueue(queue, "head", "tail")
}
