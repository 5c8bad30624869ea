// Package amqp serves AMQP 0-9-1: connections, channels, confirms and delivery
// tags. It translates frames to broker calls, and refusals to reply codes.
//
// A connection has one goroutine, which reads. It handles every frame in its
// buffer as one front.Burst before it wakes anyone. What is to be sent goes to
// the connection's outbox, which runs a second goroutine while it has bytes.
package amqp

import (
	"net"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// Options configures a Server.
type Options struct {
	Broker *broker.Broker
	// Version is CairnMQ's own, for the handshake.
	Version string
	// HTTPPorts has the ports of "http" and "https", where they are served, for the handshake too.
	HTTPPorts      map[string]int
	MaxMessageSize int64
	Partials       *socket.Partials
	Outboxes       *socket.Outboxes
	Lobby          *socket.Lobby
	// Alarm blocks publishers while it is raised.
	Alarm *alarm.Alarm
	Log   zerolog.Logger
}

// Server accepts and tracks connections.
type Server struct {
	Options
	greetings map[offer][]byte

	// These are fields so that tests need not wait as long.
	handshakeTimeout, partialTimeout time.Duration

	// deliveries is the share of unsettled deliveries.
	deliveries *budget.Share
	// readBuffers is charged for what they have grown by.
	readBuffers socket.Partials

	connections *socket.Roster[*connection]
}

// NewServer returns a Server with no listener.
func NewServer(options Options) *Server {
	return &Server{
		Options:          options,
		greetings:        allGreetings(options),
		readBuffers:      socket.Partials{Budget: max(options.Partials.Budget/2, minReadBudget), Share: options.Partials.Share},
		deliveries:       &options.Broker.Shares().Deliveries,
		handshakeTimeout: handshakeTimeout,
		partialTimeout:   socket.PartialTimeout,
		connections:      socket.NewRoster[*connection](),
	}
}

// Serve accepts connections until the listener is closed.
func (s *Server) Serve(listener net.Listener) { socket.Accept(listener, s.Log, s.Start) }

// Start serves a connection that was accepted elsewhere, and returns at once.
func (s *Server) Start(conn net.Conn) {
	if !s.connections.Start(newConnection(s, conn), (*connection).run) {
		_ = conn.Close()
	}
}

// Stop closes every connection with code 320, and waits until they have ended.
func (s *Server) Stop() {
	s.connections.Stop(func(c *connection) { c.interrupt(errShutdown) })
}
