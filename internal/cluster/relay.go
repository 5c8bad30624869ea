package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

var (
	errLeaderStarting = errors.New("this node leads the cluster, and is not serving yet")
	errForming        = errors.New("the cluster is forming, and serves once all its nodes have caught up")
)

// relayBuffer is the most that one record of TLS carries.
const relayBuffer = 16 << 10

// Client is a connection as the node that took it sees it.
type Client struct {
	Protocol string         `json:"protocol"`
	Remote   netip.AddrPort `json:"remote"`
	Local    netip.AddrPort `json:"local"`
	// ManagementOnly is set when that node has no descriptors left for clients.
	ManagementOnly bool `json:"management_only,omitempty"`
	// Reception is nil if that node has read nothing, and the client is for shard 0. Otherwise it has read as far as the vhost.
	Reception *socket.Reception `json:"reception,omitempty"`
	Shard     int               `json:"shard,omitempty"`
	VHost     string            `json:"vhost,omitempty"`
}

// ClientOf describes a connection that has been accepted.
func ClientOf(protocol string, conn net.Conn) Client {
	return Client{
		Protocol: protocol, Remote: socket.AddressOf(conn.RemoteAddr()), Local: socket.AddressOf(conn.LocalAddr()),
		ManagementOnly: socket.SlotOf(conn).ManagementOnly(),
	}
}

// Relay passes a client's bytes to the leader of a cluster without a map, and back, until either hangs up or the leader
// changes, and then closes the connection. If it returns an error instead, it has not touched the connection.
func (n *Node) Relay(protocol string, conn net.Conn) error {
	v := n.view.Load()
	switch obstacle := n.obstacle.Load(); {
	case v.roster.Founding:
		return errForming
	case v.leading:
		return errLeaderStarting
	case v.leader.ID == 0 && obstacle != nil:
		return fmt.Errorf("%w (%w)", errNoMajority, *obstacle)
	case v.leader.ID == 0:
		return errNoMajority
	}
	l, _, err := n.call(v.leadership, v.leader, request{Purpose: toRelay, Client: ClientOf(protocol, conn)})
	if err == nil {
		n.splice(v.leadership, l, conn)
	}
	return err
}

// RelayToShard is Relay for a client whose shard is known.
func (n *Node) RelayToShard(c Client, conn net.Conn) error {
	l, leadership, err := n.dialShard(c)
	if err == nil {
		n.splice(leadership, l, conn)
	}
	return err
}

// Dial connects a client that this process is itself, such as a shovel, to the leader of its shard.
func (n *Node) Dial(c Client) (net.Conn, error) {
	l, _, err := n.dialShard(c)
	return plainLink{l}, err
}

func (n *Node) dialShard(c Client) (link, context.Context, error) {
	leader, leadership, err := n.Leader(c.Shard)
	if err != nil {
		return link{}, nil, err
	}
	l, _, err := n.call(leadership, n.Map().member(leader), request{Purpose: toRelay, Client: c})
	return l, leadership, err
}

func (n *Node) splice(leadership context.Context, l link, conn net.Conn) {
	defer context.AfterFunc(leadership, func() {
		_ = l.Close()
		_ = conn.SetWriteDeadline(time.Now()) // the client may not be reading
	})()
	go func() {
		if _, err := io.CopyBuffer(l, conn, make([]byte, relayBuffer)); err != nil {
			// One end has gone, so the relay must not wait for ever for the client to read.
			_ = conn.SetWriteDeadline(time.Now().Add(socket.LingerTimeout))
		}
		_ = l.CloseWrite()
	}()
	_, _ = io.CopyBuffer(conn, l, make([]byte, relayBuffer))
	// The leader has said all, and need not wait for the client to hang up: this node does.
	_ = l.Close()
	socket.Close(n.life, conn)
}

// relayed is a client of another node, under its own address. It is not a *tls.Conn, which a protocol would take for the client's own TLS.
type relayed struct {
	net.Conn
	link   link
	client Client
	by     uint64
}

func (r *relayed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(r.client.Remote) }
func (r *relayed) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(r.client.Local) }
func (r *relayed) ManagementOnly() bool { return r.client.ManagementOnly }
func (r *relayed) RelayedBy() uint64    { return r.by }
func (r *relayed) CloseWrite() error    { return r.link.CloseWrite() }

func (n *Node) admitRelayed(l link, c Client, by member) error {
	admit, err := n.config.AcceptorFor(c)
	if err != nil {
		return err
	} else if !l.accept() {
		return net.ErrClosed
	}
	admit(&relayed{l, l, c, by.ID})
	return nil
}
