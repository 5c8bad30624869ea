package amqp

import (
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/amqp/wire"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// appendContentLocked appends the frames that follow a deliver, a get-ok or a return.
func (ch *channel) appendContentLocked(p *socket.Parcel, m message.Message) {
	p.Bytes = wire.AppendContentHeader(p.Bytes, ch.id, ch.fittingPropertiesLocked(m, 0).Encoded(), len(m.Body()))
	ch.out.appendBody(p, ch.id, m.Body())
}

// appendStreamContentLocked adds the message's place as it writes, so that all readers share the message as it came.
func (ch *channel) appendStreamContentLocked(p *socket.Parcel, d *queue.Delivery) {
	place := message.AppendIntField(make([]byte, 0, 64), stream.OffsetHeader, int64(d.Offset))
	place = message.AppendIntField(place, stream.PartitionHeader, int64(d.Partition))
	p.Bytes = wire.AppendContentHeaderWith(p.Bytes, ch.id, ch.fittingPropertiesLocked(d.Message, len(place)), place, len(d.Message.Body()))
	ch.out.appendBody(p, ch.id, d.Message.Body())
}

// fittingPropertiesLocked returns as much of a message's properties as the client's frame holds beside some reserved bytes.
//
// They can be too large because the broker has added headers, or because the
// publisher had a larger frame, or none. A frame above the agreed size would end
// the connection at every redelivery, and holding the message back would stall
// all that is behind it. So this copy goes without some headers, and says so.
func (ch *channel) fittingPropertiesLocked(m message.Message, reserved int) message.Properties {
	properties, room := m.Properties(), wire.PropertiesRoom(ch.out.frameMax)-reserved
	size := len(properties.Encoded())
	if size <= room {
		return properties
	}
	properties, omitted := wire.FitProperties(properties, room)
	if !ch.warnedOfOmission {
		ch.warnedOfOmission = true
		ch.askReaderLocked(func() {
			ch.log(zerolog.WarnLevel).Uint16("channel", ch.id).Str("exchange", m.Exchange()).Str("key", m.Key()).
				Int("properties_bytes", size).Int("frame_max", ch.out.frameMax).Int("omitted", omitted).
				Msg("a message was sent without the headers that do not fit the client's frame")
		})
	}
	return properties
}
