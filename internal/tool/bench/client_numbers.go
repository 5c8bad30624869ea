package bench

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
)

// numbering lets a Client tell its deliveries apart.
type numbering struct {
	expectsNumbers bool
	atBody         bool     // the next body frame is the first of its message
	numbers        []uint64 // those that ReceiveNumber has not returned yet
}

// ExpectNumbers says that each body starts with a big-endian number of eight bytes, and that ReceiveNumber takes the place of Receive.
func (c *Client) ExpectNumbers() { c.expectsNumbers = true }

// ReceiveNumber returns the tag and the number of the next delivery.
func (c *Client) ReceiveNumber() (tag, number uint64, _ error) {
	if err := c.readUntil(c.hasNumber); err != nil {
		return 0, 0, err
	}
	number, c.numbers = c.numbers[0], c.numbers[1:]
	tag, err := c.Receive()
	return tag, number, err
}

// HasDelivery waits so long at most for something that ReceiveNumber would return.
func (c *Client) HasDelivery(wait time.Duration) (bool, error) {
	if c.hasNumber() {
		return true, nil
	}
	c.conn.setTimeout(wait)
	defer c.conn.clearTimeout()
	err := unlessSilent(c.readUntil(c.hasNumber))
	return c.hasNumber(), err
}

func (n *numbering) hasNumber() bool { return len(n.numbers) > 0 }

func (n *numbering) noteContent(frame wire.Frame) error {
	const numberSize = 8
	switch {
	case frame.Type == wire.FrameHeader:
		n.atBody = true
	case frame.Type != wire.FrameBody || !n.atBody:
	case len(frame.Payload) < numberSize:
		return fmt.Errorf("a message is %w: it has no number", errCorrupted)
	default:
		n.atBody, n.numbers = false, append(n.numbers, binary.BigEndian.Uint64(frame.Payload))
	}
	return nil
}
