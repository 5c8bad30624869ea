package amqp

import (
	"strconv"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const noKeys = "RabbitMQ has no keys or limits"

func sendKeyed(c *harness.Client, queue string, key any, bodies ...string) {
	for _, body := range bodies {
		m := harness.Persistent(body)
		m.Headers = amqp.Table{"x-partition-key": key}
		c.MustPublish("", queue, m)
	}
}

func TestAKeyKeepsItsOrderThroughAKill(t *testing.T) {
	c := harness.Private(t).Connect(t)
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-key-concurrency": 1}})
	var bodies []string
	for i := range 30 {
		bodies = append(bodies, strconv.Itoa(i))
	}
	// A number and its text are one key.
	sendKeyed(c, queue, 7, bodies[:15]...)
	sendKeyed(c, queue, "7", bodies[15:]...)
	sendKeyed(c, queue, "bob", "other")
	c.MustConsume(queue).Want("0", "other")

	c.Restart(syscall.SIGKILL)
	subscription := c.MustConsume(queue)
	d := harness.Receive(t, subscription.Deliveries)
	harness.Equal(t, "the first after the kill", harness.Summary(d), "0*")
	subscription.Want("other*")
	for _, body := range bodies[1:] {
		c.Must(d.Ack(false))
		d = harness.Receive(t, subscription.Deliveries)
		harness.Equal(t, "the next of the key", string(d.Body), body)
	}
}

func TestARateSpacesDeliveries(t *testing.T) {
	harness.OnlyCairnMQ(t, noKeys)
	c := harness.Connect(t)
	queue := c.QueueWith(harness.Traits{Args: amqp.Table{"x-rate-limit": 1, "x-rate-period": harness.Moment}})
	c.Send(queue, "a", "b", "c")
	start := time.Now()
	c.ConsumeNoAck(queue).Want("a", "b", "c")
	harness.WantNoSooner(t, start, 2*harness.Moment)
}

func TestALimitOnConcurrencyNeedsAcks(t *testing.T) {
	harness.OnlyCairnMQ(t, noKeys)
	c := harness.Connect(t)
	for _, argument := range []string{"x-key-concurrency", "x-max-concurrency"} {
		queue := c.QueueWith(harness.WithArg(argument, 1))
		c.WantRefused(harness.ErrOf(c.Consume(queue, "", true, false, false, false, nil)), amqp.PreconditionFailed, c.TheQueue(queue)+" limits how many messages are out at once...")
	}
}

func TestAConsumerThatAPolicyCannotBindIsLogged(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	queue := c.Queue()
	subscription := c.ConsumeNoAck(queue)
	b.Console(t).Run("definitions import", harness.FileOf(t, `{"policies": [{"vhost": "/", "name": "p", "pattern": "", "definition": {"max-concurrency": 1}}]}`))
	b.WantLogged(t, "the limit does not bind them")
	c.Send(queue, "a", "b")
	subscription.Want("a", "b")
}

func TestJobArgumentsThatCanHaveNoEffectAreRefused(t *testing.T) {
	harness.OnlyCairnMQ(t, noKeys)
	c := harness.Connect(t)
	for named, args := range map[string]amqp.Table{
		"x-key-concurrency": {"x-key-concurrency": 0},
		"x-key-fair":        {"x-key-fair": "yes"},
		"x-key-from":        {"x-key-from": "routing-key"},
		"x-max-concurrency": {"x-max-concurrency": -1},
		"x-rate-period":     {"x-rate-period": 1000},
		"x-rate-burst":      {"x-rate-burst": 5, "x-max-concurrency": 5},
		"x-rate-limit":      {"x-rate-limit": 10, "x-queue-type": "stream"},
	} {
		c.WantRefused(c.DeclareQueue(c.Name(), harness.Traits{Args: args}), amqp.PreconditionFailed, "invalid arg '"+named+"'...")
	}
}

func TestARedeclarationMayLeaveOutThePluginsArgument(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.WithArg("x-message-deduplication", true))
	c.Must(c.DeclareQueue(queue, harness.Traits{}))
}
