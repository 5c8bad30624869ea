package server

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// wireAt is a bare socket to an address, in TLS unless the configuration is nil. It has no bystander.
func wireAt(t *testing.T, address string, secure *tls.Config) *harness.Wire {
	t.Helper()
	socket, err := net.DialTimeout("tcp", address, harness.Patience)
	harness.Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	harness.Must(t, socket.SetDeadline(time.Now().Add(harness.Patience)))
	if secure != nil {
		secure.ServerName = "127.0.0.1"
		socket = tls.Client(socket, secure)
	}
	return &harness.Wire{T: t, URI: amqp.URI{Username: "guest", Password: "guest", Vhost: "/"}, Socket: socket, In: bufio.NewReader(socket)}
}

var clientsClose = harness.ConnectionClose.On(0, 200, "", 0, 0)

// endings are the ways in which a connection can end. Each drives a new socket until the broker has sent its last frame.
var endings = map[string]func(*harness.Wire){
	"the client closes": func(w *harness.Wire) {
		w.Handshake()
		w.Send(clientsClose)
		w.WriteOn()
		w.Want(0, harness.ConnectionCloseOk)
	},
	"an error": func(w *harness.Wire) {
		w.Handshake()
		w.Send(harness.ChannelOpen.On(1, ""))
		w.Want(0, harness.ConnectionClose)
		w.Send(harness.ConnectionCloseOk.On(0))
	},
	"closes that cross": func(w *harness.Wire) {
		w.Handshake()
		w.Send(harness.ChannelOpen.On(1, ""), clientsClose)
		w.Want(0, harness.ConnectionClose)
		w.Want(0, harness.ConnectionCloseOk)
	},
	"a refused vhost": func(w *harness.Wire) {
		w.Login()
		w.Open(harness.UsualTuning, "absent")
		w.Want(0, harness.ConnectionClose)
		w.Send(harness.ConnectionCloseOk.On(0))
	},
	"a refused tuning": func(w *harness.Wire) {
		w.Login()
		w.Open(harness.Tuning{ChannelMax: 1, FrameMax: 1}, "/")
	},
	"another protocol": func(w *harness.Wire) {
		w.Send([]byte("AMQP\x00\x01\x00\x00"))
		harness.Must(w.T, harness.ErrOf(w.In.Discard(len(harness.ProtocolHeader))))
	},
}

func wantNoResets(t *testing.T, address string, secure *tls.Config) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			w := wireAt(t, address, secure)
			end(w)
			w.WantOrderlyEnd()
		})
	}
}

func wantNoResetAtStop(t *testing.T, b *harness.Broker, w *harness.Wire, lastWords func()) {
	t.Helper()
	if testing.Short() { // Under the race detector a broker may not read megabytes within the grace that a stop gives its clients.
		return
	}
	w.Handshake()
	p := b.Process
	b.Process = nil
	ended := make(chan error, 1)
	go func() { ended <- p.End(syscall.SIGTERM) }()
	lastWords()
	w.WantOrderlyEnd()
	harness.Must(t, harness.Receive(t, ended))
}

func TestClosingDoesNotResetTheSocket(t *testing.T) {
	b := harness.Secured(t)
	t.Run("plain", func(t *testing.T) { wantNoResets(t, b.Process.Addresses["amqp"], nil) })
	t.Run("TLS", func(t *testing.T) { wantNoResets(t, b.Process.Addresses["amqps"], b.ClientConfig(nil)) })

	stranger := harness.NewIdentity(t, "stranger", harness.NewIdentity(t, "authority", nil))
	w := wireAt(t, b.Process.Addresses["amqps"], b.ClientConfig(stranger))
	w.WriteOn()
	if _, err := w.In.ReadByte(); err == nil || !strings.Contains(err.Error(), "remote error: tls:") {
		t.Errorf("a client with a foreign certificate got %v, want the alert", err)
	}
	_ = w.Socket.Close()

	w = wireAt(t, b.Process.Addresses["amqp"], nil)
	wantNoResetAtStop(t, b.Broker, w, func() {
		w.Want(0, harness.ConnectionClose)
		w.Send(harness.ConnectionCloseOk.On(0))
	})
}

func TestClosingDoesNotResetARelayedSocket(t *testing.T) {
	c := harness.StartCluster(t)
	follower := c.Others(c.AwaitWhole())[0]
	wantNoResets(t, follower.AMQPAddress(), nil)
	w := wireAt(t, follower.AMQPAddress(), nil)
	wantNoResetAtStop(t, follower.Broker, w, func() { harness.Equal(t, "end", harness.ErrOf(w.In.ReadByte()), io.EOF) })
}

func TestDeleteOkComesBeforeTheCancel(t *testing.T) {
	c := harness.Connect(t)
	queue, w := c.Queue(), c.Wire()
	w.Send(harness.BasicConsume.On(1, 0, queue, "tag", harness.Bits(), harness.Long()))
	w.Want(1, harness.BasicConsumeOk)
	w.Send(harness.QueueDelete.On(1, 0, queue, harness.Bits()))
	w.Want(1, harness.QueueDeleteOk)
	harness.Equal(t, "tag", w.Want(1, harness.BasicCancel).ShortString(), "tag")
	w.Sync(1)
}
