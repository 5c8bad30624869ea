//go:build !race

package ui

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIFindsDeadLettersWhereverTheyAre(t *testing.T) {
	p, c := openUI(t)
	dyingTo := func(target string, ttl int) harness.Traits {
		return harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target, "x-message-ttl": ttl}}
	}
	// These come by an alternate exchange, behind other messages, from a queue and an exchange that then go.
	c.Must(c.DeclareQueue("mixed", harness.Traits{}))
	c.Bind("mixed", "amq.fanout", "")
	c.Must(c.DeclareExchange("dlx", "direct", harness.Traits{Args: amqp.Table{"alternate-exchange": "amq.fanout"}}))
	c.Must(c.DeclareQueue("gone", harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "dlx", "x-message-ttl": 0}}))
	for i := range 30 {
		c.Send("mixed", fmt.Sprint(i))
	}
	c.MustPublish("", "gone", harness.Identified("orphan", nil))
	c.WantReady("mixed", 31)
	c.Must(harness.ErrOf(c.QueueDelete("gone", false, false, false)))
	c.Must(c.ExchangeDelete("dlx", false, false))

	// One loop has brought its message back to work, and another's still waits.
	for work, wait := range map[string]int{"work": 0, "slow-work": 600_000} {
		c.Must(c.DeclareQueue(work+"-wait", dyingTo(work, wait)))
		c.Must(c.DeclareQueue(work, dyingTo(work+"-wait", 10*harness.HourMillis)))
		c.Send(work, "retried")
		c.RejectNext(work)
	}
	c.WantReady("work", 1)
	c.WantReady("slow-work-wait", 1)
	c.Bury("orders", "watched", "a", "b")
	c.Prefetch(1)
	c.MustConsume("watched").Want("a")

	p.enter("", "Overview")
	p.within("Needs attention").wantText("Dead letters mixed holds 1 message", "No consumer work holds 1 message")
	p.wantNames(".findings [href*=dead-letters], .findings [href*=work-wait]", "mixed")
	p.follow("Dead letters", "Dead letters")
	p.wantNames(tableRows, "mixed")
	p.wantText("mixed 1 30 gone", "Left out: 3 queues")
	p.click("Show them")
	p.wantText("work 1 0 They are back for another try", "slow-work-wait 1 0 It sends them on", "watched 1 0 It has consumers")

	p.follow("mixed", "mixed")
	p.wantNames(messageRows, "orphan")
	p.wantText("1 dead letter", "Not shown: 30 other messages")
	p.click("Replay orphan")
	p.wantText("Nothing was replayed. Skipped 1: queue 'gone' no longer exists.")
	c.Must(c.DeclareQueue("gone", harness.Traits{Args: harness.Limit(0, "reject-publish")}))
	p.click("Replay all")
	p.wantText("0 messages will go back", "It will skip 1: queue 'gone' is full", "30 other messages will stay")
	p.click("Replay")
	p.wantNames("[role=alert]", "Nothing was replayed. Skipped 1: queue 'gone' is full.")
}

func TestUIKeepsTicksAcrossPagesAndOffersAReplayOnlyToThoseWhoMay(t *testing.T) {
	p, c := openUI(t)
	var ids []string
	for i := range 27 {
		ids = append(ids, fmt.Sprint("m", i))
	}
	c.Bury("orders", "parked", ids...)
	p.enter("#/dead-letters/parked", "parked")
	p.click("Select m0")
	p.click("Select m7")
	p.click("Next")
	p.wantText("26 to 27 of 27")
	p.click("Select m26")
	p.click("Replay selected (3)")
	p.wantText("Replayed 3 messages.", "24 dead letters")
	p.wantNames(".heading button:disabled", "Replay selected")
	c.WantQueue("orders", "m0", "m7", "m26")

	p.broker.Console(t).Run("users set-permissions guest --configure .* --write ^orders$ --read .*")
	p.load("#/dead-letters/parked")
	p.wantText("Rejected by a consumer of orders")
	p.wantNames("main .heading button, main .messages button")
	p.wantNames(".toolbar button", "Select none", "Move all", "Delete all")
}
