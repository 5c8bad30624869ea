package amqp

import (
	"maps"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const (
	settleExchange = "amq.settle"
	noSettlements  = "RabbitMQ has no amq.settle"
)

func connectForSettling(t *testing.T) *harness.Client {
	harness.OnlyCairnMQ(t, noSettlements)
	return harness.Connect(t)
}

func settlement(d amqp.Delivery, more amqp.Table) amqp.Publishing {
	headers := amqp.Table{"x-delivery-tag": int64(d.DeliveryTag)}
	maps.Copy(headers, more)
	return amqp.Publishing{Headers: headers}
}

// settle returns once the settlement is confirmed.
func settle(c *harness.Client, outcome string, d amqp.Delivery, more amqp.Table) {
	c.T.Helper()
	c.MustPublish(settleExchange, outcome, settlement(d, more))
}

func wantLastError(t *testing.T, d amqp.Delivery, text any) {
	t.Helper()
	harness.Equal(t, "x-last-error", d.Headers["x-last-error"], text)
}

func TestTheHandshakeAnnouncesSettlements(t *testing.T) {
	capabilities := connectForSettling(t).Conn.Properties["capabilities"].(amqp.Table)
	harness.Equal(t, "cairnmq.settle", capabilities["cairnmq.settle"], true)
	harness.Equal(t, "cairnmq.schedule", capabilities["cairnmq.schedule"], true)
}

func TestSettlementsCarryATimeAndAnError(t *testing.T) {
	harness.OnlyCairnMQ(t, noSettlements)
	harness.Each(t, map[string]string{"classic": "classic", "quorum": "quorum"}, func(t *testing.T, kind string) {
		c := harness.Connect(t)
		dead := c.Queue()
		queue := c.DyingQueue(dead, amqp.Table{"x-queue-type": kind, "x-delivery-limit": 1})
		c.Send(queue, "a")
		c.Prefetch(1)
		subscription := c.MustConsume(queue)
		d := subscription.Want("a")
		for _, step := range []struct {
			outcome   string
			wait      any
			text      string
			count     int64
			lastError string
		}{
			{"defer", harness.Moment, "limited", 0, "limited"},
			{"retry", float64(harness.Moment), strings.Repeat("é", 512), 1, strings.Repeat("é", 512)},
			{"defer", harness.Moment, "", 1, strings.Repeat("é", 512)},
		} {
			start := time.Now()
			settle(c, step.outcome, d, amqp.Table{"x-retry-in": step.wait, "x-error": step.text})
			d = subscription.Want("a*")
			harness.WantNoSooner(t, start, harness.Moment)
			harness.Equal(t, "headers", d.Headers, amqp.Table{"x-delivery-count": step.count, "x-last-error": step.lastError})
		}
		settle(c, "retry", d, amqp.Table{"x-error": "for good"})
		letter := c.MustGet(dead)
		harness.WantDeaths(t, letter, harness.Death(queue, "delivery_limit", 1, "", queue))
		wantLastError(t, letter, "for good")
	})
}

func TestConfirmedSettlementsSurviveAKill(t *testing.T) {
	harness.OnlyCairnMQ(t, noSettlements)
	c := harness.Private(t).Connect(t)
	dead := c.Queue()
	queue := c.DyingQueue(dead, nil)
	for _, body := range []string{"waits", "acked", "rejected", "retried"} {
		c.MustPublish("", queue, harness.Persistent(body))
	}
	waits, acked, rejected, retried := c.MustGet(queue), c.MustGet(queue), c.MustGet(queue), c.MustGet(queue)
	settle(c, "defer", waits, amqp.Table{"x-retry-in": harness.Never})
	settle(c, "reject", rejected, amqp.Table{"x-error": "malformed"})
	settle(c, "retry", retried, amqp.Table{"x-error": "timeout"})
	settle(c, "ack", acked, nil)
	c.Restart(syscall.SIGKILL)

	d := c.MustGet(queue)
	harness.Equal(t, "delivery", harness.Summary(d), "retried*")
	wantLastError(t, d, "timeout")
	c.WantReady(queue, 0)
	wantLastError(t, c.MustGet(dead), "malformed")
	c.WantRefused(harness.ErrOf(c.QueueDelete(queue, false, true, false)), 406, c.TheQueue(queue)+"...")
}

func TestSettlementsAreConfirmedInOrderWithPublishes(t *testing.T) {
	c := connectForSettling(t)
	queue, other := c.QueueOf("a", "b"), c.Queue()
	a, b := c.MustGet(queue), c.MustGet(queue)
	worker := c.NotifyPublish(make(chan amqp.Confirmation, 4))
	first := c.GetNextPublishSeqNo()
	c.Must(c.Publish(settleExchange, "ack", true, false, settlement(a, nil)))
	c.Must(c.Post("", other, harness.Transient("x")))
	c.Must(c.Post(settleExchange, "retry", settlement(b, nil)))
	c.Must(c.Post("", other, harness.Persistent("y")))
	for i := range uint64(4) {
		harness.Equal(t, "confirm", harness.Receive(t, worker), amqp.Confirmation{DeliveryTag: first + i, Ack: true})
	}
	c.WantQueue(queue, "b*")
}

func TestSettlementsWaitForTheirTransaction(t *testing.T) {
	c := connectForSettling(t)
	dead, results := c.Queue(), c.Queue()
	queue := c.DyingQueue(dead, nil)
	c.Send(queue, "a", "b", "c")
	tx := c.Transaction()
	a, b, third := tx.MustGet(queue), tx.MustGet(queue), tx.MustGet(queue)

	c.Must(tx.Post(settleExchange, "reject", settlement(a, amqp.Table{"x-error": "undone"})))
	c.Must(tx.TxRollback())
	c.Must(tx.Post(settleExchange, "retry", settlement(a, nil)))
	c.Must(tx.Post(settleExchange, "reject", settlement(b, amqp.Table{"x-error": "malformed"})))
	c.Must(third.Ack(false))
	tx.Stage(results, "result")
	c.WantReady(queue, 0)
	c.WantReady(dead, 0)
	c.Must(tx.TxCommit())
	c.WantQueue(results, "result")
	wantLastError(t, c.MustGet(dead), "malformed")

	// A channel that closes gives back what its transaction had settled.
	a = tx.MustGet(queue)
	wantLastError(t, a, nil)
	c.Must(tx.Post(settleExchange, "ack", settlement(a, nil)))
	tx.WantRefused(tx.Post(settleExchange, "ack", settlement(a, nil)), 406, "unknown delivery tag 4")
	c.WantQueue(queue, "a*")
}

func TestABadSettlementClosesTheChannelAndLosesNothing(t *testing.T) {
	harness.OnlyCairnMQ(t, noSettlements)
	type row struct {
		outcome string
		headers amqp.Table
		body    string
		detail  string
	}
	harness.Each(t, map[string]row{
		"outcome":          {"nack", nil, "", `unknown outcome "nack"...`},
		"unknown tag":      {"ack", amqp.Table{"x-delivery-tag": 2}, "", "unknown delivery tag 2"},
		"tag 0":            {"ack", amqp.Table{"x-delivery-tag": 0}, "", "unknown delivery tag 0"},
		"no tag":           {"ack", amqp.Table{"x-delivery-tag": nil}, "", "invalid header 'x-delivery-tag'..."},
		"no time":          {"defer", nil, "", "invalid header 'x-retry-in': defer needs it"},
		"negative time":    {"retry", amqp.Table{"x-retry-in": -1}, "", "invalid header 'x-retry-in': '-1' is below..."},
		"endless time":     {"retry", amqp.Table{"x-retry-in": int64(1) << 62}, "", "invalid header 'x-retry-in'..."},
		"time in words":    {"retry", amqp.Table{"x-retry-in": "soon"}, "", "invalid header 'x-retry-in'..."},
		"time to no avail": {"reject", amqp.Table{"x-retry-in": 1}, "", "invalid header 'x-retry-in'..."},
		"long error":       {"retry", amqp.Table{"x-error": strings.Repeat("e", 1025)}, "", "invalid header 'x-error': it has 1025 bytes..."},
		"error as number":  {"retry", amqp.Table{"x-error": 500}, "", "invalid header 'x-error'..."},
		"error with ack":   {"ack", amqp.Table{"x-error": "e"}, "", "invalid header 'x-error'..."},
		"body":             {"ack", nil, "text", "a publish to amq.settle must have an empty body..."},
	}, func(t *testing.T, bad row) {
		c := harness.Connect(t)
		queue := c.QueueOf("a")
		publishing := settlement(c.MustGet(queue), bad.headers)
		publishing.Body = []byte(bad.body)
		c.WantRefused(c.Post(settleExchange, bad.outcome, publishing), 406, bad.detail)
		c.WantQueue(queue, "a*")
	})
}

func TestOnlyItsOwnChannelSettlesADelivery(t *testing.T) {
	c := connectForSettling(t)
	queue, other := c.QueueOf("a"), c.NewChannel()
	d := c.MustGet(queue)
	other.WantRefused(other.Post(settleExchange, "ack", settlement(d, nil)), 406, "unknown delivery tag 1")
	settle(c, "ack", d, nil)
	c.WantRefused(d.Ack(false), 406, "unknown delivery tag 1")
	c.WantReady(queue, 0)
}

func TestTheExchangeForSettlingCanOnlyBeFound(t *testing.T) {
	c := connectForSettling(t)
	c.Must(c.FindExchange(settleExchange))
	c.WantRefused(c.ExchangeDeclare(settleExchange, "direct", true, false, false, false, nil), 403, "exchange name 'amq.settle' contains reserved prefix...")
	c.WantRefused(c.ExchangeDelete(settleExchange, false, false), 403, "deletion of system...")
	reserved := "no " + c.TheExchange(settleExchange) + ": that name is reserved for settling..."
	c.WantRefused(c.QueueBind(c.Queue(), "ack", settleExchange, false, nil), 404, reserved)
	c.WantRefused(c.ExchangeBind(settleExchange, "ack", "amq.direct", false, nil), 404, reserved)
}

func TestAStreamsGroupSettlesInDetail(t *testing.T) {
	c := connectForSettling(t)
	stream := c.Stream("a")
	member := c.Join(stream, "g")
	c.Must(member.Want("a").Nack(false, true))
	d := member.Want("a*")
	wantDeliveryCount(t, d, 1)

	start := time.Now()
	settle(c, "retry", d, amqp.Table{"x-retry-in": harness.Moment, "x-error": "unkept"})
	d = member.Want("a*")
	harness.WantNoSooner(t, start, harness.Moment)
	wantDeliveryCount(t, d, 2)
	wantLastError(t, d, nil)
	harness.Equal(t, "x-stream-offset", d.Headers["x-stream-offset"], any(int64(0)))

	d = c.ReadFrom(stream, "first").Want("a")
	c.WantRefused(c.Post(settleExchange, "defer", settlement(d, amqp.Table{"x-retry-in": 1})), 406, c.TheQueue(stream)+" is a stream, and only a group...")
}
