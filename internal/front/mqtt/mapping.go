package mqtt

import (
	"bytes"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
)

// maxShort is the length of AMQP's short strings: routing keys, most properties, and the names of headers.
const maxShort = math.MaxUint8

// appendSwapped converts a topic to its routing key, or back, by swapping / and the dot.
func appendSwapped[S string | []byte](dst []byte, name S) []byte {
	start := len(dst)
	dst = append(dst, name...)
	for i, c := range dst[start:] {
		if c == '/' || c == '.' {
			dst[start+i] = c ^ '/' ^ '.'
		}
	}
	return dst
}

func swapped(name string) string { return string(appendSwapped(nil, name)) }

func isText(s string) bool {
	return len(s) <= math.MaxUint16 && utf8.ValidString(s) && !strings.Contains(s, "\x00")
}

// asText makes a reason, which may quote a client, fit for a string of MQTT's.
func asText(s string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(s[:min(len(s), 1024)], "\x00", ""), "")
}

var (
	topicExchange = []byte(mqttsession.TopicExchange)
	// By QoS.
	plainProperties = [...]message.Properties{{}, message.Properties{}.WithPersistence(), message.Properties{}.WithPersistence()}
)

func (c *connection) newMessage(p *packet.Publish) (message.Message, error) {
	marks := message.FromMQTT
	if p.QoS == 2 {
		marks |= message.ExactlyOnce
	}
	if p.Retain {
		marks |= message.Retain
	}
	if p.Properties.Number(packet.PayloadFormat, 0) == 1 {
		marks |= message.UTF8
	}
	switch {
	case len(p.Topic) == 0 || bytes.ContainsAny(p.Topic, "+#"):
		return message.Message{}, packet.TopicInvalid.Errorf("a topic cannot be empty, or have + or #")
	case int64(len(p.Payload)) > c.server.MaxMessageSize:
		return message.Message{}, packet.PacketTooLarge.Errorf("a payload has %d bytes, and may have %d", len(p.Payload), c.server.MaxMessageSize)
	case marks&message.UTF8 != 0 && !utf8.Valid(p.Payload):
		return message.Message{}, packet.PayloadFormatInvalid.Errorf("the payload is said to be UTF-8, and is not")
	}
	var headers []message.Field
	if len(p.Topic) <= maxShort {
		c.key = appendSwapped(c.key[:0], p.Topic)
	} else {
		// This header comes first, so that a user property of the same name cannot hide it.
		key := string(appendSwapped(nil, p.Topic))
		headers = append(headers, message.Field{Name: message.FullKeyHeader, Value: message.Bytes(key)})
		c.key = append(c.key[:0], message.AbbreviateKey(key)...)
	}
	properties, err := convertProperties(plainProperties[p.QoS], headers, p.Properties)
	if err != nil {
		return message.Message{}, err
	}
	c.builder.Start(topicExchange, c.key)
	c.builder.UseProperties(properties, marks)
	return c.builder.Finish(nil, p.Payload), nil
}
