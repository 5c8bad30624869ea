package mqtt

import (
	"io"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// readLarge returns a packet that no read buffer holds, and whose start is unread. It is gathered in
// pooled pieces as it arrives, so one that never ends takes no more than was sent, and leaves no garbage.
func (c *connection) readLarge(size int) ([]byte, error) {
	in := &c.in
	overdue := time.AfterFunc(socket.PartialTimeout, func() {
		c.interrupt(packet.QuotaExceeded.Errorf("a packet is still incomplete after %v", socket.PartialTimeout))
	})
	defer overdue.Stop()
	var pieces []*[busyInputSize]byte
	defer func() {
		for _, piece := range pieces {
			busyInputs.Put(piece)
		}
	}()
	for missing := size; missing > 0; missing -= busyInputSize {
		in.turn.Take()
		in.charged += busyInputSize
		c.server.Partials.Add(c, busyInputSize)
		select {
		case <-c.interrupted:
			return nil, c.interruption
		default:
		}
		piece := busyInputs.Get().(*[busyInputSize]byte)
		pieces = append(pieces, piece)
		held := copy(piece[:], in.buf[in.start:in.end])
		in.start = in.end
		c.resizeInput(idleInputSize)
		n, err := io.ReadFull(c.socket, piece[held:min(missing, busyInputSize)])
		in.received.Add(int64(n))
		if err == io.ErrUnexpectedEOF {
			return nil, io.EOF
		} else if err != nil {
			return nil, err
		}
	}
	whole := make([]byte, size)
	for i, piece := range pieces {
		copy(whole[i*busyInputSize:], piece[:])
	}
	return whole, nil
}

// refundLarge follows the handling of a large packet, which may have waited for an alarm.
func (c *connection) refundLarge() {
	if c.in.charged > 0 {
		c.server.Partials.Add(c, -c.in.charged)
		c.in.charged = 0
	}
}
