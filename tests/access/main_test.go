// Package access tests tokens, the audit trail, proxies and the reset of a password.
package access

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
