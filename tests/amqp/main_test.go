// Package amqp tests AMQP 0-9-1, through amqp091-go and through raw frames.
package amqp

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
