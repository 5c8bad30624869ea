package server

import (
	"bufio"
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// proxiedListener gives the connections of trusted proxies the addresses of their clients, by the PROXY protocol.
//
// Such a proxy must send the header, and nobody else may. If it were optional, a client behind a
// proxy that sends none could send its own, and so claim to be anybody, or on loopback.
type proxiedListener struct {
	*handoffListener
	port    net.Listener
	proxies []netip.Prefix
	lobby   *socket.Lobby
	log     zerolog.Logger

	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

// behindProxies takes a listener whose connections are slots.
func behindProxies(port net.Listener, proxies []netip.Prefix, lobby *socket.Lobby, log zerolog.Logger) net.Listener {
	l := &proxiedListener{handoffListener: newHandoffListener(port.Addr()), port: port, proxies: proxies, lobby: lobby}
	l.log = log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	l.closing, l.close = context.WithCancel(context.Background())
	l.running.Go(func() { socket.Accept(port, log, l.admit) })
	return l
}

func (l *proxiedListener) admit(conn net.Conn) {
	peer := socket.AddressOf(conn.RemoteAddr())
	if !slices.ContainsFunc(l.proxies, func(p netip.Prefix) bool { return p.Contains(peer.Addr().Unmap().WithZone("")) }) {
		l.handOff(conn)
		return
	}
	// A header may be slow to come, and must hold up nobody else.
	l.running.Go(func() {
		if l.readHeader(socket.SlotOf(conn), peer) {
			l.handOff(conn)
		} else {
			_ = conn.Close()
		}
	})
}

func (l *proxiedListener) readHeader(conn *socket.Slot, proxy netip.AddrPort) (found bool) {
	l.lobby.Enter(conn)
	defer l.lobby.Leave(conn)
	patience, cancel := context.WithTimeout(l.closing, firstByteTimeout)
	defer cancel()
	defer context.AfterFunc(patience, func() { _ = conn.Close() })()
	if conn.AwaitInput() != nil {
		return false // a probe of the port
	}
	in := bufio.NewReader(conn)
	header, err := proxyproto.Read(in)
	if err != nil {
		l.log.Warn().Stringer("peer", proxy).Err(err).Msg("a proxy sent no valid PROXY header")
		return false
	}
	// A header may name no client, as for the proxy's own health checks. That must not pass for loopback.
	client := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.IPv4Unspecified(), proxy.Port()))
	if source, _, isTCP := header.TCPAddrs(); isTCP && header.Command.IsProxy() {
		client = source
	}
	early, _ := in.Peek(in.Buffered()) // it is there
	conn.StandFor(client, slices.Clone(early))
	return true
}

func (l *proxiedListener) Close() error {
	err := l.port.Close()
	l.close()
	_ = l.handoffListener.Close() // it cannot fail
	l.running.Wait()
	return err
}
