//go:build !race

package ui

import (
	"net/http"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIShowsAndChangesSQSAttributes(t *testing.T) {
	p, c := openUI(t)
	c.Must(c.DeclareQueue("parked", harness.Traits{}))
	c.Must(c.DeclareQueue("orders", harness.Traits{}))
	c.Broker.Console(t).Run("queues set orders --tag old=1 --tag team=<b>shop</b> --attribute",
		`RedrivePolicy={"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:parked","maxReceiveCount":3}`)

	p.enter("#/queues/orders", "orders")
	p.within("Settings").wantText("Dead-letter routing key parked SQS attribute")
	p.within("SQS attributes").wantText("MessageRetentionPeriod Without end", "To parked at a receive count of 3", "<b>shop</b>")
	p.click("Change")
	p.fill("Visibility timeout", "13h")
	p.allowStatus("/api/queues/%2F/orders/sqs", http.StatusBadRequest)
	p.click("Save")
	p.wantText("“Visibility timeout”", "from 0 to 43200")
	p.fill("Visibility timeout", "2m")
	p.fill("Tags", "team: shop\ntier: 1")
	p.submit("Save")
	p.within("SQS attributes").wantText("VisibilityTimeout 2m")
	p.wantField("queues/%2F/orders?columns=sqs.tags", "sqs", `{"tags": {"team": "shop", "tier": "1"}}`)
}
