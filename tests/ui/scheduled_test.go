//go:build !race

package ui

import (
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// wantNoSideScroll looks at the page and its dialog on a phone, and goes back to the wide window.
func (p tab) wantNoSideScroll() {
	p.t.Helper()
	p.do(chromedp.EmulateViewport(375, 700))
	awaitValue(p, `[...document.querySelectorAll("html, dialog, .scroller")].some((e) => e.scrollWidth > e.clientWidth)`, false)
	p.do(chromedp.EmulateViewport(1280, 900))
}

func TestUIPublishesAndSteersASeries(t *testing.T) {
	const name = "<b>leap</b> & day"
	p, c := openUI(t)
	queue := c.Queue()
	p.enter("#/queues/"+queue, queue)
	p.click("Publish")
	p.fill("Body", "report")
	p.fill("Name", name)
	p.choose("Repeat", "By a cron expression")
	p.fill("Cron expression", "30 2 30 2 *")
	p.fill("Time zone", "Asia/Tokyo")
	p.allowStatus("/api/exchanges/%2F/amq.default/publish", http.StatusBadRequest)
	p.click("Publish")
	p.wantText("“Cron expression”")
	p.fill("Cron expression", "30 2 29 2 *")
	p.submit("Publish")
	p.wantText("Scheduled: At 02:30", "(Asia/Tokyo)")

	p.follow("Show 1 scheduled", "Scheduled")
	p.wantNames(messageRows, name)
	p.wantText("It has not run yet", "Next runs (Asia/Tokyo)")
	awaitValue(p, `[...document.querySelectorAll(".runs li")].filter((run) => /29.*02:30/.test(run.innerText)).length`, 5)
	p.wantNoSideScroll()
	p.click("Run now " + name)
	p.submit("Run")
	c.WantQueue(queue, "report")

	p.click("Pause " + name)
	p.wantText("It runs again when it is resumed")
	awaitValue(p, p.call("focused"), "Resume "+name)
	p.do(chromedp.KeyEvent("\r"))
	p.click("Reschedule " + name)
	p.fill("New time", "2031-02-30")
	p.wantText("“2031-02-30” is neither a time")
	p.fill("New time", "3h 30m")
	p.submit("Reschedule")
	p.wantText("Due in 3h")

	p.click("Cancel " + name)
	p.submit("Cancel all runs")
	p.wantField("queues/%2F/"+queue, "messages_scheduled", "0")
}

func TestUIFiltersScheduledMessagesAndCancelsTheMatches(t *testing.T) {
	p, c := openUI(t)
	for _, key := range []string{"mail", "sms"} {
		c.Must(c.DeclareQueue(key, harness.Traits{}))
		c.MustPublish("", key, harness.Headed("m", amqp.Table{"x-schedule-name": key + "-once", "x-deliver-in": time.Hour.Milliseconds()}))
		c.MustPublish("", key, harness.Headed("m", amqp.Table{"x-schedule-name": key + "-daily", "x-schedule-every": 24 * time.Hour.Milliseconds()}))
	}
	p.enter("#/scheduled?name=sms-daily", "Scheduled")
	p.wantNames(messageRows, "sms-daily")
	p.click("Clear")
	p.choose("Kind", "Once")
	p.click("Search")
	p.wantNames(messageRows, "mail-once", "sms-once")
	p.choose("Kind", "All")
	p.fill("Routing key", "mail")
	p.do(chromedp.KeyEvent("\r"))
	p.wantNames(messageRows, "mail-once", "mail-daily")
	p.click("Cancel all matches")
	p.wantText("routing key “mail”", "2 messages will be deleted", "That ends 1 recurring message")
	p.submit("Cancel messages")
	p.wantText("Cancelled 2 messages", "No waiting message matches")
	p.wantField("queues/%2F/sms", "messages_scheduled", "2")
}
