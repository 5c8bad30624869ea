//go:build unix

package socket

import (
	"net"
	"syscall"
)

// directWriter writes to a socket as far as it can without waiting.
type directWriter struct {
	socket syscall.RawConn // nil if the connection is not a plain socket
	// attempt is made once, and works on these fields, so that a write allocates nothing.
	attempt func(fd uintptr) bool
	bytes   []byte
	written int
}

func (w *directWriter) attach(socket net.Conn) {
	if plain, ok := socket.(syscall.Conn); ok {
		w.socket, _ = plain.SyscallConn()
	}
	w.attempt = func(fd uintptr) bool {
		w.written, _ = syscall.Write(int(fd), w.bytes)
		return true
	}
}

// write returns how many bytes the socket took. Errors are left for an ordinary write to meet.
func (w *directWriter) write(bytes []byte) int {
	if w.socket == nil {
		return 0
	}
	w.bytes, w.written = bytes, 0
	_ = w.socket.Write(w.attempt)
	w.bytes = nil
	return max(w.written, 0)
}
