package mqtt

import (
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

// These headers carry what does not fit in AMQP's short strings. A user property
// becomes a header of text, and none of these is text, so no name is reserved.
const (
	// The first three are byte arrays.
	correlationHeader = "x-correlation-id"
	replyToHeader     = "x-reply-to-topic"
	contentTypeHeader = "x-mqtt-content-type"
	// longNameHeader is an array of a user property's name and value.
	longNameHeader = "x-mqtt-user-property"
)

// maxConverted bounds a message's properties, with a long topic among them. It
// leaves room for a history of dead-lettering in AMQP's usual frame of 128 KiB.
const maxConverted = 96 << 10

// convertProperties adds a packet's properties to those of AMQP, after some headers.
func convertProperties(converted message.Properties, headers []message.Field, given packet.Properties) (message.Properties, error) {
	place := func(text string, fits bool, property message.Property, header string) {
		if fits && len(text) <= maxShort {
			converted = converted.WithText(property, text)
		} else {
			headers = append(headers, message.Field{Name: header, Value: message.Bytes(text)})
		}
	}
	for _, p := range given {
		switch {
		case p.ID == packet.ContentType:
			place(p.Text, true, message.ContentType, contentTypeHeader)
		case p.ID == packet.ResponseTopic && !binding.IsTopic(p.Text):
			return converted, packet.ProtocolError.Errorf("a response topic cannot be empty, or have + or #")
		case p.ID == packet.ResponseTopic:
			place(swapped(p.Text), true, message.ReplyTo, replyToHeader)
		case p.ID == packet.CorrelationData:
			place(p.Text, utf8.ValidString(p.Text), message.CorrelationID, correlationHeader)
		case p.ID == packet.MessageExpiry:
			converted = converted.WithText(message.Expiration, strconv.FormatInt(min(int64(p.Number)*1000, message.MaxMillis), 10))
		case p.ID == packet.UserProperty && len(p.Name) > maxShort:
			headers = append(headers, message.Field{Name: longNameHeader, Value: message.Array(message.String(p.Name), message.String(p.Text))})
		case p.ID == packet.UserProperty:
			headers = append(headers, message.Field{Name: p.Name, Value: message.String(p.Text)})
		}
	}
	if len(headers) > 0 {
		converted = converted.WithHeaders(message.NewTable(headers...))
	}
	if size := len(converted.Encoded()); size > maxConverted {
		return converted, packet.ImplementationError.Errorf("a topic and its properties take %d bytes together, and may take %d", size, maxConverted)
	}
	return converted, nil
}

// appendProperties leaves out what MQTT cannot carry.
func appendProperties(all packet.Properties, d *mailbox.Delivery) packet.Properties {
	for _, identifier := range d.Identifiers {
		all = append(all, packet.Property{ID: packet.SubscriptionID, Number: identifier})
	}
	if d.Message.Marks()&message.UTF8 != 0 {
		all = append(all, packet.Property{ID: packet.PayloadFormat, Number: 1})
	}
	if d.Expiry >= 0 {
		all = append(all, packet.Property{ID: packet.MessageExpiry, Number: uint32((d.Expiry + time.Second - 1) / time.Second)})
	}
	given := d.Message.Properties()
	if !given.Has(message.ContentType | message.ReplyTo | message.CorrelationID | message.Headers) {
		return all
	}
	contentType, typed := given.Get(message.ContentType), given.Has(message.ContentType)
	correlation, correlated := given.Get(message.CorrelationID), given.Has(message.CorrelationID)
	replyTo, fromAMQP := given.Get(message.ReplyTo), d.Message.Marks()&message.FromMQTT == 0
	for name, value := range given.Headers().All() {
		text, spelled := spell(value)
		overflow := value.Tag() == message.TagBytes && len(text) <= math.MaxUint16
		switch {
		case overflow && name == message.FullKeyHeader:
		case overflow && name == correlationHeader:
			correlation, correlated = text, true
		case overflow && name == replyToHeader:
			replyTo = text
		case overflow && name == contentTypeHeader:
			contentType, typed = text, true
		case name == longNameHeader && value.Tag() == message.TagArray:
			all = appendLongNamed(all, value)
		case spelled && isText(name) && isText(text):
			all = append(all, packet.Property{ID: packet.UserProperty, Name: name, Text: text})
			// An AMQP program that was written for RabbitMQ gives these two as text.
			if fromAMQP && name == replyToHeader && replyTo == "" {
				replyTo = text
			} else if fromAMQP && name == correlationHeader && !correlated {
				correlation, correlated = text, true
			}
		}
	}
	if typed && isText(contentType) {
		all = append(all, packet.Property{ID: packet.ContentType, Text: contentType})
	}
	if binding.IsTopic(replyTo) {
		all = append(all, packet.Property{ID: packet.ResponseTopic, Text: swapped(replyTo)})
	}
	if correlated {
		all = append(all, packet.Property{ID: packet.CorrelationData, Text: correlation})
	}
	return all
}

// appendLongNamed appends the user property that a longNameHeader holds. An AMQP client may have put anything there.
func appendLongNamed(all packet.Properties, header message.Value) packet.Properties {
	pair := slices.Collect(header.Items())
	if len(pair) != 2 {
		return all
	}
	name, named := pair[0].Text()
	if text, spelled := spell(pair[1]); named && spelled && isText(name) && isText(text) {
		return append(all, packet.Property{ID: packet.UserProperty, Name: name, Text: text})
	}
	return all
}

func spell(value message.Value) (string, bool) {
	if n, ok := value.Int(); ok {
		return strconv.FormatInt(n, 10), true
	}
	if seconds, ok := value.Timestamp(); ok {
		return strconv.FormatInt(seconds, 10), true
	}
	if f, ok := value.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 64), true
	}
	if b, ok := value.Bool(); ok {
		return strconv.FormatBool(b), true
	}
	return value.Text()
}
