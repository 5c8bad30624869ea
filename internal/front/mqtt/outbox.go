package mqtt

import (
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

const (
	// A live message is dropped when maxLive bytes are unsent, or socket.FreeBytes while the server is over its budget.
	maxLive = 16 << 20
	// replyBudget is how many unsent bytes of answers stop the reading of requests.
	replyBudget = 1 << 20
	// maxScratch bounds the buffers that an outbox keeps between deliveries.
	maxScratch = 4 << 10
)

// outbox is what a connection has to send. Its lock guards all of it.
type outbox struct {
	socket.Outbox
	delivered, dropped int64
	answers            []answer
	// These are reused for each delivery.
	topic, encoded []byte
	properties     packet.Properties
}

// add appends a packet that is no delivery. It leaves at the next flush.
func (o *outbox) add(encoded []byte) {
	o.Reply(func(p *socket.Parcel) { p.Bytes = append(p.Bytes, encoded...) })
}

// Deliver, Release and Flush make a connection a mailbox.Sink.
func (c *connection) Deliver(d mailbox.Delivery) mailbox.Verdict {
	o := &c.out
	o.Lock()
	defer o.Unlock()
	switch {
	case o.SealedLocked(), d.Manner != mailbox.Live && !o.AdmitLocked():
		return mailbox.NoRoom
	case d.Manner == mailbox.Live && c.tooSlowLocked(d.Retain):
		o.dropped++
		return mailbox.NoRoom
	}
	payload := d.Message.Body()
	o.topic, o.encoded = appendSwapped(o.topic[:0], d.Message.FullKey()), o.encoded[:0]
	if c.version == packet.V5 {
		o.properties = appendProperties(o.properties[:0], &d)
		o.encoded = o.properties.AppendTo(o.encoded, c.version)
		clear(o.properties)
	}
	publish := packet.Outgoing{Topic: o.topic, QoS: d.QoS, Dup: d.Manner == mailbox.Again, Retain: d.Retain, ID: d.PacketID, Properties: o.encoded, PayloadSize: len(payload)}
	if cap(o.topic)+cap(o.encoded) > maxScratch {
		o.topic, o.encoded, o.properties = nil, nil, nil
	}
	if publish.Size() > c.maxPacket {
		o.dropped++
		return mailbox.TooLarge
	}
	p := o.ParcelLocked()
	p.Bytes = publish.AppendTo(p.Bytes)
	p.AppendText(payload)
	o.delivered++
	return mailbox.Sent
}

func (c *connection) tooSlowLocked(retained bool) bool {
	size := c.out.SizeLocked()
	return size >= maxLive || !retained && size >= socket.FreeBytes && c.server.liveBacklog.Load() >= c.server.LiveBudget
}

func (c *connection) Release(packetID uint16) {
	c.out.add(packet.AppendAck(nil, c.version, packet.TypePubRel, packetID, packet.Success, nil))
}

func (c *connection) Flush() { c.out.Flush() }

// Resume runs on the outbox's goroutine, so it cannot use the reader's batch.
func (c *connection) Resume() {
	batch := c.session.NewBatch()
	defer batch.End()
	_, _ = c.visit.Use(batch, (*mailbox.Mailbox).Resume) // if the session is lost, so is the connection
}

// Broken leaves it to the reader to end the connection, unless that is blocked.
func (c *connection) Broken(err error) {
	if c.blocked.Load() {
		c.interrupt(err)
	}
}
