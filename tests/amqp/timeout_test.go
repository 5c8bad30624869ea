package amqp

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func ackWithin(millis int) amqp.Table { return amqp.Table{"x-consumer-timeout": millis} }

func TestConsumerTimeoutClosesTheChannelAndRequeues(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ looks for timeouts once a minute")
	type row struct{ queue, consumer amqp.Table }
	harness.Each(t, map[string]row{
		"queue argument":           {ackWithin(harness.Moment), nil},
		"consume argument":         {nil, ackWithin(harness.Moment)},
		"consumer's is shorter":    {ackWithin(harness.Never), ackWithin(harness.Moment)},
		"argument of quorum queue": {quorum(ackWithin(harness.Moment)), nil},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		queue, worker := c.QueueWith(harness.Traits{Args: r.queue}), c.NewChannel()
		worker.Subscribe(queue, false, r.consumer)
		start := time.Now()
		c.Send(queue, "a")
		worker.WantRefused(nil, 406, "delivery acknowledgement on channel 2 timed out...")
		harness.WantNoSooner(t, start, harness.Moment)
		c.WantQueue(queue, "a*")
		harness.Equal(t, "consumers", c.Inspect(queue).Consumers, 0)
	})
}

func TestQueuesConsumerTimeoutCoversGet(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ looks for timeouts once a minute")
	c := harness.Connect(t)
	queue := c.QueueWith(harness.Traits{Args: ackWithin(harness.Moment)})
	c.Send(queue, "a")
	c.MustGet(queue)
	c.WantRefused(nil, 406, "delivery acknowledgement on channel 1 timed out...")
	c.WantQueue(queue, "a*")
}

func TestConsumerTimeoutSparesWhatIsNotOverdue(t *testing.T) {
	const timeout = 2000 // long enough to ack in
	harness.Each(t, map[string]func(c *harness.Client, queue string){
		"acked":                func(c *harness.Client, queue string) { c.Must(c.MustConsume(queue).Want("a").Ack(false)) },
		"no-ack":               func(c *harness.Client, queue string) { c.ConsumeNoAck(queue).Want("a") },
		"consumer's is longer": func(c *harness.Client, queue string) { c.Subscribe(queue, false, ackWithin(harness.Never)).Want("a") },
	}, func(t *testing.T, take func(*harness.Client, string)) {
		c := harness.Connect(t)
		queue := c.QueueWith(harness.Traits{Args: ackWithin(timeout)})
		c.Send(queue, "a")
		take(c, queue)
		c.Outlast(timeout + harness.Moment)
		c.WantQueue(queue)
	})
}

func TestConsumerTimeoutMustBeAPositiveInteger(t *testing.T) {
	harness.OnlyCairnMQ(t, "RabbitMQ does not check it")
	harness.Each(t, map[string]any{"zero": 0, "string": "1000"}, func(t *testing.T, value any) {
		c := harness.Connect(t)
		is, want := harness.WithArg("x-consumer-timeout", value), "invalid arg 'x-consumer-timeout'..."
		c.WantRefused(c.DeclareQueue(c.Name(), is), 406, want)
		c.WantRefused(harness.ErrOf(c.Consume(c.Queue(), "", false, false, false, false, is.Args)), 406, want)
	})
}
