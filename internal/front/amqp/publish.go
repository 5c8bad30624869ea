package amqp

import (
	"time"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

const (
	noRoute = 312

	// scheduleCapability announces named and recurring messages in the handshake.
	scheduleCapability = "cairnmq.schedule"

	// Properties up to this size are not charged to the budget for half-received messages.
	freeProperties = 1024
)

type stage byte

const (
	awaitingPublish stage = iota
	awaitingHeader
	awaitingBody
)

// incoming is the message that a channel is receiving.
type incoming struct {
	stage     stage
	mandatory bool
	// settles is set if it is addressed to amq.settle.
	settles bool
	builder message.Builder
	missing uint64
	// fragments grow as bytes arrive, never by what a header announces.
	fragments [][]byte
	charged   int64
	deadline  *time.Timer
}

func (ch *channel) startPublish() error {
	d := &ch.arguments
	d.Short()
	name, key, flags := d.ShortBytes(), d.ShortBytes(), d.Octet()
	if err := ch.finishArguments(); err != nil {
		return err
	}
	const mandatory, immediate = 1, 2
	if flags&immediate != 0 {
		return notImplemented.because("immediate=true")
	}
	if !utf8.Valid(name) {
		return frameError.because("cannot decode %v: the exchange's name is not valid UTF-8", ch.method)
	}
	ch.incoming.builder.Start(name, key)
	ch.incoming.stage, ch.incoming.mandatory = awaitingHeader, flags&mandatory != 0
	ch.incoming.settles = string(name) == exchange.Settle
	if ch.incoming.settles { // consumers must be able to clear an alarm
		return nil
	}
	// A half-received message must be able to finish, or it would hold its memory for ever.
	if blocked := front.AdmitPublisher(ch.server.Alarm); blocked != nil && ch.partialMessages == 0 {
		return ch.block(blocked)
	}
	return nil
}

// block stops reading from a publisher until the alarm clears.
func (c *connection) block(blocked *front.Blocked) error {
	c.burst.End()
	c.blocked.Store(true)
	defer c.blocked.Store(false)
	if c.wantsBlocked {
		c.out.send(0, wire.ConnectionBlocked, func(e wire.Encoder) wire.Encoder { return e.ShortString(blocked.Reason) })
	}
	if err := c.await(blocked.Cleared); err != nil {
		return err
	}
	if c.wantsBlocked {
		c.out.send(0, wire.ConnectionUnblocked, nil)
	}
	return nil
}

func (ch *channel) handleContent(frame wire.Frame) error {
	in := &ch.incoming
	ch.method = wire.BasicPublish
	switch {
	case in.stage == awaitingBody && frame.Type == wire.FrameBody:
		return ch.receiveBody(frame.Payload)
	case in.stage == awaitingHeader && frame.Type == wire.FrameHeader:
		return ch.receiveHeader(frame.Payload)
	case in.stage == awaitingPublish:
		ch.method = 0
		return unexpectedFrame.because("expected method frame, got non method frame instead")
	case in.stage == awaitingHeader:
		return unexpectedFrame.because("expected content header for class 60, got non content header frame instead")
	default:
		return unexpectedFrame.because("expected content body, got non content body frame instead")
	}
}

func (ch *channel) receiveHeader(payload []byte) error {
	in := &ch.incoming
	header, err := wire.ParseContentHeader(payload)
	switch {
	case err != nil:
		return frameError.because("%v", err)
	case header.Class != wire.ClassBasic:
		return unexpectedFrame.because("expected content header for class 60, got one for class %d instead", header.Class)
	case header.BodySize > 0 && in.settles:
		return preconditionFailed.because("a publish to %s must have an empty body: a text goes in the header '%s'", exchange.Settle, errorHeader)
	case header.BodySize > uint64(ch.server.MaxMessageSize):
		return preconditionFailed.because("message size %d is larger than configured max size %d",
			header.BodySize, ch.server.MaxMessageSize)
	}
	if err := in.builder.SetProperties(header.Properties); err != nil {
		return frameError.because("cannot decode the properties: %v", err)
	}
	if in.settles {
		in.stage = awaitingPublish
		return ch.settleByPublish(in.builder.Finish(nil, nil))
	}
	if header.BodySize == 0 {
		return ch.finishPublish(nil)
	}
	in.stage, in.missing = awaitingBody, header.BodySize
	if len(header.Properties) > freeProperties {
		ch.charge(len(header.Properties))
	}
	return nil
}

func (ch *channel) receiveBody(payload []byte) error {
	in := &ch.incoming
	switch size := uint64(len(payload)); {
	case size == in.missing:
		return ch.finishPublish(payload)
	case size > in.missing:
		return frameError.because("the body is %d bytes longer than its header announced", size-in.missing)
	case size > 0:
		const sliceOverhead = 64
		in.missing -= size
		in.fragments = append(in.fragments, keepFragment(payload))
		ch.charge(len(payload) + sliceOverhead)
	}
	return nil
}

func (ch *channel) finishPublish(last []byte) error {
	in := &ch.incoming
	m := in.builder.Finish(in.fragments, last)
	ch.dropIncoming()
	ch.published.Add(1)
	if err := ch.burst.Pace(); err != nil {
		return err
	}
	m, err := ch.addressReplies(m)
	if err != nil {
		return err
	}
	ch.burst.Screen(m)
	if ch.transaction != nil {
		return ch.publishLater(m, in.mandatory)
	}
	published, err := ch.burst.Publish(m, in.mandatory)
	if err != nil {
		return err
	}
	ch.report(m, in.mandatory, published)
	return nil
}

// report tells the publisher what became of a message: a return first, then the confirm.
func (ch *channel) report(m message.Message, mandatory bool, published broker.Published) {
	if mandatory && !published.Routed {
		ch.out.Reply(func(p *socket.Parcel) {
			p.Bytes = wire.Begin(p.Bytes, ch.id, wire.BasicReturn).Short(noRoute).ShortString("NO_ROUTE").Raw(m.Address()).End()
			ch.appendContentLocked(p, m)
		})
	}
	if ch.confirms != nil {
		ch.confirms.add(published)
	}
}
