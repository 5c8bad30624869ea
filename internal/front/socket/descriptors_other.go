//go:build !unix

package socket

// DescriptorLimit returns 0: this system has no such limit.
func DescriptorLimit() (int, error) { return 0, nil }
