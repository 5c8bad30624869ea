package amqp

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestOverflowModeChoosesWhatGivesWay(t *testing.T) {
	type row struct {
		args               amqp.Table
		nacked, kept, dead []string
	}
	older, newer := []string{"aa", "bb"}, []string{"cc", "dd"}
	harness.Each(t, map[string]row{
		"default":                 {amqp.Table{"x-max-length": 2}, nil, newer, older},
		"drop-head":               {harness.Limit(2, "drop-head"), nil, newer, older},
		"reject-publish":          {harness.Limit(2, "reject-publish"), newer, older, nil},
		"reject-publish-dlx":      {harness.Limit(2, "reject-publish-dlx"), newer, older, newer},
		"drop-head by bytes":      {amqp.Table{"x-max-length-bytes": 5}, nil, newer, older},
		"reject-publish by bytes": {amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"}, newer, older, nil},
	}, func(t *testing.T, r row) {
		c := harness.Connect(t)
		dead := c.Queue()
		queue := c.DyingQueue(dead, r.args)
		harness.Equal(t, "nacked", c.Offer("", queue, "aa", "bb", "cc", "dd"), r.nacked)
		c.WantQueue(queue, r.kept...)
		letters := c.MustConsume(dead)
		for _, body := range r.dead {
			harness.WantDeaths(t, letters.Want(body), harness.Death(queue, "maxlen", 1, "", queue))
		}
		c.Send(dead, "marker")
		letters.Want("marker")
	})
}

func TestRefusedMessageReachesOtherQueuesAndIsNotReturned(t *testing.T) {
	c := harness.Connect(t)
	exchange, full := c.Exchange("fanout"), c.QueueWith(harness.Traits{Args: harness.Limit(0, "reject-publish")})
	c.Bind(full, exchange, "")
	roomy, returns := c.BoundQueue(exchange, ""), c.NotifyReturn(make(chan amqp.Return, 1))
	harness.Equal(t, "nacked", c.Offer(exchange, "", "a"), []string{"a"})
	c.WantQueue(roomy, "a")

	confirm, err := c.PublishWithDeferredConfirm("", full, true, false, harness.Persistent("mandatory"))
	c.Must(err)
	harness.Equal(t, "acked", confirm.Wait(), false)
	harness.Equal(t, "returns", len(returns), 0)
}

func TestLengthLimitSparesUnackedMessagesUntilTheyAreRequeued(t *testing.T) {
	type row struct{ kept, dead []string }
	for overflow, r := range map[string]row{
		"drop-head":      {[]string{"b"}, []string{"a"}},
		"reject-publish": {[]string{"a*", "b"}, nil},
	} {
		t.Run(overflow, func(t *testing.T) {
			c := harness.Connect(t)
			dead := c.Queue()
			queue := c.DyingQueue(dead, harness.Limit(1, overflow))
			c.Send(queue, "a")
			unacked := c.MustGet(queue)
			c.Send(queue, "b")
			c.Must(unacked.Reject(true))
			c.WantQueue(dead, r.dead...)
			c.WantQueue(queue, r.kept...)
		})
	}
}

// unusedMillis is an x-expires long enough for a test to use the queue in time.
const unusedMillis = 2000

func TestUnusedQueueExpiresWithoutDeadLetters(t *testing.T) {
	c := harness.Connect(t)
	dead, start := c.Queue(), time.Now()
	queue := c.DyingQueue(dead, amqp.Table{"x-expires": 3 * harness.Moment})
	c.WantExpired(queue)
	harness.WantNoSooner(t, start, 3*harness.Moment)
	c.WantGone((*harness.Client).FindQueue, queue)
	c.WantQueue(dead)
}

func TestUseRenewsAnExpiringQueue(t *testing.T) {
	is := harness.WithArg("x-expires", unusedMillis)
	harness.Each(t, map[string]func(c *harness.Client, queue string){
		"get":             func(c *harness.Client, queue string) { c.Drain(queue) },
		"declare":         func(c *harness.Client, queue string) { c.Must(c.DeclareQueue(queue, is)) },
		"passive declare": func(c *harness.Client, queue string) { c.Inspect(queue) },
	}, func(t *testing.T, use func(*harness.Client, string)) {
		c := harness.Connect(t)
		queue := c.QueueWith(is)
		time.Sleep(harness.Moment * time.Millisecond) // so that the two deadlines can be told apart
		start := time.Now()
		use(c, queue)
		c.WantExpired(queue)
		harness.WantNoSooner(t, start, unusedMillis)
	})
}

func TestConsumerHoldsAnExpiringQueue(t *testing.T) {
	c := harness.Connect(t)
	queue := c.QueueWith(harness.WithArg("x-expires", unusedMillis))
	subscription := c.ConsumeNoAck(queue)
	c.Outlast(unusedMillis)
	c.Send(queue, "a")
	subscription.Want("a")
	start := time.Now()
	c.Must(c.Cancel(subscription.Tag, false))
	c.WantExpired(queue)
	harness.WantNoSooner(t, start, unusedMillis)
}

func TestClientsPastTheirShareOfMemoryAreRefusedAndTheAPIAnswers(t *testing.T) {
	const refusal = "connections, channels and consumers take all their 33554432 bytes of memory: close some, or raise --memory-limit"
	b := harness.Private(t, "--memory-limit", "128MiB")
	c, bystander := b.Connect(t), b.Connect(t)
	queue, heavy := c.Queue(), amqp.Table{"note": strings.Repeat("x", 100<<10)}
	for range 326 { // each weighs a little over 100 KiB, so the last passes 32 MiB
		c.Subscribe(queue, false, heavy)
	}
	closed := bystander.Conn.NotifyClose(make(chan *amqp.Error, 1))
	if harness.ErrOf(bystander.Conn.Channel()) == nil {
		t.Fatal("a channel was opened")
	}
	reply := harness.Receive(t, closed)
	harness.WantReply(t, reply.Code, reply.Reason, 530, refusal)
	b.MQTTWire(t, harness.PlainConnect[3]).Want("\x20\x00\x03")
	b.MQTTWire(t, harness.PlainConnect[5]).Want("\x20\x00\x97")
	if b.Login("guest", "guest", "/") == nil {
		t.Fatal("a connection was opened")
	}
	status, _ := b.Request(t, "DELETE", "/api/queues/%2F/"+queue, "guest", "guest")
	harness.Equal(t, "status of the deletion", status, 204)
	harness.Must(t, b.Login("guest", "guest", "/"))
}
