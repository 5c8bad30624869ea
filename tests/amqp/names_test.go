package amqp

import (
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func reminder(body string, millis int) amqp.Publishing {
	return harness.Headed(body, amqp.Table{"x-schedule-name": "order-1", "x-deliver-in": millis})
}

func keeping(p amqp.Publishing) amqp.Publishing {
	p.Headers["x-schedule-mode"] = "keep"
	return p
}

func TestNamedMessageIsMovedOrKeptAcrossAKill(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Private(t).Connect(t)
	queue := c.Queue()
	c.MustPublish("", queue, reminder("replaced", harness.Never))
	c.Restart(syscall.SIGKILL)
	c.MustPublish("", queue, keeping(reminder("dropped", 0)))
	c.WantQueue(queue)
	subscription, start := c.MustConsume(queue), time.Now()
	c.MustPublish("", queue, reminder("moved", harness.Moment))
	harness.Equal(t, "headers", len(subscription.Want("moved").Headers), 0)
	harness.WantNoSooner(t, start, harness.Moment)
	c.MustPublish("", queue, keeping(reminder("the name is free", 0)))
	subscription.Want("the name is free")
}

func TestTransactionReplacesANamedMessageOnlyAtItsCommit(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	queue, tx := c.Queue(), c.Transaction()
	c.MustPublish("", queue, reminder("first", harness.Never))
	c.Must(tx.Post("", queue, reminder("rolled back", 0)))
	c.Must(tx.TxRollback())
	c.MustPublish("", queue, keeping(reminder("dropped", 0)))
	for _, p := range []amqp.Publishing{reminder("a", 0), reminder("b", harness.Never), keeping(reminder("c", 0)), reminder("d", 0)} {
		c.Must(tx.Post("", queue, p))
	}
	c.Must(tx.TxCommit())
	c.MustPublish("", queue, keeping(reminder("e", 0)))
	c.WantQueue(queue, "a", "d", "e")
}

func TestSeriesThatTwoReplicasDeclareRunsOnce(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	queue, replicas := c.Queue(), []*harness.Client{c, c.NewConnection()}
	// Both must have declared it by then, also on a busy machine.
	start := time.Now().UnixMilli() + 3000
	headers := amqp.Table{"x-schedule-name": "job", "x-schedule-every": 60_000, "x-deliver-at": start}
	for _, replica := range replicas {
		replica.MustPublish("", queue, harness.Headed("run", headers))
	}
	subscription := c.MustConsume(queue)
	harness.Equal(t, "headers", subscription.Want("run").Headers, amqp.Table{"x-scheduled-at": start})
	c.MustPublish("", queue, harness.Headed("the end", amqp.Table{"x-schedule-name": "job"}))
	subscription.Want("the end")
}

func TestBadRecurrenceIsRefusedByName(t *testing.T) {
	harness.OnlyCairnMQ(t, harness.NoDelays)
	c := harness.Connect(t)
	bad := harness.Headed("", amqp.Table{"x-schedule-name": "job", "x-schedule-cron": "0 0 31 2 *"})
	c.WantRefused(c.Post("", c.Queue(), bad), 406, "invalid header 'x-schedule-cron': ...")
}
