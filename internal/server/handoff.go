package server

import (
	"net"
	"sync"
)

// handoffListener is a net.Listener for connections that were accepted elsewhere and are handed to it.
// It lets a protocol's server, which wants a listener of its own, come and go while the port stays open.
type handoffListener struct {
	address net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

func newHandoffListener(address net.Addr) *handoffListener {
	return &handoffListener{address: address, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// handOff waits until Accept has taken the connection, or closes it if the listener closes first.
func (l *handoffListener) handOff(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

func (l *handoffListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handoffListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *handoffListener) Addr() net.Addr { return l.address }
