package amqp

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestDeliveryTagsCountUpOnEachChannel(t *testing.T) {
	c := harness.Connect(t)
	fetched := c.QueueOf("a", "b")
	first := c.MustGet(fetched)
	second := c.MustConsume(c.QueueOf("c")).Want("c")
	third := c.ConsumeNoAck(c.QueueOf("d")).Want("d")
	c.Must(first.Reject(true))
	again := c.MustGet(fetched)
	elsewhere := c.NewChannel().MustGet(fetched)
	harness.Equal(t, "redelivery", harness.Summary(again), "a*")
	harness.Equal(t, "tags",
		[]uint64{first.DeliveryTag, second.DeliveryTag, third.DeliveryTag, again.DeliveryTag, elsewhere.DeliveryTag},
		[]uint64{1, 2, 3, 4, 1})
}

func TestSettlementCoversExactlyTheTagsItNames(t *testing.T) {
	type row struct {
		settle    func(*harness.Client) error
		odd, even []string // what is left once the channel has closed
	}
	harness.Each(t, map[string]row{
		"ack":           {func(c *harness.Client) error { return c.Ack(3, false) }, []string{"1*"}, []string{"2*", "4*"}},
		"reject":        {func(c *harness.Client) error { return c.Reject(3, false) }, []string{"1*"}, []string{"2*", "4*"}},
		"nack":          {func(c *harness.Client) error { return c.Nack(2, false, false) }, []string{"1*", "3*"}, []string{"4*"}},
		"ack multiple":  {func(c *harness.Client) error { return c.Ack(3, true) }, nil, []string{"4*"}},
		"nack multiple": {func(c *harness.Client) error { return c.Nack(2, true, false) }, []string{"3*"}, []string{"4*"}},
		"ack all":       {func(c *harness.Client) error { return c.Ack(0, true) }, nil, nil},
		"nack all":      {func(c *harness.Client) error { return c.Nack(0, true, false) }, nil, nil},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		odd, even, worker := c.QueueOf("1", "3"), c.QueueOf("2", "4"), c.NewChannel()
		for _, queue := range []string{odd, even, odd, even} {
			worker.MustGet(queue)
		}
		c.Must(r.settle(worker))
		c.Must(worker.Close())
		c.WantQueue(odd, r.odd...)
		c.WantQueue(even, r.even...)
	})
}

func TestMultipleSkipsTagsThatAreAlreadySettled(t *testing.T) {
	c := harness.Connect(t)
	queue, worker := c.QueueOf("a", "b", "c"), c.NewChannel()
	c.Must(worker.Ack(0, true)) // all of none
	worker.MustGet(queue)
	middle, last := worker.MustGet(queue), worker.MustGet(queue)
	c.Must(middle.Reject(true))
	c.Must(last.Ack(true))
	c.Must(worker.Close())
	c.WantQueue(queue, "b*")
}

func TestNoAckDeliveriesNeverComeBack(t *testing.T) {
	c := harness.Connect(t)
	queue, worker := c.QueueOf("fetched"), c.NewChannel()
	worker.WantQueue(queue, "fetched")
	c.Send(queue, "consumed")
	worker.ConsumeNoAck(queue).Want("consumed")
	c.Must(worker.Close())
	c.WantQueue(queue)
}

func TestConsumersTakeTurns(t *testing.T) {
	c := harness.Connect(t)
	queue := c.Queue()
	first, second := c.MustConsume(queue), c.NewConnection().MustConsume(queue)
	c.Send(queue, "a", "b", "c", "d")
	harness.Equal(t, "consumer tag", first.Want("a", "c").ConsumerTag, first.Tag)
	harness.Equal(t, "consumer tag", second.Want("b", "d").ConsumerTag, second.Tag)
}

func TestConsumeOkPrecedesTheFirstDelivery(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.QueueOf("a")
	w.Send(harness.BasicConsume.On(1, 0, queue, "tag", harness.Bits(), harness.Long()))
	w.Want(1, harness.BasicConsumeOk)
	harness.Equal(t, "deliver", w.Want(1, harness.BasicDeliver).Rest, harness.Pack("tag", uint64(1), harness.Bits(), "", queue))
}

func TestNoLocalIsIgnored(t *testing.T) {
	c := harness.Connect(t)
	queue := c.Queue()
	deliveries, err := c.Consume(queue, "", true, false, true, false, nil)
	c.Must(err)
	c.Send(queue, "mine")
	harness.Equal(t, "delivery", harness.Summary(harness.Receive(t, deliveries)), "mine")
}

func TestRequeuedMessagesReturnToTheirPlaces(t *testing.T) {
	ways := channelEndings()
	ways["nack multiple"] = func(c *harness.Client) error { return c.Nack(3, true, true) }
	ways["recover"] = func(c *harness.Client) error { return c.Recover(true) } //nolint:staticcheck // other clients use it
	ways["one by one, backwards"] = func(c *harness.Client) error {
		c.Must(c.Reject(3, true))
		return c.Nack(1, false, true)
	}
	harness.Each(t, ways, func(t *testing.T, requeue func(*harness.Client) error) {
		c := harness.Connect(t)
		queue, worker := c.QueueOf("a", "b", "c", "d"), c.NewConnection()
		worker.MustGet(queue)
		acked := worker.MustGet(queue)
		worker.MustGet(queue)
		c.Must(acked.Ack(false))
		worker.WantReady(queue, 1) // a round trip, so that a dropped socket cannot lose the ack
		c.Must(requeue(worker))
		c.WantQueue(queue, "a*", "c*", "d")
	})
}

