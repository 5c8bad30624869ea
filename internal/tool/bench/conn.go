package bench

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

const (
	maxFrameSize   = 128 << 10
	readBufferSize = 2 * maxFrameSize

	// replyTimeout allows for deleting a queue that holds millions of messages.
	replyTimeout = time.Minute
	closeTimeout = time.Second
)

var errSilent = errors.New("the broker did not answer in time")

// conn is an AMQP connection. One goroutine may read it while another sends.
type conn struct {
	socket   net.Conn
	frameMax int

	buffer []byte
	unread []byte        // the part of buffer that is not parsed yet
	readAt time.Duration // when the last read returned
	args   wire.Decoder  // the arguments of the last method

	sendFailed bool
	blockedBy  atomic.Pointer[string] // the reason, while the broker blocks publishing
}

func newConn(socket net.Conn) *conn {
	return &conn{socket: socket, buffer: make([]byte, readBufferSize)}
}

// send leaves a failure to the reader, who will fail too, and may first find
// the broker's reason among the frames that have arrived.
func (c *conn) send(frames []byte) {
	if len(frames) > 0 && !c.sendFailed {
		_, err := c.socket.Write(frames)
		c.sendFailed = err != nil
	}
}

func (c *conn) read() error {
	kept := copy(c.buffer, c.unread)
	n, err := c.socket.Read(c.buffer[kept:])
	c.unread, c.readAt = c.buffer[:kept+n], clock()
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

// next returns the next frame, whose payload is valid until the call after.
// It calls beforeRead whenever it has used up what the last read brought.
func (c *conn) next(beforeRead func()) (wire.Frame, error) {
	for {
		frame, size, err := wire.ParseFrame(c.unread, maxFrameSize)
		if err != nil {
			return frame, fmt.Errorf("the answer is not AMQP 0-9-1: %w", err)
		}
		if size > 0 {
			c.unread = c.unread[size:]
			return frame, nil
		}
		beforeRead()
		if err := c.read(); err != nil {
			return frame, err
		}
	}
}

// call sends a request and waits for its reply, whose arguments it leaves in args.
func (c *conn) call(request []byte, reply wire.Method) error {
	c.setTimeout(replyTimeout)
	defer c.clearTimeout()
	c.send(request)
	return c.await(reply)
}

func (c *conn) await(reply wire.Method) error {
	for {
		frame, err := c.next(func() {})
		if err != nil {
			return err
		}
		if frame.Type != wire.FrameMethod {
			continue
		}
		method := c.args.Reset(frame.Payload)
		if method == reply {
			return nil
		}
		if err := c.handleNotice(method); err != nil {
			return err
		}
	}
}

// handleNotice deals with the methods that a broker may send at any time.
func (c *conn) handleNotice(method wire.Method) error {
	switch method {
	case wire.ConnectionBlocked:
		c.blockedBy.Store(new(c.args.ShortString()))
	case wire.ConnectionUnblocked:
		c.blockedBy.Store(nil)
	case wire.ConnectionClose, wire.ChannelClose:
		return fmt.Errorf("the broker sent %v: %d %s", method, c.args.Short(), c.args.ShortString())
	case wire.BasicCancel:
		return errors.New("the broker cancelled the consumer")
	}
	return nil
}

// The socket refuses a deadline only once it is closed, which the next read reports.
func (c *conn) setTimeout(d time.Duration) { _ = c.socket.SetDeadline(time.Now().Add(d)) }
func (c *conn) clearTimeout()              { _ = c.socket.SetDeadline(time.Time{}) }

// interrupt fails the reads and sends that are under way, and those to come.
func (c *conn) interrupt() { c.setTimeout(0) }

// close takes leave if it can, to keep warnings out of the broker's log.
func (c *conn) close() {
	const replySuccess = 200
	c.setTimeout(closeTimeout)
	c.send(wire.Begin(nil, 0, wire.ConnectionClose).Short(replySuccess).ShortString("").Long(0).End())
	if !c.sendFailed {
		_ = c.await(wire.ConnectionCloseOk)
	}
	_ = c.socket.Close()
}
