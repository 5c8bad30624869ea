package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp"
	"github.com/cairnmq/cairnmq/internal/front/mqtt"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// In a cluster with a map, a client's shard depends on its vhost. So the node that was called ends the
// client's TLS itself, reads as far as the vhost, and only then chooses where the client goes:
//
//	AMQP, MQTT   the connection, with all that was read from it, to this node's Server or over a link of its own
//	HTTP         each request by itself, to this node's Server or over the link that all requests share (entrance_http.go)
//
// The shard is told the client's address and certificate, and checks the login again. The map may be a moment
// behind. A shard therefore refuses a vhost that it does not serve before it takes the client, and the node tries again.

// entrance takes the clients of a node that has a map.
type entrance struct {
	*Member
	desk *amqp.Desk
	// clients serves the node's own HTTP listeners, and links the requests that nodes send.
	clients, links           *httpServer
	clientConns, linkedConns *handoffListener
	proxy                    *httputil.ReverseProxy
	memory                   front.Calls
	// ownMetrics asks for no login, and offline checks one against the node's replicas.
	ownMetrics http.Handler
	offline    *leaderless
	// sparing is the log of refusals, since refused clients call again at once.
	sparing zerolog.Logger
}

func newEntrance(m *Member, offline *leaderless) *entrance {
	e := &entrance{Member: m, offline: offline, memory: front.Calls{Share: &m.shares.Calls}, sparing: m.log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})}
	e.desk = amqp.NewDesk(amqp.Options{Version: m.config.Version, HTTPPorts: httpPorts(m.listeners)}, e.checkLogin)
	e.proxy, e.ownMetrics = e.newProxy(), e.newOwnMetrics()
	e.clientConns, e.linkedConns = newHandoffListener(&net.TCPAddr{}), newHandoffListener(&net.TCPAddr{})

	e.clients = newHTTPServer(e, m.log)
	e.clients.admitThrough(&m.lobby)
	go e.clients.serve(e.clientConns)

	// The node that has the client sees to its timeouts.
	e.links = newHTTPServer(nil, m.log)
	links := e.links.server
	links.Handler, links.ReadTimeout, links.IdleTimeout, links.MaxHeaderBytes = http.HandlerFunc(e.serveLinked), 0, 0, 4*maxHeaderBytes
	links.Protocols, links.HTTP2 = sharding.LinkSettings()
	go e.links.serve(e.linkedConns)
	return e
}

func (e *entrance) stop() {
	_, _ = e.clientConns.Close(), e.linkedConns.Close() // they cannot fail
	e.clients.stop()
	e.links.stop()
}

func (m *Member) acceptRequests(link net.Conn) {
	<-m.joined
	m.entrance.linkedConns.handOff(link)
}

// shardOf returns that of a vhost. For one that does not exist it is any shard, which then says so.
func (m *Member) shardOf(vhost string) int {
	if home, exists := m.node.Map().VHosts[vhost]; exists {
		return home.Shard
	}
	shard, _ := m.peers.Any(false)
	return shard
}

// checkNotMoving spares a shard the clients that it has just sent away, each of whose attempts would cost it a TLS handshake.
func (m *Member) checkNotMoving(vhost string) error {
	if to := m.node.Map().VHosts[vhost].MovingTo; to != nil {
		return sharding.NotBegun(fmt.Errorf("vhost '%s' is moving to shard %d: try again", vhost, *to))
	}
	return nil
}

// starterFor returns the function that has this node's Server take a client that has been received, or why there is none.
func (m *Member) starterFor(c cluster.Client) (func(net.Conn), error) {
	s, err := m.serverOf(c.Shard)
	if err == nil {
		err = s.broker.CheckServed(c.VHost)
	}
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(c.Protocol, "mqtt"):
		return s.mqtt.Start, nil
	default:
		return s.amqp.Start, nil
	}
}

