package amqp

import (
	"errors"
	"io"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// closeTimeout is how long the broker waits for a client's close-ok, and
// how long a client that does not read may hold up an interruption.
const closeTimeout = 2 * time.Second

var (
	errClientClosed     = errors.New("closed by the client")
	errHandshakeTimeout = errors.New("the handshake took too long")
	errShutdown         = connectionForced.because("broker forced connection closure with reason 'shutdown'")
)

// close sends the reason or the close-ok that the client is owed, and returns when the socket is closed.
func (c *connection) close(cause error) {
	c.logClose(cause)
	if errors.Is(cause, errHandshakeTimeout) || errors.Is(cause, errMissedHeartbeats) {
		// A silent client has left nothing unread, and is not likely to hang up.
		_ = c.in.socket.Close()
		c.out.Finish(func(*socket.Parcel) {})
		c.in.drop()
		return
	}
	closer := socket.StartClose(c.server.connections.Stopping, c.in.socket)
	owesCloseOk := errors.Is(cause, errClientClosed)
	if e, ok := errors.AsType[*exception](cause); ok {
		c.out.Reply(func(p *socket.Parcel) { p.Bytes = e.appendClose(p.Bytes, 0, c.method) })
		c.out.Flush()
		// When two closes cross, each side answers the other's.
		owesCloseOk = c.awaitCloseOk() == wire.ConnectionClose
	}
	c.in.drop()
	// The connection no longer counts against the clients' share of memory.
	c.server.Lobby.Enter(c.in.socket)
	defer c.server.Lobby.Leave(c.in.socket)
	closer.Finish(func() {
		c.out.Finish(func(p *socket.Parcel) {
			if owesCloseOk {
				p.Bytes = wire.Begin(p.Bytes, 0, wire.ConnectionCloseOk).End()
			}
		})
	})
}

// awaitCloseOk discards frames up to the client's close-ok or its own close, and returns which came, or 0.
// The broker's direction stays open meanwhile: some clients would report its end in place of the reason.
func (c *connection) awaitCloseOk() wire.Method {
	c.in.endAt(time.Now().Add(closeTimeout))
	for {
		frame, size, err := wire.ParseFrame(c.in.unread(), c.maxPayload)
		// A large frame would need a large buffer. When memory is short its bytes are dropped, even though the close-ok may then be missed.
		if err != nil || size == 0 && len(c.in.unread()) >= minInputSize && c.in.budget.Tight() {
			size = len(c.in.unread())
		}
		c.in.discard(size)
		if frame.Type == wire.FrameMethod && frame.Channel == 0 {
			if method := c.arguments.Reset(frame.Payload); method == wire.ConnectionCloseOk || method == wire.ConnectionClose {
				return method
			}
		}
		if size == 0 && c.in.read(false) != nil {
			return 0
		}
	}
}

func (c *connection) logClose(cause error) {
	level := zerolog.WarnLevel
	e, isException := errors.AsType[*exception](cause)
	switch {
	case errors.Is(cause, io.EOF) && c.user == "":
		level = zerolog.DebugLevel // a port probe
	case errors.Is(cause, io.EOF):
		cause = errors.New("the client hung up without closing")
	case errors.Is(cause, errClientClosed), isException && e.code == connectionForced:
		level = zerolog.InfoLevel
	}
	c.log(level).Str("reason", cause.Error()).Msg("connection closed")
}
