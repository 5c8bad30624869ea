package server

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const (
	// A client that comes during an election waits for its end, but no longer than this from its start.
	electionPatience = 3 * time.Second
	routePause       = 10 * time.Millisecond
	// firstByteTimeout is as long as each protocol allows for its handshake.
	firstByteTimeout = 10 * time.Second
)

// door returns what takes a client of a protocol while this node serves, or why there is nothing.
func (m *Member) door(protocol string) (admit func(net.Conn), _ error) {
	doors := m.doors.Load()
	if doors == nil {
		return nil, fmt.Errorf("node %s is not serving clients", m.config.Node)
	} else if (*doors)[protocol] == nil {
		return nil, fmt.Errorf("the leader, node %s, has no --%s listener", m.config.Node, protocol)
	}
	return (*doors)[protocol].admit, nil
}

// relayDoor is door for the clients of other nodes, whose links count as this node's own clients do.
func (m *Member) relayDoor(protocol string) (func(net.Conn), error) {
	admit, err := m.door(protocol)
	if err != nil {
		return nil, err
	}
	return func(conn net.Conn) { admit(m.sockets.Adopt(conn)) }, nil
}

// route takes a client to the broker, wherever that runs, or tells it why it cannot.
func (m *Member) route(l listener, conn *socket.Slot) {
	if admit, err := m.door(l.protocol); err == nil {
		admit(conn)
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

// findLeader returns an error only if it has not touched the connection.
func (m *Member) findLeader(l listener, conn *socket.Slot) error {
	for start := time.Now(); ; time.Sleep(routePause) {
		if admit, err := m.door(l.protocol); err == nil {
			conn.Dismiss() // it needs no link after all
			admit(conn)
			return nil
		}
		err := m.node.Relay(l.protocol, conn)
		if err == nil || max(time.Since(start), m.node.Leaderless()) > electionPatience || m.stopping.Err() != nil {
			return err
		}
	}
}