// receive returns when a connection has been handed to a server of this node, or has ended.
func (e *entrance) receive(l listener, slot *socket.Slot) {
	var conn net.Conn = slot
	if l.isSecure() {
		conn = tls.Server(slot, e.certificates.serverConfig(l.alpn()))
	}
	if l.isHTTP() {
		e.clientConns.handOff(conn)
	} else {
		e.pass(l.protocol, &socket.Received{Conn: conn, Slot: slot})
	}
}

func (e *entrance) pass(protocol string, conn *socket.Received) {
	isMQTT := strings.HasPrefix(protocol, "mqtt")
	var vhost string
	err := e.lobby.Handshake(e.stopping, conn.Slot, func(ctx context.Context) (err error) {
		defer context.AfterFunc(ctx, func() { _ = conn.Slot.Close() })()
		err = finishTLS(ctx, conn)
		if err == nil && isMQTT {
			vhost, err = mqtt.Receive(conn, func(name string) bool { return slices.Contains(e.node.Map().ColonUsers, name) })
		} else if err == nil {
			vhost, err = e.desk.Receive(ctx, conn)
		}
		return err
	})
	if err != nil {
		e.log.Warn().Stringer("peer", conn.RemoteAddr()).Str("protocol", protocol).Str("reason", err.Error()).Msg("a client was refused in its handshake")
		e.closeRefused(conn, err)
		return
	}
	err = e.peers.Persist(e.stopping, func() (int, error) {
		c := cluster.ClientOf(protocol, conn)
		c.Reception, c.Shard, c.VHost = &conn.Reception, e.shardOf(vhost), vhost
		return c.Shard, e.passOnce(c, conn)
	})
	if err == nil {
		return
	}
	e.sparing.Warn().Stringer("peer", conn.RemoteAddr()).Str("protocol", protocol).Str("reason", err.Error()).Msg("a client was refused")
	_ = conn.SetDeadline(time.Now().Add(refusalTimeout)) // on a closed connection the rest fails too
	if isMQTT {
		e.closeRefused(conn, mqtt.Refuse(conn, err.Error()))
	} else {
		e.closeRefused(conn, amqp.Refuse(conn, err.Error()))
	}
}

// closeRefused lets the client read why, unless it has been silent.
func (e *entrance) closeRefused(conn *socket.Received, why error) {
	if errors.Is(why, os.ErrDeadlineExceeded) {
		_ = conn.Slot.Close()
		return
	}
	e.lobby.Enter(conn.Slot)
	defer e.lobby.Leave(conn.Slot)
	socket.Close(e.stopping, conn)
}

func finishTLS(ctx context.Context, conn *socket.Received) error {
	secure, ok := conn.Conn.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, firstByteTimeout)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("the TLS handshake failed: %w", err)
	}
	conn.TLS, conn.CertifiedName = true, socket.CertifiedName(new(secure.ConnectionState()))
	return nil
}

// passOnce has not touched the connection if it returns an error.
func (e *entrance) passOnce(c cluster.Client, conn *socket.Received) error {
	if err := e.checkNotMoving(c.VHost); err != nil {
		return err
	} else if e.leads(c.Shard) {
		start, err := e.starterFor(c)
		if err != nil {
			return sharding.NotBegun(err)
		}
		start(conn)
		return nil
	}
	if err := conn.Slot.AdmitRelay(false); err != nil {
		return err
	}
	e.shares.Relays.Charge(memoryPerRelay)
	defer e.shares.Relays.Refund(memoryPerRelay)
	if err := e.node.RelayToShard(c, conn); err != nil {
		conn.Slot.Dismiss()
		return sharding.NotBegun(err)
	}
	return nil
}

func (m *Member) leads(shard int) bool {
	leader, _, _ := m.node.Leader(shard) // with an error there is none
	return leader == m.config.Node
}

func (e *entrance) checkLogin(ctx context.Context, offered amqp.Login) error {
	verdict, err := amqpLoginCall.OnAny(ctx, e.peers, offered)
	switch {
	case err != nil:
		return err
	case verdict.IsRefused:
		return front.ErrLoginRefused
	case verdict.Malformed != "":
		return errors.New(verdict.Malformed)
	default:
		return nil
	}
}
