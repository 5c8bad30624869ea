// Package shovel tests shovels and migrations, between real processes.
package shovel

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
