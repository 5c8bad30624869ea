package bench

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
)

const (
	// A read buffer starts small, so that thousands of idle connections cost
	// little, and doubles whenever a read fills it.
	minReadBuffer = 4 << 10
	maxReadBuffer = 2 * maxFrameSize

	// replyTimeout allows for deleting a queue that holds millions of messages.
	replyTimeout = time.Minute
	closeTimeout = time.Second
)

var errSilent = errors.New("the broker did not answer in time")

// unlessSilent drops the error of a read that only ran out of time.
func unlessSilent(err error) error {
	if errors.Is(err, errSilent) {
		return nil
	}
	return err
}

// link is a socket and its read buffer: what connections of AMQP and of MQTT
// have in common. One goroutine may read it while another sends.
type link struct {
	socket net.Conn

	buffer []byte
	filled bool          // the last read reached the end of buffer
	unread []byte        // the part of buffer that is not parsed yet
	readAt time.Duration // when the last read returned

	sendFailed bool
}

// connect opens a link and runs a protocol's handshake on it. Both give up when ctx ends.
func (b Broker) connect(ctx context.Context, l *link, handshake func() error) (err error) {
	dialer := cmp.Or(b.dialer, new(net.Dialer))
	dial := dialer.DialContext
	if b.tls {
		dial = (&tls.Dialer{NetDialer: dialer}).DialContext
	}
	l.socket, err = dial(ctx, "tcp", b.address)
	if err != nil {
		return err
	}
	l.buffer = make([]byte, minReadBuffer)
	defer context.AfterFunc(ctx, l.hangUp)()
	if err := handshake(); err != nil {
		l.hangUp()
		return fmt.Errorf("log in as %q: %w", b.user, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// send leaves a failure to the reader, who will fail too, and may first find
// the broker's reason among the bytes that have arrived.
func (l *link) send(bytes []byte) {
	if len(bytes) > 0 && !l.sendFailed {
		_, err := l.socket.Write(bytes)
		l.sendFailed = err != nil
	}
}

// read adds to unread, and moves it: slices of what was there are no longer valid.
func (l *link) read() error {
	if l.filled && len(l.buffer) < maxReadBuffer {
		l.buffer = make([]byte, 2*len(l.buffer))
	}
	kept := copy(l.buffer, l.unread)
	n, err := l.socket.Read(l.buffer[kept:])
	l.unread, l.filled, l.readAt = l.buffer[:kept+n], kept+n == len(l.buffer), clock()
	switch {
	case n > 0:
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the broker hung up")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errSilent
	default:
		return err
	}
}

// The socket refuses a deadline only once it is closed, which the next read reports.
func (l *link) setTimeout(d time.Duration) { _ = l.socket.SetDeadline(time.Now().Add(d)) }
func (l *link) clearTimeout()              { _ = l.socket.SetDeadline(time.Time{}) }

// interrupt fails the reads and sends that are under way, and those to come.
func (l *link) interrupt() { l.setTimeout(0) }

// hangUp closes the socket without a word to the broker.
func (l *link) hangUp() { _ = l.socket.Close() }
