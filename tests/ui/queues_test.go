//go:build !race

package ui

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// visitQueue opens a queue without loading the UI again, which is quicker.
func (p tab) visitQueue(name string) {
	p.t.Helper()
	await[string](p, fmt.Sprintf("location.hash = %q", "#/queues/"+name), nil)
	p.wantHeading(name)
}

func TestUICountsAllThatGoesWithAQueue(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("full", harness.Traits{Args: amqp.Table{
		"x-max-length": 2, "x-overflow": "reject-publish", "x-dead-letter-exchange": "absent", "x-dead-letter-strategy": "at-least-once",
	}}))
	for range 51 {
		c.MustPublish("", "full", harness.Headed("m", amqp.Table{"x-deliver-in": 1}))
	}
	c.RejectNext("full")
	c.Must(c.DeclareExchange("feed", "fanout", harness.Traits{AutoDelete: true}))
	c.Bind("full", "feed", "")
	c.Must(c.DeclareQueue("orders", harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "feed"}}))

	p.enter("#/queues", "Queues")
	p.wantText("48 held", "1 stranded")
	p.follow("full", "full")
	p.wantText("Held 48", "Stranded 1")
	p.click("Delete")
	p.wantText("51 messages will be deleted for good: 2 ready, 48 held and 1 stranded", "1 binding removed",
		"1 auto-delete exchange deleted: “feed”", "dead letters taken from “orders”")
	p.submit("Keep")
	p.click("Purge")
	p.wantText("3 messages will be deleted for good: 2 ready and 1 stranded", "It leaves 48 held messages")
	p.submit("Purge")
	p.wantText("Purged 3 messages")

	p.visitQueue("orders")
	p.click("Purge")
	p.wantText("0 messages will be deleted")
	c.Send("orders", slices.Repeat([]string{"m"}, 30)...)
	p.wantText("30 messages will be deleted")
	c.Send("orders", "late")
	p.submit("Purge")
	p.wantText("Purged 31 messages")
}

func TestUIQueueFormFitsTheTypeAndSettingsTellTheTruth(t *testing.T) {
	p := openTab(t)
	p.enter("#/queues", "Queues")
	p.click("New queue")
	p.wantNames("legend", "Time and size", "Dead-lettering", "Retry", "Keys", "Limits", "De-duplication")
	p.choose("Type", "stream")
	p.wantNames("label", "Name", "Type", "Most bytes", "Time to ack", "Drop repeats for", "Keep for", "Partitions", "Partition by", "Other arguments")
	p.fill("Name", " events ")
	p.fill("Keep for", "6M")
	p.wantText("“6M” is ambiguous")
	p.fill("Keep for", "7d")
	p.wantText("That is 7 days")
	p.submit("Declare")
	p.wantField("queues/%2F/events", "arguments", `{"x-queue-type": "stream", "x-max-age": "7D"}`)
	p.within("Settings").wantText("Keep for 7d argument", "Partitions 1 default")

	declareOrders := func(most string) {
		p.follow("Queues", "Queues")
		p.click("New queue")
		p.fill("Name", "orders")
		p.choose("Type", "quorum")
		p.fill("Most messages", most)
		p.fill("Dead-letter exchange", "absent")
		p.fill("Other arguments", "x-mesage-ttl: 5")
		p.wantText("The dead-letter exchange “absent” does not exist")
	}
	p.allowStatus("/api/queues/%2F/orders", http.StatusBadRequest)
	declareOrders("-1")
	p.click("Declare")
	p.wantText("“Most messages” for queue 'orders'")
	p.fill("Most messages", "1,000")
	p.submit("Declare")
	p.within("Settings").wantText("Delivery limit 20 default", "When full Drop the oldest default", "x-mesage-ttl 5 ignored", "exchange 'absent' does not exist")

	declareOrders("9")
	p.click("Declare")
	p.wantText("The queue exists already, with another “Most messages”")
	p.fill("Most messages", "1000")
	p.submit("Declare")
	p.wantText("“orders” exists already. Nothing was changed.")
}

