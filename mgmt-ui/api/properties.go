package api

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

var propertyNames = map[message.Property]string{
	message.ContentType: "content_type", message.ContentEncoding: "content_encoding", message.Headers: "headers",
	message.DeliveryMode: "delivery_mode", message.Priority: "priority", message.CorrelationID: "correlation_id",
	message.ReplyTo: "reply_to", message.Expiration: "expiration", message.MessageID: "message_id",
	message.SentAt: "timestamp", message.Type: "type", message.UserID: "user_id", message.AppID: "app_id",
	message.ClusterID: "cluster_id",
}

func propertiesToJSON(properties message.Properties) map[string]any {
	members := map[string]any{}
	for property, name := range propertyNames {
		switch value := properties.Get(property); {
		case !properties.Has(property):
		case property == message.Headers:
			members[name] = table{properties.Headers()}
		case property == message.DeliveryMode, property == message.Priority:
			members[name] = value[0]
		case property == message.SentAt:
			members[name] = binary.BigEndian.Uint64([]byte(value))
		default:
			members[name] = tablejson.Readable(value)
		}
	}
	return members
}

// propertiesFromJSON ignores members that are no property, as RabbitMQ does.
func propertiesFromJSON(members table) (properties message.Properties, err error) {
	for property, name := range propertyNames {
		if value := members.Get(name); value.Present() && value != message.Void() {
			properties, err = withProperty(properties, property, value)
			if err != nil {
				return properties, invalid("invalid property '%s': %v", name, err)
			}
		}
	}
	return properties, nil
}

func withProperty(properties message.Properties, property message.Property, value message.Value) (message.Properties, error) {
	text, isText := value.Text()
	if n, isInteger := value.Int(); isInteger {
		text, isText = strconv.FormatInt(n, 10), true
	}
	switch property {
	case message.Headers:
		headers, isTable := value.Table()
		if !isTable && value != message.Array() {
			return properties, invalid("expected an object, got %s", value)
		}
		return properties.WithHeaders(headers), nil
	case message.DeliveryMode, message.Priority:
		n, err := wholeNumber(text, math.MaxUint8)
		return properties.WithOctet(property, byte(n)), err
	case message.SentAt:
		n, err := wholeNumber(text, math.MaxInt64)
		return properties.WithSentAt(n), err
	}
	if !isText {
		return properties, invalid("expected a string, got %s", value)
	}
	if err := tablejson.CheckShort("it", text); err != nil {
		return properties, err
	}
	return properties.WithText(property, text), nil
}

func wholeNumber(text string, highest int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > highest {
		return 0, invalid("expected a whole number from 0 to %d", highest)
	}
	return n, nil
}
