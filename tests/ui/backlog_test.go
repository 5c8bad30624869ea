//go:build !race

package ui

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIShowsAQueuesStatesAndActsOnASelectionOrOnAllMatches(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("orders", harness.Traits{Args: amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 2 * harness.HourMillis}}))
	c.Must(c.DeclareQueue("aside", harness.Traits{}))
	for _, id := range []string{"failed", "taken", "a-eu", "b-us", "c-eu", "d-us", "e-us"} {
		c.MustPublish("", "orders", harness.Identified(id, amqp.Table{"region": id[len(id)-2:]}))
	}
	failed, _, err := c.Get("orders", false)
	harness.Must(t, err)
	c.Must(failed.Reject(true))
	c.MustGet("orders")

	p.enter("#/queues/orders", "orders")
	awaitValue(p, `/Oldest [1-9]\d*[sm]/.test(eyes.text(""))`, true)
	p.click("Show 1 unacked")
	p.wantNames(messageRows, "taken")
	p.wantText("to a basic.get of guest on 127.0.0.1")
	p.wantNames("main [type=checkbox]")

	p.click("Ready (5)")
	p.click("Select b-us")
	p.click("More filters")
	p.fill("Header", "region: eu")
	p.click("Search")
	p.wantNames(messageRows, "a-eu", "c-eu")
	p.wantNoSideScroll()
	p.click("Move all matches") // the tick went with the list that it was made in
	p.fill("Queue", "aside")
	p.wantText("header “region:eu”", "2 messages will be moved")
	c.WantReady("aside", 0)
	p.submit("Move")
	c.WantQueue("aside", "a-eu", "c-eu")

	p.click("Clear")
	p.click("Select d-us")
	p.click("Delete selected (1)")
	p.wantText("1 message will be deleted for good")
	p.submit("Delete")
	p.wantNames(messageRows, "b-us", "e-us")

	c.Must(c.DeclareQueue("origin", harness.Traits{}))
	c.MustPublish("", "orders", harness.Identified("foreign", amqp.Table{"x-death": []any{harness.Death("origin", "rejected", 1, "", "origin")}}))
	p.click("Search")
	p.click("Replay all")
	p.wantText("This trusts each message’s x-death", "1 message will go back", "It will skip 2")
	p.submit("Replay")
	c.WantQueue("origin", "foreign")

	p.click("Delayed (1)")
	p.wantText("Next try in ")
	p.click("Retry all")
	p.wantText("1 message will be ready now")
	p.submit("Retry")
	p.wantText("No message waits for a retry")
	harness.Equal(t, "left", harness.Bodies(c.Drain("orders")), []string{"failed", "b-us", "e-us"})
}

func TestUISearchesALongQueueAndCancelsATask(t *testing.T) {
	const hay = 1100 // messages of 64 KiB, which is more than the broker scans for one page
	p, c := openUI(t)
	var hangs atomic.Bool
	p = p.behindProxy(func(r *http.Request) bool { return r.URL.Query().Has("after") && hangs.Load() })
	const queue = "long"
	c.Must(c.DeclareQueue(queue, harness.Traits{Transient: true}))
	for range hay {
		c.Must(c.Publish("", queue, false, false, harness.Transient(strings.Repeat("hay ", 16<<10))))
	}
	c.MustPublish("", queue, harness.Identified("needle", nil))

	hangs.Store(true)
	p.enter("#/queues/"+queue+"?contains=needle", queue)
	p.wantText(" of 1,101…", "None has been found so far")
	p.click("Stop")
	p.wantText("Next goes on from there")
	hangs.Store(false)
	p.click("Search again")
	p.wantNames(messageRows, "needle")
	p.wantText("Looked at 1,101 messages")

	// Another match arrives between the count and the deletion, and must stay.
	await[bool](p, `{
		const plain = fetch;
		window.fetch = async (url, options) => {
			if (url.endsWith("/delete") && !options.body.includes("dry_run")) {
				window.fetch = plain;
				const late = { routing_key: "long", payload: "needle", payload_encoding: "string", properties: { message_id: "late" } };
				await plain("api/exchanges/%2F/amq.default/publish", { ...options, body: JSON.stringify(late) });
			}
			return plain(url, options);
		};
		true
	}`, nil)
	p.click("Delete all matches")
	p.wantText("1 message will be deleted")
	p.submit("Delete")
	p.within("Tasks").wantText("done 1 deleted")
	p.wantNames(messageRows, "late")

	p.click("Clear")
	p.click("Delete all")
	p.fill("Messages a second", "1")
	p.wantText("1,101 messages will be deleted")
	p.submit("Delete")
	p.within("Tasks").wantText("of 1,101 looked at")
	p.wantNoSideScroll()
	p.click("Cancel the delete in " + queue)
	p.within("Tasks").wantText("cancelled")
	harness.Equal(t, "most are left", c.Inspect(queue).Messages > hay/2, true)
}

func TestUIBrowsesAStreamFromAnOffsetOrATime(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("events", harness.StreamOf(nil)))
	var ids []string
	for i := range 30 {
		ids = append(ids, fmt.Sprint("m", i))
		c.MustPublish("", "events", harness.Identified(ids[i], nil))
	}
	p.enter("#/queues/events", "events")
	p.fill("From offset", "3")
	p.click("Search")
	p.wantNames(messageRows, ids[3:28]...)
	p.wantText("Offset 3 of partition 0")
	p.click("Next")
	p.wantNames(messageRows, ids[28:]...)

	p.click("Clear")
	p.fill("From time", "2100-01-01")
	p.click("Search")
	p.wantText("No message matches")
	p.fill("From time", "1h")
	p.click("Search")
	p.wantNames(messageRows, ids[:25]...)
}
