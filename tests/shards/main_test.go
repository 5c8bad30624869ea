// Package shards tests clusters of real processes that have more than one shard.
package shards

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
