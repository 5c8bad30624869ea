package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestHighestPriorityComesFirstAndEachLevelKeepsItsOrder(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.WithArg("x-max-priority", 5))
	c.SendRanked(queue, "0a", "1a", "5a", "9 counts as 5", "0b", "5b", "1b")
	c.WantQueue(queue, "5a", "9 counts as 5", "5b", "1a", "1b", "0a", "0b")
}

func TestRequeuedMessageReturnsToItsPlaceInItsLevel(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.WithArg("x-max-priority", 5))
	c.SendRanked(queue, "1a", "1b")
	taken := c.MustGet(queue)
	c.SendRanked(queue, "2a")
	c.Must(taken.Reject(true))
	c.WantQueue(queue, "2a", "1a*", "1b")
}

func TestFullPriorityQueueDropsItsLowestPriority(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ drops the highest")
	c := harness.Connect(t)
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-max-priority": 5, "x-max-length": 2}})
	c.SendRanked(queue, "1a", "5a", "1b")
	c.WantQueue(queue, "5a", "1b")
}

func TestLowerConsumerGetsOnlyWhatHigherOnesHaveNoRoomFor(t *testing.T) {
	c := harness.Connect(t)
	queue := c.Queue()
	lowest := c.Subscribe(queue, false, amqp.Table{"x-priority": -1})
	c.Prefetch(2)
	ordinary, high := c.MustConsume(queue), c.Subscribe(queue, false, amqp.Table{"x-priority": 10})
	c.Send(queue, "a", "b", "c", "d", "e")
	last := high.Want("a", "b")
	ordinary.Want("c", "d")
	lowest.Want("e")
	c.Must(last.Ack(false))
	c.Send(queue, "f")
	high.Want("f")
}

func TestConsumerPriorityMustBeAnInteger(t *testing.T) {
	c := harness.Connect(t)
	err := harness.ErrOf(c.Consume(c.Queue(), "", false, false, false, false, amqp.Table{"x-priority": "high"}))
	c.WantRefused(err, 406, "invalid arg 'x-priority'...")
}

func TestSingleActiveConsumerGetsEverythingUntilItGoes(t *testing.T) {
	harness.Each(t, channelEndings(), func(t *testing.T, end func(*harness.Client) error) {
		c := harness.Connect(t)
		queue, first := c.QueueWith(harness.WithArg("x-single-active-consumer", true)), c.NewConnection()
		first.Prefetch(2)
		active, next := first.MustConsume(queue), c.MustConsume(queue)
		c.MustConsume(queue)
		c.Send(queue, "a", "b", "c")
		active.Want("a", "b")
		harness.Equal(t, "state", c.Inspect(queue), amqp.Queue{Name: queue, Messages: 1, Consumers: 3})
		c.Must(end(first))
		next.Want("a*", "b*", "c")
	})
}

func TestCancelHandsOverToTheNextSingleActiveConsumer(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.WithArg("x-single-active-consumer", true))
	active, next := c.ConsumeNoAck(queue), c.ConsumeNoAck(queue)
	c.Send(queue, "a", "b")
	active.Want("a", "b")
	c.Must(c.Cancel(active.Tag, false))
	c.Send(queue, "c")
	next.Want("c")
}

func TestSingleActiveQueueRefusesAnExclusiveConsumer(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.WithArg("x-single-active-consumer", true))
	c.WantRefused(c.TryConsume(queue, "", true), 403, c.TheQueue(queue)+" in exclusive use")
}
