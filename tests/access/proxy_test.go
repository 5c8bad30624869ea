package access

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const (
	textHeader = "PROXY TCP4 203.0.113.7 203.0.113.1 4711 5672\r\n"
	// The same in version 2, and the header of a proxy's own health check.
	binaryHeader = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xcb\x00\x71\x07\xcb\x00\x71\x01\x12\x67\x16\x28"
	localHeader  = "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"
)

// dialFrom connects from a loopback address, and sends a header.
func dialFrom(t *testing.T, source, header string) func(network, address string) (net.Conn, error) {
	return func(network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(source)}}).Dial(network, address)
		if err != nil {
			t.Skipf("this system has no second loopback address: %v", err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_, err = io.WriteString(conn, header)
		return conn, err
	}
}

func TestOnlyAListedProxyNamesItsClientAndItMust(t *testing.T) {
	const proxy, other = "127.0.0.2", "127.0.0.1"
	b := harness.Private(t, "--proxy-protocol-from", "192.0.2.0/24,"+proxy)
	guest := b.AsGuest(t)
	guest.AddUser("ann", "")
	silent, _ := dialFrom(t, proxy, "PROX")("tcp", b.Process.Addresses["amqp"]) // which holds up nobody
	defer func() { _ = silent.Close() }()
	logIn := func(login, source, header string) (*amqp.Connection, error) {
		return amqp.DialConfig("amqp://"+login+"@"+b.Process.Addresses["amqp"], amqp.Config{Dial: dialFrom(t, source, header)})
	}
	for _, header := range []string{textHeader, binaryHeader} {
		conn, err := logIn("ann:secret", proxy, header)
		harness.Must(t, err)
		guest.Await("/api/connections", `"peer_host":"203.0.113.7"`, `"peer_port":4711`)
		harness.Must(t, conn.Close())
	}
	for what, row := range map[string][3]string{
		"guest, from afar":        {"guest:guest", proxy, textHeader},
		"guest, from nowhere":     {"guest:guest", proxy, localHeader},
		"a proxy with no header":  {"ann:secret", proxy, ""},
		"a header from any other": {"ann:secret", other, textHeader},
	} {
		if _, err := logIn(row[0], row[1], row[2]); err == nil {
			t.Errorf("%s is let in", what)
		}
	}

	conn, err := dialFrom(t, proxy, localHeader+"GET /readyz HTTP/1.0\r\n\r\n")("tcp", b.Process.Addresses["http"])
	harness.Must(t, err)
	answer, _ := io.ReadAll(conn)
	harness.Equal(t, "a request in the header's packet is answered", strings.Contains(string(answer), http.StatusText(http.StatusOK)), true)
}
