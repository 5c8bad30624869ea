//go:build !unix

package socket

import "net"

// directWriter writes nothing where sockets cannot be written without waiting.
type directWriter struct{}

func (*directWriter) attach(net.Conn) {}

// write takes nothing.
func (*directWriter) write([]byte) int { return 0 }
