package socket

import (
	"container/list"
	"net"
	"sync"
)

// Lobby bounds the connections that have not finished their handshake. When it is full
// the one that has waited longest is dropped, so silent ones cannot keep others out.
// A nil Lobby has no limit.
type Lobby struct {
	Capacity int

	mu      sync.Mutex
	waiting list.List
	places  map[net.Conn]*list.Element
}

// Enter adds a new connection.
func (l *Lobby) Enter(conn net.Conn) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places == nil {
		l.places = map[net.Conn]*list.Element{}
	}
	if l.places[conn] = l.waiting.PushBack(conn); l.waiting.Len() > l.Capacity {
		oldest := l.waiting.Remove(l.waiting.Front()).(net.Conn)
		delete(l.places, oldest)
		go func() { _ = oldest.Close() }() // TLS and WebSockets write as they close
	}
}

// Leave removes a connection, if it is there.
func (l *Lobby) Leave(conn net.Conn) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if place := l.places[conn]; place != nil {
		l.waiting.Remove(place)
		delete(l.places, conn)
	}
}
