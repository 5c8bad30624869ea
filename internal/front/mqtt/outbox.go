package mqtt

import (
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

const (
	// A live message is dropped when maxLive bytes are unsent, or sooner while the outboxes are short of memory.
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
	// replaying is set while a new subscription is sent its retained messages, which have waited for room.
	replaying bool
	// These are reused for each delivery.
	topic, encoded []byte
	properties     packet.Properties
}

func (o *outbox) setReplaying(replaying bool) {
	o.Lock()
	defer o.Unlock()
	o.replaying = replaying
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
	if o.SealedLocked() {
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
	if !o.admitLocked(&d, publish.Size()) {
		return mailbox.NoRoom
	}
	p := o.ParcelLocked()
	p.Bytes = publish.AppendTo(p.Bytes)
	p.AppendText(payload)
	o.delivered++
	return mailbox.Sent
}

// admitLocked reports whether there is room for a delivery. A live one that finds none is dropped.
func (o *outbox) admitLocked(d *mailbox.Delivery, size int) bool {
	switch {
	case d.Manner != mailbox.Live:
		return o.AdmitLocked(size, d.Message.Body())
	case d.Retain && o.replaying && o.SizeLocked() < maxLive:
		o.ChargeFetchedLocked(size, d.Message.Body())
	case !o.OfferLocked(size, d.Message.Body(), maxLive):
		o.dropped++
		return false
	}
	return true
}

func (c *connection) Release(packetID uint16) {
	c.out.add(packet.AppendAck(nil, c.version, packet.TypePubRel, packetID, packet.Success, nil))
}

func (c *connection) Flush() { c.out.Flush() }

// Resume runs on the outbox's goroutine, so it cannot use the reader's burst.
func (c *connection) Resume() {
	batch := c.session.NewBatch()
	defer batch.End()
	_, _ = c.held.Use(batch, (*mailbox.Mailbox).Resume) // if the session is lost, so is the connection
}

// Broken leaves it to the reader to end the connection, since its next read fails too. A blocked reader makes no read, so it is interrupted.
func (c *connection) Broken(err error) {
	if c.blocked.Load() {
		c.interrupt(err)
	}
}
