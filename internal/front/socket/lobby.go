package socket

import (
	"container/list"
	"context"
	"errors"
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

// ErrCrowdedOut is why a handshake ends whose connection was dropped for a newer one.
var ErrCrowdedOut = errors.New("too many connections are in their handshake")

type entrant struct {
	conn net.Conn
	// cancel is nil if the connection has no context.
	cancel context.CancelCauseFunc
}

// Enter adds a new connection.
func (l *Lobby) Enter(conn net.Conn) { l.enter(entrant{conn: conn}) }

// Handshake keeps a connection in the lobby while a function runs. The function's context
// ends if the connection is dropped, so that a login does not wait on for a client that has gone.
func (l *Lobby) Handshake(ctx context.Context, conn net.Conn, shakeHands func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	l.enter(entrant{conn, cancel})
	defer l.Leave(conn)
	return shakeHands(ctx)
}

func (l *Lobby) enter(e entrant) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.places == nil {
		l.places = map[net.Conn]*list.Element{}
	}
	l.places[e.conn] = l.waiting.PushBack(e)
	if l.waiting.Len() <= l.Capacity {
		return
	}
	oldest := l.waiting.Remove(l.waiting.Front()).(entrant)
	delete(l.places, oldest.conn)
	if oldest.cancel != nil {
		oldest.cancel(ErrCrowdedOut)
	}
	go func() { _ = oldest.conn.Close() }() // TLS and WebSockets write as they close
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
