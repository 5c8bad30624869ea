package amqp

import (
	"maps"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func quorum(more amqp.Table) amqp.Table {
	args := amqp.Table{"x-queue-type": "quorum"}
	maps.Copy(args, more)
	return args
}

func wantDeliveryCount(t *testing.T, d amqp.Delivery, returns int) {
	t.Helper()
	var want any
	if returns > 0 {
		want = int64(returns)
	}
	harness.Equal(t, "x-delivery-count", d.Headers["x-delivery-count"], want)
}

func TestQuorumQueueMustBeDurableAndShared(t *testing.T) {
	for property, is := range map[string]harness.Traits{
		"non-durable":     {Transient: true},
		"exclusive-owner": {Exclusive: true},
		"auto-delete":     {AutoDelete: true},
	} {
		t.Run(property, func(t *testing.T) {
			c := harness.Connect(t)
			queue := c.Name()
			is.Args = quorum(nil)
			c.WantRefused(c.DeclareQueue(queue, is), 406, "invalid property '"+property+"' for "+c.TheQueue(queue))
		})
	}
}

func TestQuorumQueueMustBeNamed(t *testing.T) {
	c := harness.Connect(t)
	c.WantRefused(c.DeclareQueue("", harness.Traits{Args: quorum(nil)}), 406, "...")
}

func TestQuorumQueueIsRedeclaredOnlyWithItsType(t *testing.T) {
	c := harness.Connect(t)
	is := harness.Traits{Args: quorum(amqp.Table{"x-quorum-initial-group-size": 3})}
	queue := c.QueueWith(is)
	c.Must(c.DeclareQueue(queue, is))
	c.WantRefused(c.DeclareQueue(queue, harness.Traits{}), 406, "inequivalent arg 'x-queue-type' for "+c.TheQueue(queue)+"...")
}

func TestQuorumQueueRefusesAQueueMode(t *testing.T) {
	c := harness.Connect(t)
	c.WantRefused(c.DeclareQueue(c.Name(), harness.Traits{Args: quorum(amqp.Table{"x-queue-mode": "lazy"})}), 406, "invalid arg 'x-queue-mode'...")
}

func TestMessageIsDeliveredOnceMoreThanTheDeliveryLimit(t *testing.T) {
	type row struct {
		args  amqp.Table
		limit int
	}
	harness.Each(t, map[string]row{
		"quorum's default": {quorum(nil), 20},
		"quorum":           {quorum(amqp.Table{"x-delivery-limit": 2}), 2},
		"zero":             {quorum(amqp.Table{"x-delivery-limit": 0}), 0},
		"classic":          {amqp.Table{"x-delivery-limit": 2}, 2},
	}, func(t *testing.T, r row) {
		if r.args["x-queue-type"] == nil {
			harness.OnlyCairnMQ(t, "RabbitMQ's classic queues have no delivery limit")
		}
		c := harness.Connect(t)
		dead := c.Queue()
		queue := c.DyingQueue(dead, r.args)
		c.Send(queue, "a")
		for returns := range r.limit + 1 {
			worker := c.NewChannel()
			d := worker.MustGet(queue)
			wantDeliveryCount(t, d, returns)
			harness.Equal(t, "redelivered", d.Redelivered, returns > 0)
			switch returns % 3 {
			case 0:
				c.Must(d.Reject(true))
			case 1:
				c.Must(d.Nack(false, true))
			default:
				c.Must(worker.Close())
			}
		}
		letter := c.MustGet(dead)
		harness.WantDeaths(t, letter, harness.Death(queue, "delivery_limit", 1, "", queue))
		wantDeliveryCount(t, letter, 0)
		c.WantQueue(queue)
	})
}

func TestNegativeDeliveryLimitIsNone(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.Traits{Args: quorum(amqp.Table{"x-delivery-limit": -1})})
	c.Send(queue, "a")
	for range 25 {
		c.Must(c.MustGet(queue).Reject(true))
	}
	wantDeliveryCount(t, c.MustGet(queue), 25)
}

func TestQuorumQueueKeepsTransientMessagesAndTheirCounts(t *testing.T) {
	c := harness.Private(t).Connect(t)
	queue := c.QueueWith(harness.Traits{Args: quorum(nil)})
	c.MustPublish("", queue, harness.Transient("a"))
	c.Must(c.MustGet(queue).Reject(true))
	c.MustPublish("", queue, harness.Transient("b")) // once this is confirmed, the count is on disk too
	c.Restart(syscall.SIGKILL)
	wantDeliveryCount(t, c.MustGet(queue), 1)
	harness.Equal(t, "the rest", harness.Bodies(c.Drain(queue)), []string{"b"})
}

func TestQuorumQueueCanDoWhatAClassicOneCan(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ's quorum queues cannot")
	type row struct {
		args amqp.Table
		test func(c *harness.Client, queue string)
	}
	harness.Each(t, map[string]row{
		"requeue in place": {nil, func(c *harness.Client, queue string) {
			c.Send(queue, "a", "b", "c")
			first, second := c.MustGet(queue), c.MustGet(queue)
			c.Must(second.Reject(true))
			c.Must(first.Reject(true))
			c.WantQueue(queue, "a*", "b*", "c")
		}},
		"exact length limit": {harness.Limit(1, "reject-publish"), func(c *harness.Client, queue string) {
			harness.Equal(c.T, "nacked", c.Offer("", queue, "a", "b"), []string{"b"})
		}},
		"two strict priorities": {nil, func(c *harness.Client, queue string) {
			c.SendRanked(queue, "0", "4", "5", "9", "6")
			c.WantQueue(queue, "5", "9", "6", "0", "4")
		}},
		"x-max-priority": {amqp.Table{"x-max-priority": 9}, func(c *harness.Client, queue string) {
			c.SendRanked(queue, "0", "4", "5", "9")
			c.WantQueue(queue, "9", "5", "4", "0")
		}},
		"global prefetch": {nil, func(c *harness.Client, queue string) {
			c.Send(queue, "a", "b")
			c.Must(c.Qos(1, 0, true))
			c.MustConsume(queue).Want("a")
			c.WantQueue(queue, "b")
		}},
		"conditional delete": {nil, func(c *harness.Client, queue string) {
			c.Must(harness.ErrOf(c.QueueDelete(queue, true, true, false)))
		}},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		r.test(c, c.QueueWith(harness.Traits{Args: quorum(r.args)}))
	})
}
