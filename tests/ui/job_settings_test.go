//go:build !race

package ui

import (
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIFormsOfferTheSettingsForJobs(t *testing.T) {
	p, c := openUI(t)
	p.enter("#/queues", "Queues")
	p.click("New queue")
	p.fill("Name", "orders")
	p.fill("Burst", "3")
	p.allowStatus("/api/queues/%2F/orders", http.StatusBadRequest)
	p.click("Declare")
	p.wantText("“Burst”", "it needs “Rate limit” or “Rate limit per key”")
	for label, text := range map[string]string{
		"Concurrency per key": "1", "Rate limit per key": "2", "Key comes from": "routing-key",
		"Concurrency": "20", "Rate limit": "1,000", "Rate period": "1m", "Drop repeats for": "5m",
	} {
		p.fill(label, text)
	}
	p.choose("Keys take turns", "Yes")
	p.choose("Drop repeats while queued", "No")
	p.submit("Declare")
	p.wantField("queues/%2F/orders", "arguments", `{
		"x-queue-type": "classic", "x-key-concurrency": 1, "x-key-rate-limit": 2, "x-key-from": "routing-key", "x-key-fair": true,
		"x-max-concurrency": 20, "x-rate-limit": 1000, "x-rate-period": 60000, "x-rate-burst": 3,
		"x-deduplication-window": 300000, "x-message-deduplication": false}`)
	p.within("Settings").wantText("Keys take turns Yes argument", "Rate period 1m argument")

	c.Must(c.DeclareQueue("mail", harness.Traits{}))
	c.Must(c.DeclareQueue("mail-log", harness.StreamOf(nil)))
	c.ConsumeNoAck("mail")
	p.load("#/admin/policies")
	p.click("New policy")
	p.fill("Name", "few")
	p.fill("Pattern", "^mail")
	p.fill("Concurrency", "2")
	p.wantText("cannot bind 1 consumer without acks", "mail-log: ignores Concurrency")
	p.submit("Save")
	p.wantText("Concurrency: 2")
	p.visitQueue("mail")
	p.wantText("does not bind 1 consumer without acks")
	p.within("Consumers").wantNames(".badge", "unbound")
}

func TestUIShowsRepeatsAndADeadLettersLastError(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("parked", harness.Traits{}))
	c.Must(c.DeclareQueue("orders", harness.Traits{Args: amqp.Table{
		"x-deduplication-window": harness.HourMillis, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked",
	}}))
	c.MustPublish("", "orders", harness.Identified("m1", nil))
	c.RejectWithError("orders", "<img src=x onerror=alert(1)> was\ndeclined")

	p.enter("#/queues/orders", "orders")
	p.click("Publish")
	p.fill("Message id", "m1")
	p.submit("Publish")
	p.wantText("A repeat: a queue that has had this id dropped it.", "Repeats 1 dropped")
	p.load("#/dead-letters/parked")
	p.wantText("Last error: <img src=x onerror=alert(1)> was declined", "Rejected by a consumer of orders")
}