func TestRequeuesFromTwoChannelsMergeInOrder(t *testing.T) {
	c := harness.Connect(t)
	queue, odd, even := c.QueueOf("a", "b", "c", "d", "e"), c.NewChannel(), c.NewChannel()
	for _, worker := range []*harness.Client{odd, even, odd, even} {
		worker.MustGet(queue)
	}
	c.Must(even.Close())
	c.Must(odd.Close())
	c.WantQueue(queue, "a*", "b*", "c*", "d*", "e")
}

func TestRecoverAsyncRequeuesWithoutAReply(t *testing.T) {
	c := harness.Connect(t)
	w, queue := c.Wire(), c.QueueOf("a")
	w.Send(harness.BasicGet.On(1, 0, queue, harness.Bits()))
	w.Want(1, harness.BasicGetOk)
	w.WantContent(1)
	w.Send(harness.BasicRecoverAsync.On(1, harness.Bits(1)))
	w.Sync(1)
	c.WantQueue(queue, "a*")
}

func TestLostConsumersMessagesGoToTheNext(t *testing.T) {
	harness.Each(t, channelEndings(), func(t *testing.T, end func(*harness.Client) error) {
		c := harness.Connect(t)
		queue, worker := c.QueueOf("a", "b"), c.NewConnection()
		worker.MustConsume(queue).Want("a", "b")
		successor := c.MustConsume(queue)
		c.Must(end(worker))
		successor.Want("a*", "b*")
	})
}

func TestCancelLeavesDeliveriesUnackedAndSettleable(t *testing.T) {
	c := harness.Connect(t)
	queue, worker := c.QueueOf("a", "b"), c.NewChannel()
	subscription := worker.MustConsume(queue)
	first := subscription.Want("a")
	subscription.Want("b")
	c.Must(worker.Cancel(subscription.Tag, false))
	c.Send(queue, "c")
	c.WantQueue(queue, "c")
	c.Must(first.Ack(false))
	c.Must(worker.Close())
	c.WantQueue(queue, "b*")
}

func TestEverySettlementFreesAPrefetchSlot(t *testing.T) {
	type row struct {
		settle func(amqp.Delivery) error
		next   []string
		ready  int
	}
	harness.Each(t, map[string]row{
		"ack":          {func(d amqp.Delivery) error { return d.Ack(false) }, []string{"c"}, 2},
		"ack multiple": {func(d amqp.Delivery) error { return d.Ack(true) }, []string{"c", "d"}, 1},
		"reject":       {func(d amqp.Delivery) error { return d.Reject(false) }, []string{"c"}, 2},
		"requeue":      {func(d amqp.Delivery) error { return d.Nack(false, true) }, []string{"b*"}, 3},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		queue := c.QueueOf("a", "b", "c", "d", "e")
		c.Prefetch(2)
		subscription := c.MustConsume(queue)
		last := subscription.Want("a", "b")
		c.WantReady(queue, 3)
		c.Must(r.settle(last))
		subscription.Want(r.next...)
		c.WantReady(queue, r.ready)
	})
}

func TestPrefetchIsPerConsumerAndFixedWhenItStarts(t *testing.T) {
	c := harness.Connect(t)
	early, late := c.QueueOf("a", "b", "c"), c.QueueOf("x", "y", "z")
	c.Prefetch(1)
	first := c.MustConsume(early)
	held := first.Want("a")
	c.Prefetch(2)
	c.MustConsume(late).Want("x", "y")
	c.Must(held.Ack(false))
	first.Want("b")
	c.WantReady(early, 1)
	c.WantReady(late, 1)
}

func TestFullConsumerIsPassedOver(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueOf("a")
	c.Prefetch(1)
	c.MustConsume(queue).Want("a")
	free := c.NewChannel().MustConsume(queue)
	c.Send(queue, "b", "c", "d")
	free.Want("b", "c", "d")
}

func TestGlobalPrefetchIsSharedByTheChannel(t *testing.T) {
	c := harness.Connect(t)
	c.Must(c.Qos(2, 0, true))
	first, second := c.QueueOf("a"), c.QueueOf("x", "y", "z")
	held := c.MustConsume(first).Want("a")
	subscription := c.MustConsume(second)
	subscription.Want("x")
	c.WantReady(second, 2)
	c.Must(held.Ack(false))
	subscription.Want("y")
	c.WantReady(second, 1)
}

// Celery does this to make room while it holds countdown tasks.
func TestRaisingGlobalPrefetchReachesARunningConsumer(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueOf("a", "b", "c")
	c.Must(c.Qos(1, 0, true))
	subscription := c.MustConsume(queue)
	subscription.Want("a")
	c.WantReady(queue, 2)
	c.Must(c.Qos(2, 0, true))
	subscription.Want("b")
	c.WantReady(queue, 1)
}

func TestPrefetchNeitherLimitsNorCountsGetAndNoAck(t *testing.T) {
	harness.Each(t, map[string]bool{"per consumer": false, "global": true}, func(t *testing.T, global bool) {
		c := harness.Connect(t)
		c.Must(c.Qos(1, 0, global))
		queue := c.QueueOf("a", "b", "c", "d")
		fetched := c.MustGet(queue)
		c.ConsumeNoAck(c.QueueOf("v", "w")).Want("v", "w")
		c.MustConsume(queue).Want("b")
		harness.Equal(t, "get while full", harness.Summary(c.MustGet(queue)), "c")
		if !global { // a full channel stops even no-ack consumers on RabbitMQ
			c.ConsumeNoAck(c.QueueOf("x", "y")).Want("x", "y")
		}
		c.Must(fetched.Ack(false))
		c.WantQueue(queue, "d")
	})
}

func TestPriorityIsIgnoredByAnOrdinaryQueue(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueOf("plain")
	c.MustPublish("", queue, amqp.Publishing{Priority: 9, Body: []byte("urgent")})
	c.WantQueue(queue, "plain", "urgent")
}
