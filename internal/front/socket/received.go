package socket

import (
	"errors"
	"net"
	"syscall"
)

// Reception is what a node has done with a client before it knew which shard to take it to.
type Reception struct {
	// TLS has ended at that node. CertifiedName is from the client's certificate, if that was verified.
	TLS           bool   `json:"tls,omitempty"`
	CertifiedName string `json:"certified_name,omitempty"`
	// WebSocket has ended there too. ForeignHost is set if its request named a host that is not loopback.
	WebSocket   bool `json:"web_socket,omitempty"`
	ForeignHost bool `json:"foreign_host,omitempty"`
	// Answered says that the client has had the server's part of its handshake, up to where it names the vhost.
	Answered bool `json:"answered,omitempty"`
}

// Received is a connection that has had its Reception. What the client has sent so far is read from it again.
type Received struct {
	net.Conn
	Reception
	// Slot counts the socket, which may be below TLS and a WebSocket.
	Slot  *Slot
	Early []byte
}

// ReceptionOf returns the zero Reception for a connection that has had none.
func ReceptionOf(conn net.Conn) Reception {
	if r, isReceived := conn.(*Received); isReceived {
		return r.Reception
	}
	return Reception{}
}

func (r *Received) Read(p []byte) (int, error) {
	if len(r.Early) == 0 {
		return r.Conn.Read(p)
	}
	n := copy(p, r.Early)
	r.Early = r.Early[n:]
	if len(r.Early) == 0 {
		r.Early = nil
	}
	return n, nil
}

// CloseWrite shuts the sending direction.
func (r *Received) CloseWrite() error {
	if half, ok := r.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SyscallConn lets an Outbox write to a plain socket directly.
func (r *Received) SyscallConn() (syscall.RawConn, error) {
	if plain, ok := r.Conn.(syscall.Conn); ok {
		return plain.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
