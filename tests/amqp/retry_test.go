package amqp

import (
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func retrying(kind string, minMillis int) amqp.Table {
	return amqp.Table{"x-delayed-retry-type": kind, "x-delayed-retry-min": minMillis}
}

func TestRetriesBackOffUntilTheDeliveryLimit(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	for backoff, waits := range map[string][]int{
		"linear":      {harness.Moment, 2 * harness.Moment, 3 * harness.Moment},
		"exponential": {harness.Moment, 2 * harness.Moment, 4 * harness.Moment},
	} {
		t.Run(backoff, func(t *testing.T) {
			c := harness.Connect(t)
			args, dead := retrying("all", harness.Moment), c.Queue()
			args["x-delayed-retry-backoff"], args["x-delivery-limit"] = backoff, len(waits)
			queue := c.DyingQueue(dead, args)
			c.Send(queue, "a")
			subscription := c.MustConsume(queue)
			d := subscription.Want("a")
			for i, wait := range waits {
				start := time.Now()
				c.Must(d.Nack(false, true))
				d = subscription.Want("a*")
				harness.WantNoSooner(t, start, wait)
				wantDeliveryCount(t, d, i+1)
			}
			c.Must(d.Nack(false, true))
			harness.WantDeaths(t, c.MustGet(dead), harness.Death(queue, "delivery_limit", 1, "", queue))
		})
	}
}

func TestRetryTypeChoosesWhichReturnsWait(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	for kind, atOnce := range map[string][]string{
		"disabled": {"nacked*", "rejected*", "lost*"},
		"failed":   {"nacked*"},
		"returned": {"rejected*", "lost*"},
		"all":      nil,
	} {
		t.Run(kind, func(t *testing.T) {
			c := harness.Connect(t)
			dead, worker := c.Queue(), c.NewChannel()
			queue := c.DyingQueue(dead, retrying(kind, harness.Never))
			c.Send(queue, "discarded", "nacked", "rejected", "lost")
			worker.RejectNext(queue)
			nacked, rejected := worker.MustGet(queue), worker.MustGet(queue)
			worker.MustGet(queue)
			c.Must(nacked.Nack(false, true))
			c.Must(rejected.Reject(true))
			c.Must(worker.Close())
			c.WantQueue(queue, atOnce...)
			c.WantQueue(dead, "discarded")
		})
	}
}

func TestWaitingRetryBlocksNothing(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	args := retrying("all", harness.Never)
	args["x-max-length"], args["x-overflow"] = 1, "reject-publish"
	queue := c.QueueWith(harness.Traits{Args: args})
	c.Prefetch(1)
	subscription := c.MustConsume(queue)
	for _, body := range []string{"a", "b", "c"} {
		c.Send(queue, body)
		c.Must(subscription.Want(body).Reject(true))
	}
	harness.Equal(t, "ready", c.Inspect(queue).Messages, 0)
}

func TestWaitingRetrySurvivesAKillWithItsCount(t *testing.T) {
	const wait = 1000
	c := harness.Private(t).Connect(t)
	queue := c.QueueWith(harness.Traits{Args: retrying("all", wait)})
	c.Send(queue, "a")
	start := time.Now()
	c.Must(c.MustGet(queue).Reject(true))
	c.QueueOf("marker") // once this is confirmed, the retry is on disk too
	c.Restart(syscall.SIGKILL)
	wantDeliveryCount(t, c.MustConsume(queue).Want("a*"), 1)
	harness.WantNoSooner(t, start, wait)
}
