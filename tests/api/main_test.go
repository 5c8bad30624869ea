// Package api tests the HTTP API, the admin commands that call it, and the metrics.
package api

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
