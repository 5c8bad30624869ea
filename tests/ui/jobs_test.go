//go:build !race

package ui

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUISaysWhyAQueueWithKeysDoesNotMove(t *testing.T) {
	p, c := openUI(t)
	c.BlockKeys("orders", "<b>alice</b>", "\u202e"+strings.Repeat("b", 200))
	p.enter("#/queues", "Queues")
	p.wantText("waiting for its keys")
	p.follow("orders", "orders")
	p.wantText("Every ready message waits for its key. The fullest, <b>alice</b>, has 3 and waits for a retry.")
	p.within("Keys with most waiting").wantText("<b>alice</b> a retry 3 0 1", `\u{202e}bbb`, "b… an ack 2 1 0")
	p.within("Limits").wantText("Each keynow 1 out at once")
	p.within("Messages").wantNames(messageRows, slices.Repeat([]string{"orders"}, 5)...)

	p.do(chromedp.EmulateViewport(375, 700))
	awaitValue(p, `[document.documentElement, ...document.querySelectorAll(".scroller")].some((e) => e.scrollWidth > e.clientWidth)`, false)
	p.click("Purge")
	p.submit("Purge")
	p.wantText("At no limit. No message is ready.", "No message waits behind its key.")
}

func TestUISaysThatAQueueIsAtItsLimitAndDoesNotBlameItsConsumers(t *testing.T) {
	p, clocked := openTabWithClock(t)
	c := p.broker.Connect(t)
	for name, args := range map[string]amqp.Table{
		"calls": {"x-rate-limit": 1, "x-rate-period": harness.HourMillis}, "renders": {"x-max-concurrency": 1}, "plain": nil,
	} {
		c.Must(c.DeclareQueue(name, harness.Traits{Args: args}))
		c.Send(name, "a", "b", "c")
	}
	p.enter("#/queues/calls", "calls")
	p.wantText("At no limit. It has no consumer.")
	c.Must(c.MustConsume("calls").Want("a").Ack(false))
	renders := c.MustConsume("renders")
	first := renders.Want("a")
	c.Prefetch(1)
	c.MustConsume("plain").Want("a")
	p.wantText("At its rate limit of 1 in 1h. The 2 ready messages will take about 2h.")
	p.within("Limits").wantText("Ratenow 1 in 1h")
	p.visitQueue("renders")
	p.wantText("At its limit of 1 out at once.")

	c.Must(first.Ack(false))
	renders.Want("b")
	clocked.Advance(10 * time.Second)
	attention := p.within("Needs attention")
	p.follow("Overview", "Overview")
	attention.wantText("Stuck plain")
	attention.wantNames("a", "plain")
	// A consumer that keeps its message for good is stuck, at a limit or not.
	clocked.Advance(time.Minute)
	p.load("")
	attention.wantNames("a", "plain", "renders")
}

// Filling a share takes millions of messages. So the API's tests check the two fields, and here they are added to its answers.
func TestUISaysThatTheMemoryForKeysOrIDsIsFull(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("orders", harness.Traits{}))
	p.enter("#/exchanges", "Exchanges")
	await[bool](p, `{
		const plain = fetch;
		window.fetch = async (url, options) => {
			const answer = await plain(url, options);
			return new Response((await answer.text()).replaceAll('"paused":', '"keys_full":true,"ids_full":true,"paused":'), answer);
		};
		true
	}`, nil)
	p.follow("Overview", "Overview")
	p.within("Needs attention").wantText("Ids full orders refuses messages with new ids", "Keys full orders starts no new key")
	p.follow("Queues", "Queues")
	p.wantNames("main .badge", "refusing new ids", "starts no new key")
	p.follow("orders", "orders")
	p.wantText("It refuses messages with new ids, because the memory for ids is full.", "It starts no new key, because the memory for keys is full.")
}
