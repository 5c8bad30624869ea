// Package poll tests the long poll, over gRPC and curl.
package poll

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
