// Package clients tests client libraries against the broker: the Go client, pika, amqplib, Celery and AWS's SDKs.
package clients

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
