package amqp

import (
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const hourLong = 3_600_000

func connectForDeduplication(t *testing.T) *harness.Client {
	harness.OnlyCairnMQ(t, "RabbitMQ drops no repeats")
	return harness.Connect(t)
}

func withID(body, id string) amqp.Publishing {
	return harness.Headed(body, amqp.Table{"x-deduplication-header": id})
}

func TestARepeatIsConfirmedAndNeitherQueuedNorReturned(t *testing.T) {
	harness.Each(t, map[string]string{"classic": "classic", "quorum": "quorum"}, func(t *testing.T, kind string) {
		c := connectForDeduplication(t)
		queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-queue-type": kind, "x-deduplication-window": hourLong}})
		c.MustPublish("", queue, harness.Identified("order", nil))
		c.WantQueue(queue, "order")
		harness.Equal(t, "returned", c.ComesBack("", queue, withID("repeat", "order")), false)
		c.MustPublish("", queue, withID("other", "other"))
		c.Send(queue, "no id", "no id")
		c.WantQueue(queue, "other", "no id", "no id")
	})
}

func TestAnIDIsFreeAfterItsWindow(t *testing.T) {
	const window = 50
	c := connectForDeduplication(t)
	queue := c.QueueWith(harness.WithArg("x-deduplication-window", window))
	c.MustPublish("", queue, withID("first", "a"))
	c.Outlast(window + window/10)
	c.MustPublish("", queue, withID("second", "a"))
	c.WantQueue(queue, "first", "second")
}

func TestAnIDIsTakenUntilItsMessageIsAcked(t *testing.T) {
	c := connectForDeduplication(t)
	queue := c.QueueWith(harness.WithArg("x-message-deduplication", true))
	c.MustPublish("", queue, withID("first", "a"))
	first := c.MustGet(queue)
	c.MustPublish("", queue, withID("repeat", "a"))
	c.Must(first.Ack(false))
	c.MustPublish("", queue, withID("second", "a"))
	c.WantQueue(queue, "second")
}

func TestATransactionTakesIDsAtItsCommit(t *testing.T) {
	c := connectForDeduplication(t)
	queue, tx := c.QueueWith(harness.WithArg("x-deduplication-window", hourLong)), c.Transaction()
	c.Must(tx.Post("", queue, withID("rolled back", "a")))
	c.Must(tx.TxRollback())
	for _, m := range []amqp.Publishing{withID("committed", "a"), withID("repeat", "a"), withID("overtaken", "b")} {
		c.Must(tx.Post("", queue, m))
	}
	tx.Inspect(queue)
	c.MustPublish("", queue, withID("outside", "b"))
	c.Must(tx.TxCommit())
	c.WantQueue(queue, "outside", "committed")
}

func TestAPersistentMessageWithNoTimeToLiveStillReachesAWaitingConsumer(t *testing.T) {
	c := connectForDeduplication(t)
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-deduplication-window": hourLong, "x-message-ttl": 0}})
	consumer := c.MustConsume(queue)
	c.MustPublish("", queue, withID("now", "a"))
	consumer.Want("now")
}

func TestIDsOutlastAKill(t *testing.T) {
	c := harness.Private(t).Connect(t)
	window := amqp.Table{"x-deduplication-window": hourLong}
	for name, is := range map[string]harness.Traits{
		"window": {Args: window}, "stream": harness.StreamOf(window), "holding": harness.WithArg("x-message-deduplication", true),
	} {
		c.Must(c.DeclareQueue(name, is))
		c.Bind(name, "amq.fanout", "")
	}
	c.MustPublish("amq.fanout", "", withID("first", "a"))
	c.Restart(syscall.SIGKILL)
	c.MustPublish("amq.fanout", "", withID("repeat", "a"))
	c.MustPublish("amq.fanout", "", withID("second", "b"))
	c.WantQueue("window", "first", "second")
	c.WantQueue("holding", "first", "second")
	c.ReadFrom("stream", "first").Want("first", "second")
}
