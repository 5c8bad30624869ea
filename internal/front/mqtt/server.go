// Package mqtt serves MQTT 3.1, 3.1.1 and 5.0, over TCP and WebSocket. It translates
// packets to broker calls, and refusals to reason codes; what a session
// holds is in package mailbox.
//
// A connection has one goroutine, which reads. It handles every packet in its
// buffer as one front.Burst. Its outbox runs a second while it has bytes.
package mqtt

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/httplogin"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// Options configures a Server.
type Options struct {
	Broker         *broker.Broker
	MaxMessageSize int64
	// MaxSessionExpiry caps what a client of 5.0 asks for, and is that of a persistent session of 3.1.1.
	MaxSessionExpiry time.Duration
	// AnonymousUser, unless empty, is who a client without a user name acts as.
	AnonymousUser string
	// Origins are the patterns of other sites whose pages may open a WebSocket.
	Origins  []string
	Outboxes *socket.Outboxes
	Partials *socket.Partials
	Lobby    *socket.Lobby
	// Alarm blocks publishers while it is raised.
	Alarm *alarm.Alarm
	Log   zerolog.Logger
}

// Server accepts and tracks connections.
type Server struct {
	Options
	connections *socket.Roster[*connection]
}

// NewServer returns a Server with no listener.
func NewServer(options Options) *Server {
	return &Server{Options: options, connections: socket.NewRoster[*connection]()}
}

// Serve accepts connections until the listener is closed.
func (s *Server) Serve(listener net.Listener) { socket.Accept(listener, s.Log, s.Start) }

// Start serves a connection that was accepted elsewhere, and returns at once.
func (s *Server) Start(conn net.Conn) {
	c, reception := newConnection(s, conn), socket.ReceptionOf(conn)
	c.slot, c.info.TLS, c.certifiedUser = socket.SlotOf(conn), reception.TLS, reception.CertifiedName
	c.origin = access.Origin{Address: c.info.Peer.Addr(), Local: c.info.Peer.Addr().IsLoopback() && !reception.ForeignHost}
	s.start(c)
}

// ServeHTTP upgrades a request to a WebSocket that carries MQTT, and returns at once.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if conn := Upgrade(w, r, s.Origins, s.Log); conn != nil {
		s.Start(conn)
	}
}

// Upgrade returns the WebSocket that a request asks for, or else answers the request and returns nil.
// The origins are the patterns of other sites whose pages may open one.
func Upgrade(w http.ResponseWriter, r *http.Request, origins []string, log zerolog.Logger) *socket.Received {
	ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt", "mqttv3.1"}, OriginPatterns: origins})
	if err != nil {
		log.Warn().Str("peer", r.RemoteAddr).Str("reason", err.Error()).Msg("WebSocket refused")
		return nil
	}
	return &socket.Received{
		Conn: webSocket{websocket.NetConn(context.Background(), ws, websocket.MessageBinary), ws}, Slot: socket.SlotIn(r.Context()),
		Reception: socket.Reception{TLS: r.TLS != nil, CertifiedName: socket.CertifiedName(r.TLS), WebSocket: true, ForeignHost: !httplogin.Origin(r).Local},
	}
}

// webSocket is a connection that can also be closed without a word.
type webSocket struct {
	net.Conn
	frames *websocket.Conn
}

// webSocketOf returns nil unless the connection is one, and ends at this node.
func webSocketOf(conn net.Conn) *websocket.Conn {
	if received, ok := conn.(*socket.Received); ok {
		ws, _ := received.Conn.(webSocket)
		return ws.frames
	}
	return nil
}

func (s *Server) start(c *connection) {
	if !s.connections.Start(c, (*connection).run) {
		c.hangUp()
	}
}

// Stop closes every connection, and waits until they have ended.
func (s *Server) Stop() {
	s.connections.Stop(func(c *connection) { c.interrupt(errShutdown) })
}
