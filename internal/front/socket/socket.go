// Package socket is what the protocols share below their packets: accepting and tracking
// connections, their outboxes, and the budgets for file descriptors, handshakes, half-received
// messages and unsent ones.
package socket

import (
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/rs/zerolog"
)

const acceptRetryDelay = 100 * time.Millisecond

// Accept calls start, which must not block, for each connection until the listener is closed.
func Accept(listener net.Listener, log zerolog.Logger, start func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// The whole system is out of file descriptors or buffers, most likely; some will be freed.
			log.Error().Err(err).Msg("cannot accept a connection")
			time.Sleep(acceptRetryDelay)
		default:
			start(conn)
		}
	}
}

// AddressOf returns zero, which is not loopback, for what is not TCP.
func AddressOf(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String())
	return parsed
}

// CertifiedName returns the common name of the client's verified certificate, if it has one.
func CertifiedName(state *tls.ConnectionState) string {
	if state == nil || len(state.VerifiedChains) == 0 {
		return ""
	}
	return state.VerifiedChains[0][0].Subject.CommonName
}
