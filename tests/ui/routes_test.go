//go:build !race

package ui

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

var inAnHour = amqp.Table{"x-deliver-in": harness.HourMillis}

func TestUINamesWhatGoesWithAnExchangeOrABinding(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareExchange("hub", "headers", harness.Traits{AutoDelete: true}))
	c.Must(c.DeclareExchange("main", "direct", harness.Traits{Args: amqp.Table{"alternate-exchange": "hub"}}))
	for _, name := range []string{"near", "far", "spared"} {
		c.Must(c.DeclareExchange(name, "fanout", harness.Traits{AutoDelete: true}))
	}
	c.Must(c.DeclareQueue("work", harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "hub"}}))
	c.BindExchange("hub", "near", "")
	c.BindExchange("near", "far", "")
	c.BindExchange("hub", "spared", "")
	c.Bind("work", "spared", "")
	c.Must(c.QueueBind("work", "k", "hub", false, amqp.Table{"tier": "2", "rank": 2}))

	p.enter("#/exchanges/hub", "hub")
	p.click("Unbind spared from hub")
	p.wantText("“spared” will no longer send to exchange “hub” by the binding with no key. No queued message is lost.")
	p.submit("Keep")

	p.click("Delete")
	p.wantText("4 bindings will be deleted", "2 auto-delete exchanges will be left with no binding", "“near”", "“far”",
		"drop what dies: “work”.", "drop what no binding matches: “main”.")
	c.Must(c.DeclareQueue("safe", harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "far", "x-dead-letter-strategy": "at-least-once"}}))
	c.MustPublish("near", "", harness.Identified("late", inAnHour))
	p.wantText("keep what dies as stranded: “safe”.", "1 scheduled message will be dropped")
	p.submit("Keep")

	p.click("Unbind hub from work")
	p.wantText(`by the binding k · rank: 2, tier: "2".`, "It is the last binding of “hub”", "2 auto-delete exchanges")
	p.submit("Unbind")
	// The exchange's page would now be refused, so the dialog has left it.
	p.wantHeading("Exchanges")
	c.WantGone((*harness.Client).FindExchange, "far")
	c.Must(c.FindExchange("spared"))
}

func TestUISaysWhatADeclarationABindingAndAPublishDid(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("orders", harness.Traits{}))
	p.enter("#/exchanges", "Exchanges")
	p.click("New exchange")
	p.fill("Name", " later ")
	p.choose("Type", "x-consistent-hash")
	p.wantNames(".field > label", "Name", "Type", "Hash header", "Alternate exchange", "Other arguments")
	p.choose("Type", "x-delayed-message")
	p.wantNames(".field > label", "Name", "Type", "Routes as", "Alternate exchange", "Other arguments")
	p.submit("Declare")
	p.wantText("Declared “later”.", "x-delayed-type direct")

	p.follow("Exchanges", "Exchanges")
	p.click("New exchange")
	p.fill("Name", "later")
	p.choose("Type", "x-delayed-message")
	p.choose("Routes as", "topic")
	p.allowStatus("/api/exchanges/%2F/later", http.StatusBadRequest)
	p.click("Declare")
	p.wantText("“Routes as”")
	p.choose("Routes as", "direct")
	p.submit("Declare")
	p.wantText("“later” exists already")
	p.wantHeading("later")

	for _, told := range []string{"Bound.", "That binding exists already."} {
		p.click("Add binding")
		p.fill("Routing key", "a/b c")
		p.fill("Destination", "orders ")
		p.submit("Bind")
		p.wantText(told)
	}

	p.click("Publish")
	p.fill("TTL", "90m")
	p.wantText("That is 1 hour")
	p.submit("Cancel")
	const day = 24 * time.Hour
	for _, header := range []struct{ typed, told string }{
		{fmt.Sprint("x-deliver-in: ", (day + 90*time.Minute).Milliseconds()), "it is due in 1d 1h"},
		{fmt.Sprint("x-deliver-at: ", time.Now().Add(2*day+90*time.Minute).UnixMilli()), "it is due in 2d 1h"},
		{fmt.Sprint("x-delay: ", (3*day + 90*time.Minute).Milliseconds()), "it is due in 3d 1h"},
		{"x-deliver-at: 1", "Published at once: x-deliver-at did not delay it."},
	} {
		p.click("Publish")
		p.fill("Routing key", "a/b c")
		p.fill("Headers", header.typed)
		p.submit("Publish")
		p.wantText(header.told)
	}
}

