package tests

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func limit(length int, overflow string) amqp.Table {
	return amqp.Table{"x-max-length": length, "x-overflow": overflow}
}

// offer publishes each message in turn, and returns those that were nacked.
func (c *client) offer(exchange, key string, bodies ...string) (nacked []string) {
	c.t.Helper()
	for _, body := range bodies {
		confirm, err := c.PublishWithDeferredConfirm(exchange, key, false, false, persistent(body))
		c.must(err)
		if !confirm.Wait() {
			nacked = append(nacked, body)
		}
	}
	equal(c.t, "channel closed", c.IsClosed(), false)
	return nacked
}

func TestOverflowModeChoosesWhatGivesWay(t *testing.T) {
	type row struct {
		args               amqp.Table
		nacked, kept, dead []string
	}
	older, newer := []string{"aa", "bb"}, []string{"cc", "dd"}
	each(t, map[string]row{
		"default":                 {amqp.Table{"x-max-length": 2}, nil, newer, older},
		"drop-head":               {limit(2, "drop-head"), nil, newer, older},
		"reject-publish":          {limit(2, "reject-publish"), newer, older, nil},
		"reject-publish-dlx":      {limit(2, "reject-publish-dlx"), newer, older, newer},
		"drop-head by bytes":      {amqp.Table{"x-max-length-bytes": 5}, nil, newer, older},
		"reject-publish by bytes": {amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"}, newer, older, nil},
	}, func(t *testing.T, r row) {
		c := connect(t)
		dead := c.queue()
		queue := c.dyingQueue(dead, r.args)
		equal(t, "nacked", c.offer("", queue, "aa", "bb", "cc", "dd"), r.nacked)
		c.wantQueue(queue, r.kept...)
		letters := c.consume(dead)
		for _, body := range r.dead {
			wantDeaths(t, letters.want(body), death(queue, "maxlen", 1, "", queue))
		}
		c.send(dead, "marker")
		letters.want("marker")
	})
}

func TestRefusedMessageReachesOtherQueuesAndIsNotReturned(t *testing.T) {
	c := connect(t)
	exchange, full := c.exchange("fanout"), c.queueWith(traits{args: limit(0, "reject-publish")})
	c.bind(full, exchange, "")
	roomy, returns := c.boundQueue(exchange, ""), c.NotifyReturn(make(chan amqp.Return, 1))
	equal(t, "nacked", c.offer(exchange, "", "a"), []string{"a"})
	c.wantQueue(roomy, "a")

	confirm, err := c.PublishWithDeferredConfirm("", full, true, false, persistent("mandatory"))
	c.must(err)
	equal(t, "acked", confirm.Wait(), false)
	equal(t, "returns", len(returns), 0)
}

func TestLengthLimitSparesUnackedMessagesUntilTheyAreRequeued(t *testing.T) {
	type row struct{ kept, dead []string }
	for overflow, r := range map[string]row{
		"drop-head":      {[]string{"b"}, []string{"a"}},
		"reject-publish": {[]string{"a*", "b"}, nil},
	} {
		t.Run(overflow, func(t *testing.T) {
			c := connect(t)
			dead := c.queue()
			queue := c.dyingQueue(dead, limit(1, overflow))
			c.send(queue, "a")
			unacked := c.get(queue)
			c.send(queue, "b")
			c.must(unacked.Reject(true))
			c.wantQueue(dead, r.dead...)
			c.wantQueue(queue, r.kept...)
		})
	}
}

// unusedMillis is an x-expires long enough for a test to use the queue in time.
const unusedMillis = 2000

// wantExpired watches a queue by publishing, which unlike a passive declare does not renew it.
func (c *client) wantExpired(queue string) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		probe := c.plainChannel()
		returns := probe.NotifyReturn(make(chan amqp.Return, 1))
		c.must(probe.Confirm(false))
		// A queue that expires under a message may nack it.
		confirm, err := probe.PublishWithDeferredConfirm("", queue, true, false, transient("probe"))
		c.must(err)
		confirm.Wait()
		returned := len(returns) > 0
		if c.must(probe.Close()); returned {
			return
		}
	}
	c.t.Fatalf("queue %s never expired", queue)
}

func TestUnusedQueueExpiresWithoutDeadLetters(t *testing.T) {
	c := connect(t)
	dead, start := c.queue(), time.Now()
	queue := c.dyingQueue(dead, amqp.Table{"x-expires": 3 * moment})
	c.wantExpired(queue)
	wantNoSooner(t, start, 3*moment)
	c.wantGone((*client).findQueue, queue)
	c.wantQueue(dead)
}

func TestUseRenewsAnExpiringQueue(t *testing.T) {
	is := withArg("x-expires", unusedMillis)
	each(t, map[string]func(c *client, queue string){
		"get":             func(c *client, queue string) { c.drain(queue) },
		"declare":         func(c *client, queue string) { c.must(c.declareQueue(queue, is)) },
		"passive declare": func(c *client, queue string) { c.inspect(queue) },
	}, func(t *testing.T, use func(*client, string)) {
		c := connect(t)
		queue := c.queueWith(is)
		time.Sleep(moment * time.Millisecond) // so that the two deadlines can be told apart
		start := time.Now()
		use(c, queue)
		c.wantExpired(queue)
		wantNoSooner(t, start, unusedMillis)
	})
}

func TestConsumerHoldsAnExpiringQueue(t *testing.T) {
	c := connect(t)
	queue := c.queueWith(withArg("x-expires", unusedMillis))
	subscription := c.consumeNoAck(queue)
	c.outlast(unusedMillis)
	c.send(queue, "a")
	subscription.want("a")
	start := time.Now()
	c.must(c.Cancel(subscription.tag, false))
	c.wantExpired(queue)
	wantNoSooner(t, start, unusedMillis)
}

func TestClientsPastTheirShareOfMemoryAreRefusedAndTheAPIAnswers(t *testing.T) {
	const refusal = "connections, channels and consumers take all their 33554432 bytes of memory: close some, or raise --memory-limit"
	b := private(t, "--memory-limit", "128MiB")
	c, bystander := b.connect(t), b.connect(t)
	queue, heavy := c.queue(), amqp.Table{"note": strings.Repeat("x", 100<<10)}
	for range 326 { // each weighs a little over 100 KiB, so the last passes 32 MiB
		c.subscribe(queue, false, heavy)
	}
	closed := bystander.conn.NotifyClose(make(chan *amqp.Error, 1))
	if errOf(bystander.conn.Channel()) == nil {
		t.Fatal("a channel was opened")
	}
	reply := receive(t, closed)
	wantReply(t, reply.Code, reply.Reason, 530, refusal)
	b.mqttWire(t, plainConnect[3]).want("\x20\x00\x03")
	b.mqttWire(t, plainConnect[5]).want("\x20\x00\x97")
	if b.login("guest", "guest", "/") == nil {
		t.Fatal("a connection was opened")
	}
	status, _ := b.request(t, "DELETE", "/api/queues/%2F/"+queue, "guest", "guest")
	equal(t, "status of the deletion", status, 204)
	must(t, b.login("guest", "guest", "/"))
}
