//go:build !race

package tests

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/cairnmqtest"
)

// openTabWithClock is openTab on a broker whose clock the test moves.
func openTabWithClock(t *testing.T) (p tab, clocked *cairnmqtest.Broker) {
	t.Helper()
	needBrowser(t)
	onlyCairnMQ(t, "this test moves the broker's clock")
	t.Parallel()
	p = openTabOn(t, func() *broker {
		clocked = cairnmqtest.Start(t)
		return &broker{url: clocked.URL(), process: &process{addresses: map[string]string{"http": strings.TrimPrefix(clocked.HTTPURL(), "http://")}}}
	})
	return p, clocked
}

func TestUIOverviewListsWhatIsWrongAndNothingElse(t *testing.T) {
	p, clocked := openTabWithClock(t)
	c, admin, attention := p.broker.connect(t), p.broker.console(t), p.within("Needs attention")
	c.must(c.declareQueue("events", streamOf(amqp.Table{"x-max-length-bytes": 25_000})))
	c.send("events", "a", "b", "c")
	p.enter("", "Overview")
	attention.wantText("Nothing was found")
	p.wantText("Ready 0 and 3 kept in streams")
	p.within("Depth").wantText("Ready 0 Unacked 0 All, with retries 0")

	c.must(c.declareQueue("polled", traits{}))
	c.send("polled", "leased", "next")
	p.broker.grpc(t).receiveOne("polled")
	admin.run("groups move events billing first")
	for i := range 3 {
		c.publish("", "events", amqp.Publishing{Body: noise(i, 10_000)})
	}
	c.must(c.declareQueue("orders", traits{args: amqp.Table{"x-dead-letter-exchange": "absent"}}))
	c.send("orders", "a", "b", "c")
	c.prefetch(1)
	c.consume("orders").want("a")
	c.must(c.declareQueue("full", traits{args: limit(1, "reject-publish")}))
	for range 3 {
		c.publish("", "full", headed("late", amqp.Table{"x-deliver-in": 1000}))
	}
	clocked.Advance(10 * time.Minute)
	p.load("")
	attention.wantText(
		"Stuck orders has had nothing acked for 10m", ": 1 unacked, and 2 waiting.", "Stuck polled",
		"Dead end orders has nowhere to send its dead letters. The dead-letter exchange 'absent' does not exist.",
		"Missed The group billing of events has missed 4 messages",
		"Lagging The group billing of events is 2 messages behind, and has no member.",
		"Held full is full, and holds back 2 messages",
		"No consumer full holds 1 message")
	attention.wantNames(".badge", "Stuck", "Stuck", "Dead end", "Missed", "Lagging", "Held", "No consumer")
}

// The memory goes to large messages for consumers that do not read them.
func TestUIOverviewSaysWhyPublishersAreBlocked(t *testing.T) {
	needBrowser(t)
	const size, messages = 15 << 20, 7
	b := unstarted(t, "--memory-limit", "128MiB")
	p := openTabOn(t, func() *broker { b.start(t); return b })
	slow := layCable(t, b.process.addresses["amqp"])
	var queues []string
	c, admin := b.connect(t), b.console(t)
	for i := range messages {
		queues = append(queues, fmt.Sprint("large", i))
		c.must(c.declareQueue(queues[i], traits{}))
		admin.run("queues pause", queues[i])
		c.publish("", queues[i], amqp.Publishing{Body: make([]byte, size)})
		(&broker{url: "amqp://guest:guest@" + slow.Addr().String() + "/"}).connect(t).consume(queues[i])
	}
	slow.cut.Lock()
	defer slow.cut.Unlock()
	for _, queue := range queues {
		admin.run("queues resume", queue)
	}
	b.wantLogged(t, "memory is low")
	blocks := c.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	c.must(c.post("", "absent", transient("waits")))
	receive(t, blocks)
	p.enter("", "Overview")
	p.within("Needs attention").wantText("Memory ", "of 128 MiB is in use, and publishers are blocked.", "Blocked 1 publisher cannot publish")
	must(t, c.socket.Close())
}

func TestUIOverviewSaysThatTheDiskIsLow(t *testing.T) {
	needBrowser(t)
	b := unstarted(t, "--disk-free-limit", "900TiB")
	p := openTabOn(t, func() *broker { b.start(t); return b })
	p.enter("", "Overview")
	p.within("Needs attention").wantText("Disk Only ", "is free, and publishers are blocked until there is more than 900 TiB.")
}

func TestUIReplaysAndReleasesAcrossAChangeOfLeader(t *testing.T) {
	needBrowser(t)
	cl := plannedCluster(t)
	var leader, via *node
	p := openTabOn(t, func() *broker {
		cl.start(cl.nodes...)
		leader = cl.awaitWhole()
		via = cl.others(leader)[0]
		return via.broker
	})
	c := via.connect(t)
	c.bury("orders", "parked", "a", "b", "c")
	for _, id := range []string{"before", "after"} {
		c.publish("", "orders", identified(id, amqp.Table{"x-deliver-in": hourMillis}))
	}
	release := func(id string, left ...string) {
		t.Helper()
		p.follow("Scheduled", "Scheduled")
		p.click("Release now " + id)
		p.submit("Release")
		p.wantNames(messageRows, left...)
	}
	p.enter("#/queues", "Queues")
	release("before", "after")
	p.load("#/dead-letters/parked")
	p.click("Replay a")
	p.wantNames(messageRows, "b", "c")
	p.click("Replay all")
	p.wantText("2 messages will go back")

	p.allowAnyFailureOfTheAPI()
	cl.kill(leader)
	successor := cl.awaitNodes(via, func(all []nodeStatus) bool {
		return slices.ContainsFunc(all, func(s nodeStatus) bool { return s.Leader && s.Name != leader.name })
	})
	p.logIn("guest", "guest") // a login is the leader's
	p.wantText("2 messages will go back")
	p.submit("Replay")
	p.wantText("Replayed 2 messages.", "0 dead letters")
	release("after")
	// What was in the queue when the leader died may be flagged as redelivered.
	equal(t, "messages", strings.ReplaceAll(strings.Join(via.connect(t).drain("orders"), " "), "*", ""), "before a b c after")

	p.follow("Overview", "Overview")
	p.within("Needs attention").wantText("Node down The leader does not hear from " + leader.name)
	p.within("Nodes").wantNames("tr:has(.badge:not(.bad)) > td:first-child", successor.name)
	p.within("Nodes").wantNames("tr:has(.badge.bad) > td:first-child", leader.name)
}

func (p tab) allowAnyFailureOfTheAPI() {
	p.errors.mu.Lock()
	defer p.errors.mu.Unlock()
	p.errors.expected = append(p.errors.expected, p.origin+"/api/")
}
