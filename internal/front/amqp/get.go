package amqp

import (
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

func (ch *channel) get() error {
	var autoAck bool
	name := ch.named()
	ch.arguments.Bits(&autoAck)
	if err := ch.finishForQueue(&name); err != nil {
		return err
	}
	if !autoAck {
		if err := ch.checkRoomForGet(); err != nil {
			return err
		}
	}
	// One buffer of requests can ask for thousands of large messages.
	ch.out.FlushReplies(replyBudget)
	if granted := ch.awaitRoomForGet(); granted != nil {
		defer ch.out.EndFetch()
		// The channel is closed meanwhile if one of its deliveries times out.
		if err := ch.await(granted); err != nil || ch.closing {
			return err
		}
	}
	got, err := ch.session.Consumers.Get(name, autoAck)
	if err != nil {
		return err
	}
	if got.From == nil {
		ch.reply(false, wire.BasicGetEmpty, func(e wire.Encoder) wire.Encoder { return e.ShortString("") })
		return nil
	}
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.lastTag++
	if !autoAck {
		ch.trackLocked(unackedEntry{tag: ch.lastTag, from: got.From, ref: got.Ref}, &got.Delivery)
	}
	ch.lastGetWasSmall = !ch.out.ChargeFetchedLocked(got.Message.Size(), got.Message.Body())
	ch.out.ReplyLocked(func(p *socket.Parcel) {
		p.Bytes = wire.Begin(p.Bytes, ch.id, wire.BasicGetOk).LongLong(ch.lastTag).Bits(got.Redelivered).
			Raw(got.Message.Address()).Long(count32(got.Remaining)).End()
		ch.appendContentLocked(p, got.Message)
	})
	return nil
}

// awaitRoomForGet returns what a basic.get has to wait for, or nil. Only those wait that may well bring a large message.
func (c *connection) awaitRoomForGet() <-chan struct{} {
	if c.lastGetWasSmall {
		return nil
	}
	return c.out.AwaitRoomToFetch()
}
