package socket

import "github.com/prometheus/procfs"

// Descriptors is what the API and the metrics say of the process's file descriptors.
type Descriptors struct {
	// Limit is 0 if there is none, and Open is 0 where there is no /proc to count them in.
	Limit, Open int
	Usage
}

// OpenDescriptors returns the value for Descriptors.Open.
func OpenDescriptors() int {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	open, _ := self.FileDescriptorsLen()
	return open
}
