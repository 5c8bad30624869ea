// Package storage tests what the data folder keeps through restarts, crashes, full disks, backups and repairs.
package storage

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
