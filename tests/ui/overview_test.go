//go:build !race

package ui

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/tests/harness"
)

// openTabWithClock is openTab on a broker whose clock the test moves.
func openTabWithClock(t *testing.T) (p tab, clocked *cairnmqtest.Broker) {
	t.Helper()
	needBrowser(t)
	harness.OnlyCairnMQ(t, "this test moves the broker's clock")
	t.Parallel()
	p = openTabOn(t, func() *harness.Broker {
		clocked = cairnmqtest.Start(t)
		return &harness.Broker{URL: clocked.URL(), Process: &harness.Process{Addresses: map[string]string{"http": strings.TrimPrefix(clocked.HTTPURL(), "http://")}}}
	})
	return p, clocked
}

func TestUIOverviewListsWhatIsWrongAndNothingElse(t *testing.T) {
	p, clocked := openTabWithClock(t)
	c, admin, attention := p.broker.Connect(t), p.broker.Console(t), p.within("Needs attention")
	c.Must(c.DeclareQueue("events", harness.StreamOf(amqp.Table{"x-max-length-bytes": 25_000})))
	c.Send("events", "a", "b", "c")
	p.enter("", "Overview")
	attention.wantText("Nothing was found")
	p.wantText("Ready 0 and 3 kept in streams")
	p.within("Depth").wantText("Ready 0 Unacked 0 All, with retries 0")

	c.Must(c.DeclareQueue("polled", harness.Traits{}))
	c.Send("polled", "leased", "next")
	p.broker.GRPC(t).ReceiveOne("polled")
	admin.Run("groups move events billing first")
	for i := range 3 {
		c.MustPublish("", "events", amqp.Publishing{Body: harness.Noise(i, 10_000)})
	}
	c.Must(c.DeclareQueue("orders", harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "absent"}}))
	c.Send("orders", "a", "b", "c")
	c.Prefetch(1)
	c.MustConsume("orders").Want("a")
	c.Must(c.DeclareQueue("full", harness.Traits{Args: harness.Limit(1, "reject-publish")}))
	for range 3 {
		c.MustPublish("", "full", harness.Headed("late", amqp.Table{"x-deliver-in": 1000}))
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

// The memory goes to the arguments of imported queues, which no share refuses. They
// alone are more than the alarm allows, so it lasts whatever the garbage collector does.
func TestUIOverviewSaysWhyPublishersAreBlocked(t *testing.T) {
	needBrowser(t)
	const size, imports, queuesEach = 125_000, 14, 64
	b := harness.Unstarted(t, "--memory-limit", "128MiB")
	p := openTabOn(t, func() *harness.Broker { b.Start(t); return b })
	c, admin := b.Connect(t), b.Console(t)
	note := strings.Repeat("x", size)
	for part := range imports {
		var queues []string
		for i := range queuesEach {
			queues = append(queues, fmt.Sprintf(`{"vhost": "/", "name": "large-%d-%d", "durable": true, "arguments": {"note": %q}}`, part, i, note))
		}
		admin.Reading(`{"queues": [` + strings.Join(queues, ",") + `]}`).Run("definitions import -")
	}
	b.WantLogged(t, "memory is low")
	blocks := c.Conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	c.Must(c.Post("", "absent", harness.Transient("waits")))
	harness.Receive(t, blocks)
	p.enter("", "Overview")
	p.within("Needs attention").wantText("Memory ", "of 128 MiB is in use, and publishers are blocked.", "Blocked 1 publisher cannot publish")
	harness.Must(t, c.Socket.Close())
}

func TestUIOverviewSaysThatTheDiskIsLow(t *testing.T) {
	needBrowser(t)
	b := harness.Unstarted(t, "--disk-free-limit", "900TiB")
	p := openTabOn(t, func() *harness.Broker { b.Start(t); return b })
	p.enter("", "Overview")
	p.within("Needs attention").wantText("Disk Only ", "is free, and publishers are blocked until there is more than 900 TiB.")
}

func TestUIReplaysAndReleasesAcrossAChangeOfLeader(t *testing.T) {
	needBrowser(t)
	cl := harness.PlannedCluster(t)
	var leader, via *harness.Node
	p := openTabOn(t, func() *harness.Broker {
		cl.Start(cl.Nodes...)
		leader = cl.AwaitWhole()
		via = cl.Others(leader)[0]
		return via.Broker
	})
	c := via.Connect(t)
	c.Bury("orders", "parked", "a", "b", "c")
	for _, id := range []string{"before", "after"} {
		c.MustPublish("", "orders", harness.Identified(id, amqp.Table{"x-deliver-in": harness.HourMillis}))
	}
	release := func(id string, left ...string) {
		t.Helper()
		p.within("Sections").follow("Scheduled", "Scheduled")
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
	cl.Kill(leader)
	successor := cl.AwaitNodes(via, func(all []harness.NodeStatus) bool {
		return slices.ContainsFunc(all, func(s harness.NodeStatus) bool { return s.Leader && s.Name != leader.Name })
	})
	p.logIn("guest", "guest") // logins are kept by the leader, and end with it
	p.wantText("2 messages will go back")
	p.submit("Replay")
	p.wantText("Replayed 2 messages.", "0 dead letters")
	release("after")
	// What was in the queue when the leader died may be flagged as redelivered.
	harness.Equal(t, "messages", strings.ReplaceAll(strings.Join(via.Connect(t).Drain("orders"), " "), "*", ""), "before a b c after")

	p.follow("Overview", "Overview")
	p.within("Needs attention").wantText("Node down The leader does not hear from " + leader.Name)
	p.within("Nodes").wantNames("tr:has(.badge:not(.bad)) > td:first-child", successor.Name)
	p.within("Nodes").wantNames("tr:has(.badge.bad) > td:first-child", leader.Name)
}

func (p tab) allowAnyFailureOfTheAPI() {
	p.errors.mu.Lock()
	defer p.errors.mu.Unlock()
	p.errors.expected = append(p.errors.expected, p.origin+"/api/")
}

func TestUIOverviewSaysWhatHoldsTheMemory(t *testing.T) {
	p := openTab(t)
	p.broker.Connect(t).QueueOf("a")
	p.enter("", "Overview")
	p.within("Memory in use").wantText("Data that is in no share", "Queued messages")
}
