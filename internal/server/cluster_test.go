package server

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"
)

// abroad takes connections on loopback, and says that they come from another machine.
type abroad struct{ net.Listener }

type foreigner struct{ *net.TCPConn }

func (l abroad) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	tcp, _ := conn.(*net.TCPConn)
	return foreigner{tcp}, err
}

func (foreigner) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 50000} }

func listenAbroad(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return abroad{l}, err
}

// The links between these nodes are on loopback, so a leader that saw the relay's address would let guest in.
func TestTheGuestRuleSeesTheAddressOfARelayedClient(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a loopback address for each node")
	}
	subnet := fmt.Sprintf("127.%d.%d.", 1+rand.N(254), rand.N(256))
	hosts, peers := map[string]string{"a": subnet + "1", "b": subnet + "2", "c": subnet + "3"}, map[string]string{}
	for name, host := range hosts {
		peers[name] = host + ":25672"
	}
	for name, host := range hosts {
		config := Config{
			DataDir: t.TempDir(), AMQP: host + ":5670", HTTP: host + ":15670", MemoryLimit: 128 << 20, MaxMessageSize: 1 << 20, Log: zerolog.Nop(),
			Node: name, Cluster: peers, ClusterSecret: []byte("secret"), ClusterLogSize: 1 << 20,
		}
		if name == "c" { // the first name founds the cluster, and leads
			config.Listen = listenAbroad
		}
		m, err := Join(config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = m.Stop() })
	}
	status := func(node string) int {
		response, err := http.Get("http://guest:guest@" + hosts[node] + ":15670/api/overview")
		if err != nil {
			return 0
		}
		_ = response.Body.Close()
		return response.StatusCode
	}
	for node, want := range map[string]int{"b": http.StatusOK, "c": http.StatusUnauthorized} {
		for start := time.Now(); status(node) != want; time.Sleep(10 * time.Millisecond) {
			if time.Since(start) > 30*time.Second {
				t.Fatalf("through node %s guest gets %d, want %d", node, status(node), want)
			}
		}
		conn, err := amqp.Dial("amqp://guest:guest@" + hosts[node] + ":5670")
		if err == nil {
			_ = conn.Close()
		}
		if refused := err != nil && strings.Contains(err.Error(), "403"); refused != (node == "c") {
			t.Errorf("through node %s AMQP gave %v", node, err)
		}
	}
}
