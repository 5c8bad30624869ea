package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// A client may call any node of a cluster, but only the leader runs a broker. This file takes
// each accepted connection to wherever that is:
//
//	accepted ─┬─ this node leads ────▶ its own Server, through a handoffListener
//	          ├─ another node leads ─▶ a link to that node, which hands it to its Server
//	          └─ nobody leads ───────▶ the refuser, once an election has had its time
//
// The relay copies bytes and understands none of them. TLS and the login end at the leader, so a
// follower needs no users and no code for each protocol. In return it cannot tell a client from a
// port scanner by a login, so it waits for a first byte before it spends a link on a connection.
//
// A connection is routed once. When the leader changes it is closed, and the client calls again.

const (
	// A client that comes during an election waits for its end, but no longer than this from its start.
	electionPatience = 3 * time.Second
	routePause       = 10 * time.Millisecond
	// firstByteTimeout is as long as each protocol allows for its handshake.
	firstByteTimeout = 10 * time.Second
)

// localHandoff returns the function that hands a client of a protocol to this node's Server, or why there is none.
func (m *Member) localHandoff(protocol string) (handOff func(net.Conn), _ error) {
	handoffs := m.handoffs.Load()
	if handoffs == nil {
		return nil, fmt.Errorf("node %s is not serving clients", m.config.Node)
	} else if (*handoffs)[protocol] == nil {
		return nil, fmt.Errorf("the leader, node %s, has no --%s listener", m.config.Node, protocol)
	}
	return (*handoffs)[protocol].handOff, nil
}

// relayedHandoff is localHandoff for the clients of other nodes. Their links take file descriptors as local clients do.
func (m *Member) relayedHandoff(protocol string) (func(net.Conn), error) {
	handOff, err := m.localHandoff(protocol)
	if err != nil {
		return nil, err
	}
	return func(conn net.Conn) { handOff(m.sockets.Adopt(conn)) }, nil
}

// route takes a client to the broker, wherever that runs, or tells it why it cannot.
func (m *Member) route(l listener, conn *socket.Slot) {
	if handOff, err := m.localHandoff(l.protocol); err == nil {
		handOff(conn)
		return
	}
	if m.awaitFirstByte(conn) != nil {
		_ = conn.Close()
		return
	}
	err := conn.AdmitRelay(l.isHTTP())
	if err == nil {
		err = m.findLeader(l, conn)
	}
	if err != nil {
		m.refuser.refuse(m.stopping, l, conn, err)
	}
}

// awaitFirstByte keeps a silent socket from taking a client's place. In every protocol the client speaks first.
func (m *Member) awaitFirstByte(conn *socket.Slot) error {
	m.lobby.Enter(conn)
	defer m.lobby.Leave(conn)
	patience, cancel := context.WithTimeout(m.stopping, firstByteTimeout)
	defer cancel()
	keep := context.AfterFunc(patience, func() { _ = conn.Close() })
	defer keep()
	return conn.AwaitInput()
}

// findLeader takes a client to the leader, and waits out an election if there is one.
// With an error it has not touched the connection, which the caller may still answer.
func (m *Member) findLeader(l listener, conn *socket.Slot) error {
	for start := time.Now(); ; time.Sleep(routePause) {
		if handOff, err := m.localHandoff(l.protocol); err == nil {
			conn.Dismiss() // it needs no link after all
			handOff(conn)
			return nil
		}
		err := m.node.Relay(l.protocol, conn)
		if err == nil || max(time.Since(start), m.node.Leaderless()) > electionPatience || m.stopping.Err() != nil {
			return err
		}
	}
}