func TestUIShowsWhatAPolicyWouldDo(t *testing.T) {
	p, c := openUI(t)
	for _, queue := range []string{"orders", "parked"} {
		c.Must(c.DeclareQueue(queue, harness.Traits{}))
	}
	c.Send("orders", slices.Repeat([]string{"m"}, 10)...)
	p.define(`{"policies": [
		{"vhost": "/", "name": "bury", "pattern": "^orders$", "definition": {"dead-letter-exchange": "", "dead-letter-routing-key": "parked"}},
		{"vhost": "/", "name": "keep", "pattern": "^log", "apply-to": "streams", "definition": {"max-age": "6M"}}]}`)
	p.enter("#/admin/policies", "Admin")

	p.click("New policy")
	p.fill("Name", "short ")
	p.fill("Pattern", `(?i)\AORD`) // JavaScript would refuse this
	p.wantText("1 queue: orders: stays under “bury”")
	p.fill("Priority", "1")
	p.allowStatus("/api/dry-run/policies/%2F/short", http.StatusBadRequest)
	p.fill("Most messages", "-8")
	p.wantText("invalid value of “Most messages”")
	p.fill("Most messages", "8")
	p.wantText("At once: 2 messages dropped", "It displaces “bury”", "loses Dead-letter exchange")
	p.fill("Priority", "-1")
	p.wantText("stays under “bury”")
	p.submit("Save")
	p.wantField("policies/%2F/short", "priority", "-1")

	p.click("Edit bury")
	p.fill("Most messages", "7")
	p.wantText("At once: 3 messages dead-lettered")
	p.submit("Cancel")
	p.click("Delete bury")
	p.wantText("At once: 2 messages dropped", "comes under “short”")
	c.WantReady("orders", 10)
	p.allowGone("/policies/%2F/bury")
	p.submit("Delete")
	c.WantReady("orders", 8)

	p.click("Edit keep")
	p.wantValue("Keep for", "180d")
	p.wantNames("legend", "Time and size", "De-duplication", "Streams")
	p.choose("Apply to", "exchanges")
	p.wantNames("legend", "Streams", "Exchanges")
	p.submit("Cancel")
	p.click("New operator policy")
	p.wantNames("fieldset label", "Message TTL", "Delete when unused for", "Most messages", "Most bytes", "When full", "Delivery limit",
		"Concurrency per key", "Rate limit per key", "Concurrency", "Rate limit", "Rate period", "Burst")
	p.submit("Cancel")

	p.do(chromedp.EmulateViewport(375, 700))
	p.wantText("Most messages: 8", "-1")
}

func TestUITreatsAStreamAsHistoryWithGroups(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("events", harness.StreamOf(nil)))
	c.Bind("events", "amq.topic", "#")
	for range 1001 {
		c.Must(c.Publish("", "events", false, false, harness.Persistent("m")))
	}
	c.Send("events", "last")
	admin := p.broker.Console(t)
	admin.Run("groups move events audit first")
	admin.Run("groups move events billing next")

	p.enter("#/queues", "Queues")
	p.wantText("stream, 1,002 kept – – – – 0")
	p.follow("events", "events")
	p.wantNames(".pair:has(svg) h2", "Messages per second", "History")
	groups := p.within("Consumer groups")
	groups.click("Lag")
	groups.wantNames(tableRows, "audit", "billing")
	for _, move := range []struct{ group, to, shown string }{{"audit", "1,000", "audit 0 2"}, {"billing", " First", "billing 0 1,002"}} {
		groups.click("Move " + move.group)
		p.fill("To", move.to)
		p.submit("Move")
		groups.wantText(move.shown)
	}
	groups.wantNames(tableRows, "billing", "audit")
	p.fill("Search groups", " aud")
	groups.wantNames(tableRows, "audit")
	p.within("Bindings").wantText("amq.topic")

	p.click("Delete")
	p.wantText("1,002 messages will be deleted", "2 groups forgotten: “audit” and “billing”")
}

func TestUICountsBusyLongPollWorkersAsConsumers(t *testing.T) {
	p, c := openUI(t)
	queue := c.QueueOf("taken", "waiting")
	p.broker.GRPC(t).ReceiveOne(queue)
	p.enter("#/queues", "Queues")
	p.wantText("1 polling")
	p.follow(queue, queue)
	p.wantText("Consumers 1 1 by long poll", "It is consumed by 1 long-poll worker")
}

func TestUIOffersOnlyWhatAUserMayDoWithAQueue(t *testing.T) {
	p, c := openUI(t)
	for _, queue := range []string{"orders", "secret"} {
		c.Must(c.DeclareQueue(queue, harness.Traits{}))
	}
	c.Must(c.DeclareQueue("events", harness.StreamOf(nil)))
	p.broker.Console(t).Run("groups move events audit first")
	p.define(`{"users": [{"name": "ann", "password": "secret", "tags": "management"}],
		"permissions": [{"vhost": "/", "user": "ann", "configure": "", "write": "", "read": "^orders$"}]}`)
	conn := p.broker.DialNamed(t, "ann", "secret", "/", "mailer")
	ch, err := conn.Channel()
	harness.Must(t, err)
	harness.Must(t, harness.ErrOf(ch.Consume("orders", "", false, false, false, false, nil)))

	p.load("#/queues")
	p.logIn("ann", "secret")
	p.wantText("3 queues")
	p.wantNames("main button")
	p.follow("orders", "orders")
	p.wantNames("main button", "Purge", "Search", "More filters")
	p.within("Consumers").follow("mailer", "mailer")
	p.visitQueue("secret")
	p.wantText("You may not read this queue")
	p.wantNames("main button")
	p.visitQueue("events")
	p.wantText("Lag of audit", "You may not read this queue")
	p.wantNames("main button")
}
