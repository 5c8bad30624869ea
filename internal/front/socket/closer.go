package socket

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// LingerTimeout is how long a client has to read the broker's last bytes and hang up. RabbitMQ allows as much.
	LingerTimeout = 30 * time.Second
	// stopGrace takes its place once the server is stopping.
	stopGrace = 2 * time.Second
	// maxLingerBytes is far more than a client's buffers hold. One that sends more is not going to read.
	maxLingerBytes = 64 << 20
)

// Closer ends a connection without resetting it.
//
// The kernel answers with a reset when a socket is closed with bytes unread, or when more arrive afterwards.
// A client that is still writing then gets EPIPE, and never reads why it was closed. So the broker shuts
// only its own direction, and discards what comes until the client hangs up.
type Closer struct {
	conn       net.Conn
	stopTimers func()
}

// StartClose bounds whatever is still done with a connection, by closing it when the time is up.
// Its place among the clients is free at once. The caller must go on to Finish.
func StartClose(stopping context.Context, conn net.Conn) Closer {
	SlotOf(conn).Dismiss()
	_ = conn.SetWriteDeadline(time.Time{})
	timeUp, cancel := context.WithTimeout(context.Background(), LingerTimeout)
	forgetStop := context.AfterFunc(stopping, func() { time.AfterFunc(stopGrace, cancel) })
	context.AfterFunc(timeUp, func() { _ = belowTLS(conn).Close() })
	return Closer{conn, func() {
		forgetStop()
		cancel()
	}}
}

// Finish returns when the connection is closed. It reads while writeLast, unless nil,
// sends the last bytes, since a client may not read before its own write has ended.
func (c Closer) Finish(writeLast func()) {
	defer c.stopTimers()
	// The bytes need no decrypting, and a failed TLS handshake has an alert to deliver too.
	raw := belowTLS(c.conn)
	var writing sync.WaitGroup
	writing.Go(func() {
		if writeLast != nil {
			writeLast()
		}
		closeWrite(c.conn)
		if raw != c.conn {
			closeWrite(raw)
		}
	})
	discard(raw)
	writing.Wait()
	_ = raw.Close()
}

func closeWrite(conn net.Conn) {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // the client has gone, which the reader learns too
	}
}

// discard passes over read deadlines: other goroutines set them to wake a connection's reader.
func discard(conn net.Conn) {
	rest := &io.LimitedReader{R: conn, N: maxLingerBytes}
	for conn.SetReadDeadline(time.Time{}) == nil {
		if _, err := io.Copy(io.Discard, rest); !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// Close is StartClose and Finish, for a connection that has nothing left to write.
func Close(stopping context.Context, conn net.Conn) {
	if r, isReceived := conn.(*Received); isReceived && r.WebSocket {
		_ = conn.Close() // it has a closing handshake of its own
		return
	}
	StartClose(stopping, conn).Finish(nil)
}

func belowTLS(conn net.Conn) net.Conn {
	switch layered := conn.(type) {
	case *Received:
		return layered.Slot
	case *tls.Conn:
		return layered.NetConn()
	default:
		return conn
	}
}
