//go:build unix

package socket

import (
	"fmt"
	"math"
	"syscall"
)

// DescriptorLimit returns how many files the process may have open. Go has raised that to the hard limit.
func DescriptorLimit() (int, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("cannot read the limit of file descriptors: %w", err)
	}
	return int(min(limit.Cur, math.MaxInt32)), nil
}