func TestUIFindsAScheduledMessageAndKeepsItWithoutARoute(t *testing.T) {
	p, c := openUI(t)
	queue := c.BoundQueue("amq.direct", "k")
	c.MustPublish("amq.direct", "k", harness.Identified("sought", inAnHour))
	c.MustPublish("amq.direct", "k", harness.Identified("other", inAnHour))
	id := p.broker.Console(t).Column("id", "scheduled")[0]
	c.Must(c.QueueUnbind(queue, "k", "amq.direct", nil))

	p.enter("#/scheduled", "Scheduled")
	p.fill("Search by message id", " other ")
	p.wantNames(messageRows, "other")
	p.fill("Search by message id", id)
	p.wantNames(messageRows, "sought")
	p.click("Release now sought")
	p.allowStatus("/api/scheduled/%2F/"+id+"/release", http.StatusConflict)
	p.click("Release")
	p.wantText("the message keeps waiting")
	c.Bind(queue, "amq.direct", "k")
	p.submit("Release")
	c.WantQueue(queue, "sought")
}

func TestUIOffersOnlyTheRoutingActionsThatAUserMayTake(t *testing.T) {
	p, c := openUI(t)
	for _, name := range []string{"mine", "theirs"} {
		c.Must(c.DeclareExchange(name, "fanout", harness.Traits{}))
		c.Must(c.DeclareQueue(name+"-q", harness.Traits{}))
		c.Bind(name+"-q", "mine", "")
	}
	c.MustPublish("theirs", "", harness.Identified("secret", inAnHour))
	admin := p.broker.Console(t)
	admin.Reading("pw").Run("users add ann management")
	permit := func(configure, write, read string) {
		admin.Run("users set-permissions ann", "--configure", configure, "--write", write, "--read", read)
	}
	const actions = "main button"

	permit("", "", "^mine")
	p.load("#/scheduled")
	p.logIn("ann", "pw")
	p.wantText("You may not see them")
	p.follow("Exchanges", "Exchanges")
	p.wantNames(actions)
	p.follow("mine", "mine")
	p.wantNames(actions, "Trace a route", "Watch", "Stop")
	p.follow("Topology", "Topology")
	awaitValue(p, `[...document.querySelectorAll("main option")].map((option) => option.text)`, []string{"mine"})

	permit("^mine", "^mine", "^mine")
	p.follow("Scheduled", "Scheduled")
	p.wantText("leaves out 1 message", "see none of the messages that wait")
	p.follow("Exchanges", "Exchanges")
	p.wantNames(actions, "New exchange")
	p.follow("theirs", "theirs")
	p.wantNames(actions)
	p.load("#/exchanges/mine")
	p.wantNames(actions, "Trace a route", "Publish", "Delete", "Add binding", "Unbind mine from mine-q", "Watch", "Stop")
}

func TestUIMapShowsWhatMatchedAndKeepsItInView(t *testing.T) {
	const common = "company.production.orders."
	p, c := openUI(t)
	c.Must(c.DeclareExchange("events", "topic", harness.Traits{Transient: true}))
	for i := range 200 {
		name := fmt.Sprintf("%s%03d.processing.v%d", common, i/2, i%2)
		c.Must(c.DeclareQueue(name, harness.Traits{Transient: true}))
		c.Bind(name, "events", fmt.Sprint("n.", i))
	}
	last := common + "099.processing.v1"
	c.Bind(last, "events", "order.eu.*")
	c.Bind(last, "events", "refund.eu.*")
	c.Must(c.QueueBind(last, "", "amq.headers", false, amqp.Table{"n": "2"}))

	p.enter("#/topology?exchange=events&key=refund.eu.1", "Topology")
	const litLabels = `[...document.querySelectorAll(".label.lit")].map((label) => label.lastChild.data)`
	awaitValue(p, litLabels, []string{"refund.eu.*"})
	awaitValue(p, `[...document.querySelectorAll("a.lit")].map((node) => node.getBoundingClientRect().bottom < innerHeight)`, []bool{true, true})
	awaitValue(p, `new Set([...document.querySelectorAll("a.queue .title")].map((title) => title.textContent)).size - document.querySelectorAll("a.queue").length`, 0)
	p.wantNames("a.queue.lit .title", "company…s.099.pro…")

	p.click("Clear")
	awaitValue(p, litLabels, []string{})
	p.fill("Routing key", "order.eu.1")
	p.click("Trace")
	awaitValue(p, litLabels, []string{"order.eu.*"})

	p.choose("Exchange", "amq.headers")
	p.fill("Headers", `n: "2"`)
	p.click("Trace")
	awaitValue(p, litLabels, []string{`n: "2"`})
	p.fill("Search the map", " 007.processing.v0 ")
	p.within("Topology map").wantNames("a.queue:not(.lit)", "queue "+common+"007.processing.v0")
}
