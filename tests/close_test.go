package tests

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// wireAt is a bare socket to an address, in TLS unless the configuration is nil. It has no bystander.
func wireAt(t *testing.T, address string, secure *tls.Config) *wire {
	t.Helper()
	socket, err := net.DialTimeout("tcp", address, patience)
	must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	if secure != nil {
		secure.ServerName = "127.0.0.1"
		socket = tls.Client(socket, secure)
	}
	return &wire{t, amqp.URI{Username: "guest", Password: "guest", Vhost: "/"}, socket, bufio.NewReader(socket)}
}

func (w *wire) handshake() {
	w.t.Helper()
	w.login()
	w.open(usualTuning, w.uri.Vhost)
	w.want(0, connectionOpenOk)
	w.openChannel(1)
}

// writeOn sends more than the sockets' buffers take, so it succeeds only if the broker still reads.
func (w *wire) writeOn() {
	w.t.Helper()
	messages := bytes.Repeat(messageFrames(1, "nowhere", strings.Repeat("x", 4000)), 256)
	for range 12 {
		w.send(messages)
	}
}

// wantOrderlyEnd writes on, hangs up, and wants the end of the stream and no reset.
func (w *wire) wantOrderlyEnd() {
	w.t.Helper()
	w.writeOn()
	must(w.t, w.socket.(interface{ CloseWrite() error }).CloseWrite())
	must(w.t, errOf(io.Copy(io.Discard, w.in)))
}

var clientsClose = connectionClose.on(0, 200, "", 0, 0)

// endings take a new socket up to the broker's last word.
var endings = map[string]func(*wire){
	"the client closes": func(w *wire) {
		w.handshake()
		w.send(clientsClose)
		w.writeOn()
		w.want(0, connectionCloseOk)
	},
	"an error": func(w *wire) {
		w.handshake()
		w.send(channelOpen.on(1, ""))
		w.want(0, connectionClose)
		w.send(connectionCloseOk.on(0))
	},
	"closes that cross": func(w *wire) {
		w.handshake()
		w.send(channelOpen.on(1, ""), clientsClose)
		w.want(0, connectionClose)
		w.want(0, connectionCloseOk)
	},
	"a refused vhost": func(w *wire) {
		w.login()
		w.open(usualTuning, "absent")
		w.want(0, connectionClose)
		w.send(connectionCloseOk.on(0))
	},
	"a refused tuning": func(w *wire) {
		w.login()
		w.open(tuning{channelMax: 1, frameMax: 1}, "/")
	},
	"another protocol": func(w *wire) {
		w.send([]byte("AMQP\x00\x01\x00\x00"))
		must(w.t, errOf(w.in.Discard(len(protocolHeader))))
	},
}

func wantNoResets(t *testing.T, address string, secure *tls.Config) {
	for name, end := range endings {
		t.Run(name, func(t *testing.T) {
			w := wireAt(t, address, secure)
			end(w)
			w.wantOrderlyEnd()
		})
	}
}

func wantNoResetAtStop(t *testing.T, b *broker, w *wire, lastWords func()) {
	t.Helper()
	w.handshake()
	p := b.process
	b.process = nil
	ended := make(chan error, 1)
	go func() { ended <- p.end(syscall.SIGTERM) }()
	lastWords()
	w.wantOrderlyEnd()
	must(t, receive(t, ended))
}

func TestClosingDoesNotResetTheSocket(t *testing.T) {
	b := secured(t)
	t.Run("plain", func(t *testing.T) { wantNoResets(t, b.process.addresses["amqp"], nil) })
	t.Run("TLS", func(t *testing.T) { wantNoResets(t, b.process.addresses["amqps"], b.clientConfig(nil)) })

	stranger := newIdentity(t, "stranger", newIdentity(t, "authority", nil))
	w := wireAt(t, b.process.addresses["amqps"], b.clientConfig(stranger))
	w.writeOn()
	if _, err := w.in.ReadByte(); err == nil || !strings.Contains(err.Error(), "remote error: tls:") {
		t.Errorf("a client with a foreign certificate got %v, want the alert", err)
	}
	_ = w.socket.Close()

	w = wireAt(t, b.process.addresses["amqp"], nil)
	wantNoResetAtStop(t, b.broker, w, func() {
		w.want(0, connectionClose)
		w.send(connectionCloseOk.on(0))
	})
}

func TestClosingDoesNotResetARelayedSocket(t *testing.T) {
	c := startCluster(t)
	follower := c.others(c.awaitWhole())[0]
	wantNoResets(t, follower.amqpAddress(), nil)
	w := wireAt(t, follower.amqpAddress(), nil)
	wantNoResetAtStop(t, follower.broker, w, func() { equal(t, "end", errOf(w.in.ReadByte()), io.EOF) })
}

func TestDeleteOkComesBeforeTheCancel(t *testing.T) {
	c := connect(t)
	queue, w := c.queue(), c.wire()
	w.send(basicConsume.on(1, 0, queue, "tag", bits(), long()))
	w.want(1, basicConsumeOk)
	w.send(queueDelete.on(1, 0, queue, bits()))
	w.want(1, queueDeleteOk)
	equal(t, "tag", w.want(1, basicCancel).shortString(), "tag")
	w.sync(1)
}
