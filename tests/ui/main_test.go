//go:build !race

// Package ui tests the web UI in Chromium. Its files are left out of the race build, because
// compiling chromedp for the race detector takes longer than these tests do.
package ui

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
