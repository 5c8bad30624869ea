package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/sharding"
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
// That is for a cluster of one shard. Once there is a map, the vhost decides, and entrance.go takes over.
//
// A connection is routed once. When the leader changes it is closed, and the client calls again.

const (
	routePause = 10 * time.Millisecond
	// firstByteTimeout is as long as each protocol allows for its handshake.
	firstByteTimeout = 10 * time.Second
)

// errHasMap ends the relaying of a client that came just as the cluster got its map.
var errHasMap = errors.New("the cluster has shards, and the node that was called has yet to learn of them")

// localHandoff returns the function that hands a client of a protocol to this node's Server, or why there is none.
func (m *Member) localHandoff(protocol string) (handOff func(net.Conn), _ error) {
	s, err := m.serverOf(0)
	switch {
	case m.node.Map() != nil:
		return nil, errHasMap
	case err != nil:
		return nil, fmt.Errorf("node %s is not serving clients", m.config.Node)
	case s.term.handoffs[protocol] == nil:
		return nil, fmt.Errorf("the leader, node %s, has no --%s listener", m.config.Node, protocol)
	}
	return s.term.handoffs[protocol].handOff, nil
}

// acceptorFor takes the clients of other nodes. Their links take file descriptors as local clients do.
func (m *Member) acceptorFor(c cluster.Client) (func(net.Conn), error) {
	<-m.joined
	if c.Reception == nil {
		handOff, err := m.localHandoff(c.Protocol)
		return func(conn net.Conn) { handOff(m.sockets.Adopt(conn)) }, err
	}
	start, err := m.starterFor(c)
	return func(conn net.Conn) {
		slot := m.sockets.Adopt(conn)
		start(&socket.Received{Conn: slot, Reception: *c.Reception, Slot: slot})
	}, err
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
	err := errHasMap
	if m.node.Map() == nil {
		err = conn.AdmitRelay(l.isHTTP())
	}
	if err == nil {
		err = m.findLeader(l, conn)
	}
	if err != nil && m.node.Map() != nil {
		conn.Dismiss()
		m.entrance.receive(l, conn)
	} else if err != nil {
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
	m.shares.Relays.Charge(memoryPerRelay)
	defer m.shares.Relays.Refund(memoryPerRelay)
	for start := time.Now(); ; time.Sleep(routePause) {
		if m.node.Map() != nil {
			return errHasMap
		}
		if handOff, err := m.localHandoff(l.protocol); err == nil {
			conn.Dismiss() // it needs no link after all
			handOff(conn)
			return nil
		}
		err := m.node.Relay(l.protocol, conn)
		if err == nil || max(time.Since(start), m.node.Leaderless()) > sharding.ElectionPatience || m.stopping.Err() != nil {
			return err
		}
	}
}
