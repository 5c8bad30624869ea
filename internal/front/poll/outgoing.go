package poll

import (
	"math"
	"strconv"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/internal/schedule/recurrence"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

const (
	tenYears          = message.MaxMillis * time.Millisecond
	transientDelivery = 1
)

// propertiesOf converts all of a message but its body. An error starts with the field's name.
func propertiesOf(m *pb.OutgoingMessage, now time.Time) (message.Properties, error) {
	properties, err := plainProperties(m)
	if err != nil {
		return properties, err
	}
	headers, err := tablejson.Table(m.Headers.AsMap())
	if err != nil {
		return properties, invalid("headers: %v", err)
	}
	delay, err := delayHeader(m, now)
	if err != nil {
		return properties, err
	}
	if delay.Value.Present() {
		headers = headers.With(delay)
	}
	scheduling, err := scheduleHeaders(m)
	if err != nil {
		return properties, err
	}
	if len(scheduling) > 0 {
		headers = headers.With(scheduling...)
	}
	if !headers.Empty() {
		properties = properties.WithHeaders(headers)
	}
	if size := len(properties.Encoded()); size > tablejson.MaxEncoded {
		return properties, invalid("headers and properties take %d bytes, and an AMQP frame has room for %d", size, tablejson.MaxEncoded)
	}
	return properties, nil
}

func plainProperties(m *pb.OutgoingMessage) (properties message.Properties, _ error) {
	properties = properties.WithPersistence()
	if m.Transient {
		properties = properties.WithOctet(message.DeliveryMode, transientDelivery)
	}
	for _, text := range [...]struct {
		field, value string
		property     message.Property
	}{
		{"messageId", m.MessageId, message.MessageID}, {"correlationId", m.CorrelationId, message.CorrelationID},
		{"contentType", m.ContentType, message.ContentType}, {"contentEncoding", m.ContentEncoding, message.ContentEncoding},
		{"replyTo", m.ReplyTo, message.ReplyTo}, {"type", m.Type, message.Type},
		{"appId", m.AppId, message.AppID}, {"userId", m.UserId, message.UserID},
	} {
		if err := tablejson.CheckShort(text.field, text.value); err != nil {
			return properties, err
		}
		if text.value != "" {
			properties = properties.WithText(text.property, text.value)
		}
	}
	ttl, err := duration("ttl", m.Ttl, 0, tenYears)
	switch {
	case err != nil:
		return properties, err
	case m.ReplyTo == broker.DirectReplyTo:
		return properties, invalid("replyTo must name a queue: direct reply-to needs an AMQP channel")
	case m.GetPriority() > math.MaxUint8:
		return properties, invalid("priority is %d, and must be from 0 to %d", m.GetPriority(), math.MaxUint8)
	case m.Timestamp != nil && (!m.Timestamp.IsValid() || m.Timestamp.Seconds < 0):
		return properties, invalid("timestamp must be in the years 1970 to 9999")
	}
	if m.Ttl != nil {
		properties = properties.WithText(message.Expiration, strconv.FormatInt(millisUp(ttl), 10))
	}
	if m.Priority != nil {
		properties = properties.WithOctet(message.Priority, byte(*m.Priority))
	}
	if m.Timestamp != nil {
		properties = properties.WithSentAt(m.Timestamp.Seconds)
	}
	return properties, nil
}

// delayHeader returns the header that asks for the message's delay, or the zero Field.
func delayHeader(m *pb.OutgoingMessage, now time.Time) (message.Field, error) {
	switch at := m.DeliverAt; {
	case m.Delay != nil && at != nil:
		return message.Field{}, invalid("delay and deliverAt are both set: choose one")
	case m.Delay != nil:
		delay, err := duration("delay", m.Delay, 0, tenYears)
		return message.Field{Name: schedule.DeliverIn, Value: message.Int(millisUp(delay))}, err
	case at == nil:
		return message.Field{}, nil
	case !at.IsValid() || at.AsTime().Sub(now) > tenYears:
		return message.Field{}, invalid("deliverAt must be a time at most ten years from now")
	default:
		return message.Field{Name: schedule.DeliverAt, Value: message.Int(at.Seconds*1000 + millisUp(time.Duration(at.Nanos)))}, nil
	}
}

// scheduleHeaders returns the headers that give the message its name and its recurrence.
// The broker checks their values, as it does for every protocol.
func scheduleHeaders(m *pb.OutgoingMessage) (fields []message.Field, _ error) {
	mode := ""
	if m.ScheduleKeep {
		mode = "keep"
	}
	for _, text := range [...]struct{ header, value string }{
		{schedule.NameHeader, m.ScheduleName}, {schedule.ModeHeader, mode}, {recurrence.CronHeader, m.ScheduleCron},
		{recurrence.ZoneHeader, m.ScheduleZone}, {recurrence.MissedHeader, m.ScheduleMissed},
	} {
		if text.value != "" {
			fields = append(fields, message.Field{Name: text.header, Value: message.String(text.value)})
		}
	}
	if m.ScheduleEvery != nil {
		every, err := duration("scheduleEvery", m.ScheduleEvery, 0, tenYears)
		if err != nil {
			return nil, err
		}
		fields = append(fields, message.Field{Name: recurrence.EveryHeader, Value: message.Int(millisUp(every))})
	}
	if until := m.ScheduleUntil; until != nil {
		if !until.IsValid() {
			return nil, invalid("scheduleUntil must be a time before the year 2200")
		}
		fields = append(fields, message.Field{Name: recurrence.UntilHeader, Value: message.Int(until.AsTime().UnixMilli())})
	}
	return fields, nil
}

// millisUp rounds up, so that nothing happens early.
func millisUp(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }
