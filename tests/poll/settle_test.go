package poll

import (
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestPollSettlesWithATimeAndAnError(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		dead := c.Queue()
		queue := c.DyingQueue(dead, amqp.Table{"x-delivery-limit": 2})
		c.Send(queue, "a")
		receipt, _ := p.ReceiveOne(queue)
		moment := fmt.Sprintf(`"invisibleDuration": "%.3fs"`, float64(harness.Moment)/1000)
		for _, step := range []struct {
			fields, headers string
			wait            int
		}{
			{`"outcome": "RETRY", "error": "timeout"`, `{"x-delivery-count": 1, "x-last-error": "timeout"}`, 0},
			{`"outcome": "DEFER", "error": "limited", ` + moment, `{"x-delivery-count": 1, "x-last-error": "limited"}`, harness.Moment},
			{`"outcome": "RETRY", ` + moment, `{"x-delivery-count": 2, "x-last-error": "limited"}`, harness.Moment},
		} {
			start := time.Now()
			harness.Equal(t, step.fields, p.Settle("ChangeInvisibleDuration", queue, receipt, ", "+step.fields), "")
			harness.Equal(t, "a second time", p.Settle("ChangeInvisibleDuration", queue, receipt, ", "+step.fields), "stale")
			var got map[string]any
			receipt, got = p.ReceiveOne(queue)
			harness.WantNoSooner(t, start, step.wait)
			harness.Equal(t, "headers", got["headers"], any(object(t, "%s", step.headers)))
		}
		harness.Equal(t, "nonsense", p.Settle("Reject", queue, "nonsense", `, "error": "malformed"`), "unknown")
		harness.Equal(t, "reject", p.Settle("Reject", queue, receipt, `, "error": "malformed"`), "")
		harness.Equal(t, "x-last-error", c.MustGet(dead).Headers["x-last-error"], any("malformed"))
	})
}

func TestPollRefusesABadSettlementAndKeepsTheLease(t *testing.T) {
	c := connectForPolling(t)
	p, queue := c.Broker.Curl(t), c.QueueOf("a")
	receipt, _ := p.ReceiveOne(queue)
	const request = `{"queue": %q, "receipts": [%q], %s}`
	tooLong := fmt.Sprintf(`"error": %q`, strings.Repeat("e", 1025))
	for fields, mention := range map[string]string{
		`"outcome": "DEFER"`:                                       "invisibleDuration is required",
		`"outcome": "RETRY", "invisibleDuration": "-1s"`:           "invisibleDuration",
		`"outcome": "DEFER", "invisibleDuration": "400000000.00s"`: "invisibleDuration",
		`"outcome": 7`: "outcome",
		`"error": "e", "invisibleDuration": "0s"`: "error needs an outcome",
		`"outcome": "RETRY", ` + tooLong:          "error has 1025 bytes",
	} {
		p.WantRefused("invalid_argument", mention, "ChangeInvisibleDuration", request, queue, receipt, fields)
	}
	p.WantRefused("invalid_argument", "error has 1025 bytes", "Reject", request, queue, receipt, tooLong)
	p.WantRefused("failed_precondition", "stream", "Reject", request, c.Stream(), receipt, `"error": "e"`)
	p.WantRefused("not_found", "reserved for settling", "Send", `{"exchange": "amq.settle", "routingKey": "ack", "messages": [{}]}`)
	harness.Equal(t, "ack", p.Settle("Ack", queue, receipt, ""), "")
}
