package amqp

import (
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

// replyBudget is how many unsent bytes of replies stop the reading of requests.
const replyBudget = 4 << 20

// outbox frames what a connection has to send. Its lock also guards the part
// of each channel that deliveries and confirms touch.
type outbox struct {
	socket.Outbox
	frameMax int
	// stalled are the consumers that it has refused.
	stalled waitList
	// broken is closed when a write fails.
	broken chan struct{}
}

func (o *outbox) locked(change func()) {
	o.Lock()
	defer o.Unlock()
	change()
}

// send appends a method frame, with the arguments that the function encodes, if it is not nil.
func (o *outbox) send(channel uint16, method wire.Method, arguments func(wire.Encoder) wire.Encoder) {
	o.Lock()
	defer o.Unlock()
	o.sendLocked(channel, method, arguments)
}

func (o *outbox) sendLocked(channel uint16, method wire.Method, arguments func(wire.Encoder) wire.Encoder) {
	o.ReplyLocked(func(p *socket.Parcel) {
		e := wire.Begin(p.Bytes, channel, method)
		if arguments != nil {
			e = arguments(e)
		}
		p.Bytes = e.End()
	})
}

func (o *outbox) appendBody(p *socket.Parcel, channel uint16, body string) {
	for body != "" {
		size := min(len(body), o.frameMax-wire.FrameOverhead)
		p.Bytes = wire.AppendFrameStart(p.Bytes, wire.FrameBody, channel, size)
		p.AppendText(body[:size])
		p.Bytes, body = append(p.Bytes, wire.FrameEnd), body[size:]
	}
}

// beat sends a heartbeat, unless a write is under way.
func (o *outbox) beat() {
	o.Lock()
	if !o.WritingLocked() {
		o.ReplyLocked(func(p *socket.Parcel) { p.Bytes = wire.AppendHeartbeat(p.Bytes) })
	}
	o.Unlock()
	o.Flush()
}

// Resume runs on the outbox's goroutine, so it cannot use the reader's burst.
func (c *connection) Resume() {
	c.out.Lock()
	stalled := c.out.stalled.takeAll()
	c.out.Unlock()
	batch := c.session.NewBatch()
	resumeAll(batch, stalled)
	batch.End()
}

func (c *connection) Broken(error) { close(c.out.broken) }
