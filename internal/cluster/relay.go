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

// client is a connection as the node that took it sees it.
type client struct {
	Protocol string         `json:"protocol"`
	Remote   netip.AddrPort `json:"remote"`
	Local    netip.AddrPort `json:"local"`
	// ManagementOnly is set when that node has no descriptors left for clients.
	ManagementOnly bool `json:"management_only,omitempty"`
}

// Relay passes a client's bytes to the leader and back, until either hangs up or the leader changes, and
// then closes the connection. If it returns an error instead, it has not touched the connection.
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
	caller := client{protocol, socket.AddressOf(conn.RemoteAddr()), socket.AddressOf(conn.LocalAddr()), socket.SlotOf(conn).ManagementOnly()}
	l, _, err := n.call(v.leadership, v.leader, request{Purpose: toRelay, Client: caller})
	if err != nil {
		return err
	}
	defer context.AfterFunc(v.leadership, func() {
		_ = l.Close()
		_ = conn.SetWriteDeadline(time.Now()) // the client may not be reading
	})()
	go func() {
		if _, err := io.Copy(l, conn); err != nil {
			// One end has gone, so the relay must not wait for ever for the client to read.
			_ = conn.SetWriteDeadline(time.Now().Add(socket.LingerTimeout))
		}
		_ = l.CloseWrite()
	}()
	_, _ = io.Copy(conn, l)
	// The leader has said all, and need not wait for the client to hang up: this node does.
	_ = l.Close()
	socket.StartClose(n.life, conn).Finish(nil)
	return nil
}

// relayed is a client of another node, under its own address. It is not a *tls.Conn, which a protocol would take for the client's own TLS.
type relayed struct {
	net.Conn
	link   link
	client client
	by     uint64
}

func (r *relayed) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(r.client.Remote) }
func (r *relayed) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(r.client.Local) }
func (r *relayed) ManagementOnly() bool { return r.client.ManagementOnly }
func (r *relayed) RelayedBy() uint64    { return r.by }
func (r *relayed) CloseWrite() error    { return r.link.CloseWrite() }

func (n *Node) admitRelayed(l link, c client, by member) error {
	admit, err := n.config.AcceptorFor(c.Protocol)
	if err != nil {
		return err
	} else if !l.accept() {
		return net.ErrClosed
	}
	admit(&relayed{l, l, c, by.ID})
	return nil
}
