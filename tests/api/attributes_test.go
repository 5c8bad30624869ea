package api

import (
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestCommandsSetAndShowSQSAttributes(t *testing.T) {
	admin, _ := harness.Operated(t)
	admin.Run("queues declare dead")
	admin.Run("queues declare orders")
	policy := `RedrivePolicy={"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:dead","maxReceiveCount":3}`
	admin.WantShown("Changed queue 'orders'.", "queues set orders --attribute DelaySeconds=5 --tag a,b=1 --attribute", policy, "--tag", "team=x=y;\x1b[2J")
	admin.Run("queues set orders --untag a,b")
	for _, shown := range []string{"Attribute DelaySeconds=5", "Attribute " + policy, `Tag team=x=y;\x1b[2J`, "Setting delivery-limit=2 (sqs)"} {
		admin.WantShown(shown, "queues show orders")
	}
	harness.Equal(t, "tags", strings.Count(admin.Run("queues show orders"), "\nTag "), 1)
	admin.WantFailure("from 0 to 20", "queues set orders --attribute ReceiveMessageWaitTimeSeconds=21")
	admin.WantFailure("--attribute", "queues set orders")
}
