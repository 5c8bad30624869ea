//go:build race

package harness

// The races worth finding are in the broker, which is another process.
func init() { buildFlags = append(buildFlags, "-race") }
