package bench

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

const maxFrameSize = 128 << 10

// Refusal is the error of a channel or a connection that the broker has closed.
type Refusal struct {
	method wire.Method
	Code   uint16
	Text   string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("the broker sent %v: %d %s", r.method, r.Code, r.Text)
}

// conn is an AMQP connection. One goroutine may read it while another sends.
type conn struct {
	link
	frameMax  int
	args      wire.Decoder           // the arguments of the last method
	blockedBy atomic.Pointer[string] // the reason, while the broker blocks publishing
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
		return &Refusal{method, c.args.Short(), c.args.ShortString()}
	case wire.BasicCancel:
		return errors.New("the broker cancelled the consumer")
	}
	return nil
}

// close sends connection.close if it can, to keep warnings out of the broker's log.
func (c *conn) close() {
	const replySuccess = 200
	c.setTimeout(closeTimeout)
	c.send(wire.Begin(nil, 0, wire.ConnectionClose).Short(replySuccess).ShortString("").Long(0).End())
	if !c.sendFailed {
		_ = c.await(wire.ConnectionCloseOk)
	}
	c.hangUp()
}
