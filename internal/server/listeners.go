package server

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/mgmt-ui/api"
)

type listener struct {
	net.Listener
	// protocol is also the name of the flag that gives the address.
	protocol string
}

func (l listener) isHTTP() bool { return strings.HasPrefix(l.protocol, "http") }

func (l listener) isSecure() bool { return strings.HasSuffix(l.protocol, "s") }

func (l listener) alpn() []string {
	if l.isHTTP() {
		return []string{"h2", "http/1.1"}
	}
	return nil
}

func (l listener) announce(log zerolog.Logger) {
	log.Info().Str("protocol", l.protocol).Stringer("address", l.Addr()).Msg("listening")
}

func (l listener) describe() api.Listener {
	described := api.Listener{Protocol: l.protocol, Address: l.Addr().String()}
	if l.protocol == "amqps" || l.protocol == "mqtts" {
		described.Protocol = strings.TrimSuffix(l.protocol, "s") + "/ssl" // as RabbitMQ's API calls it
	}
	return described
}

// Address returns where this machine reaches the listener of a protocol, or "" if there is none.
func (s *Server) Address(protocol string) string {
	for _, l := range s.listeners {
		if l.protocol == protocol {
			address := *l.Addr().(*net.TCPAddr)
			if address.IP.IsUnspecified() {
				address.IP = net.IPv4(127, 0, 0, 1)
			}
			return address.String()
		}
	}
	return ""
}

// httpPorts tells AMQP clients where the long poll is, so that one URL is all that they need.
func httpPorts(listeners []listener) map[string]int {
	ports := map[string]int{}
	for _, l := range listeners {
		if l.isHTTP() {
			ports[l.protocol] = l.Addr().(*net.TCPAddr).Port
		}
	}
	return ports
}

// bind listens on every address of the configuration, or on none. TLS comes later.
func (p *process) bind(config Config) (listeners []listener, _ error) {
	if config.Listen == nil {
		config.Listen = net.Listen
	}
	for _, wanted := range []struct{ protocol, address string }{
		{"amqp", config.AMQP}, {"amqps", config.AMQPS}, {"mqtt", config.MQTT}, {"mqtts", config.MQTTS}, {"http", config.HTTP}, {"https", config.HTTPS},
	} {
		if wanted.address == "" {
			continue
		}
		bound, err := config.listen(wanted.address)
		if err != nil {
			closeAll(listeners)
			return nil, fmt.Errorf("cannot serve %s (choose another address with --%s): %w", strings.ToUpper(wanted.protocol), wanted.protocol, err)
		}
		for _, l := range bound {
			counted := p.sockets.Listen(l)
			if len(config.Proxies) > 0 {
				counted = behindProxies(counted, config.Proxies, &p.lobby, config.Log)
			}
			listeners = append(listeners, listener{counted, wanted.protocol})
		}
	}
	return listeners, nil
}

// listen takes localhost to mean both loopback addresses, since a client may resolve it to either.
// Only IPv4's is required: many machines and containers have no IPv6.
func (c Config) listen(address string) ([]net.Listener, error) {
	host, port, _ := net.SplitHostPort(address) // Listen names what is wrong with it
	if !strings.EqualFold(host, "localhost") {
		only, err := c.Listen("tcp", address)
		return []net.Listener{only}, err
	}
	v4, err := c.Listen("tcp", net.JoinHostPort("127.0.0.1", port))
	if err != nil {
		return nil, err
	}
	_, port, _ = net.SplitHostPort(v4.Addr().String()) // it may have been 0
	v6, err := c.Listen("tcp", net.JoinHostPort("::1", port))
	if err != nil {
		level := zerolog.InfoLevel
		if errors.Is(err, syscall.EADDRINUSE) {
			level = zerolog.WarnLevel // some clients of localhost will reach that other program
		}
		c.Log.WithLevel(level).Str("reason", err.Error()).Msg("localhost is served over IPv4 only")
		return []net.Listener{v4}, nil
	}
	return []net.Listener{v4, v6}, nil
}

func closeAll(listeners []listener) {
	for _, l := range listeners {
		_ = l.Close() // it holds nothing that could be lost
	}
}
