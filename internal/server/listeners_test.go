package server

import (
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

func TestLocalhostIsServedWithoutIPv6(t *testing.T) {
	for failure, level := range map[error]string{syscall.EAFNOSUPPORT: "info", syscall.EADDRNOTAVAIL: "info", syscall.EADDRINUSE: "warn"} {
		var log strings.Builder
		p := &process{sockets: socket.NewQuota(socket.Shares{})}
		listeners, err := p.bind(Config{AMQP: "localhost:0", Log: zerolog.New(&log), Listen: func(network, address string) (net.Listener, error) {
			if strings.HasPrefix(address, "[::1]") {
				return nil, failure
			}
			return net.Listen(network, address)
		}})
		closeAll(listeners)
		if err != nil || len(listeners) != 1 || !strings.Contains(log.String(), `"level":"`+level+`","reason":"`+failure.Error()) {
			t.Errorf("after %q there are %d listeners, the error %v, and the log %s", failure, len(listeners), err, &log)
		}
	}
}
