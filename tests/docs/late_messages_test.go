package docs

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// agesAndRetryIDs differ from run to run on the page about late messages.
var agesAndRetryIDs = regexp.MustCompile(`(?m) \d[\dhms.]*s$|^\d+-\d+-\d+`)

// makeOrdersLate leaves two orders waiting for a retry, and a third with a consumer that never settles it.
func makeOrdersLate(t *testing.T, r reader) {
	r.run(`cairnmq queues declare orders --arg x-delayed-retry-type=all --arg x-delayed-retry-min=3600000
		cairnmq definitions import - <<<'{"users": [{"name": "billing", "password": "secret"}],
			"permissions": [{"user": "billing", "vhost": "/", "configure": "", "write": "", "read": ".*"}]}'`)
	c := r.broker.Connect(t)
	c.Send("orders", `{"order": 1001, "currency": "EUX"}`, `{"order": 1002, "currency": "EUR"}`, `{"order": 1003, "currency": "USD"}`)
	for _, cause := range []string{"unknown currency", "the bank timed out"} {
		c.MustPublish("amq.settle", "retry", harness.Headed("", amqp.Table{"x-delivery-tag": int64(c.MustGet("orders").DeliveryTag), "x-error": cause}))
	}
	channel, err := r.broker.DialNamed(t, "billing", "secret", "/", "").Channel()
	harness.Must(t, err)
	deliveries, err := channel.Consume("orders", "worker-3", false, false, false, false, nil)
	harness.Must(t, err)
	harness.Receive(t, deliveries)
}

func TestThePageOnLateMessagesLeadsFromTheAlertToItsEnd(t *testing.T) {
	harness.NeedTool(t, "install curl", "curl", "--version")
	r := newReader(t)
	makeOrdersLate(t, r)
	const noAge = `cairnmq_queue_oldest_message_age_seconds{queue="orders",vhost="/"} 0`
	harness.Eventually(t, func() error {
		if strings.Contains(r.broker.Scrape(t), noAge+"\n") {
			return fmt.Errorf("the metrics still have %s", noAge)
		}
		return nil
	})
	// The test cannot wait a quarter of an hour.
	transcript := strings.ReplaceAll(strings.Join(examples(t, "docs/late-messages.md", "console"), ""), "--older-than 15m", "--older-than 1ms")
	r.follow([]string{transcript}, func(output string) string { return steady(agesAndRetryIDs.ReplaceAllString(output, "…")) })
	worker := r.broker.Connect(t)
	worker.WantQueue("orders.parked")
	harness.Equal(t, "orders", harness.Bodies(worker.Drain("orders")), []string{
		`{"order": 1002, "currency": "EUR"}`, `{"order": 1003, "currency": "USD"}`, `{"order": 1001, "currency": "EUR"}`,
	})
	r.broker.WantSeries(t, noAge)
}
