// Package packaging tests the Helm chart, the alerts and the dashboard.
package packaging

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
