// Package server tests the process: its flags, TLS, signals, closing, and limit of descriptors.
package server

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
