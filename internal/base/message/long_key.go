package message

import (
	"math"
	"strings"
	"unicode/utf8"
)

// An MQTT topic may have 65,535 bytes, but a routing key only 255, in AMQP and
// in the stored form. A message with a longer key therefore has an abbreviation
// in the key's place, and the whole in a header. Routing and rights go by FullKey.
//
// Nothing else marks such a message, so it keeps its full key when it is
// dead-lettered, or published again by an AMQP client as it was received.

// FullKeyHeader has a key that is too long for AMQP. It is a byte array, which no MQTT user property can be.
const FullKeyHeader = "x-mqtt-routing-key"

const (
	maxKey   = math.MaxUint8
	ellipsis = "…"
	// minAbbreviation is what is left when the cut falls on the last byte of the widest character.
	minAbbreviation = maxKey - (utf8.UTFMax - 1)
)

// AbbreviateKey returns the start of a key of over 255 bytes, up to a whole character, and an ellipsis.
func AbbreviateKey(key string) string {
	end := maxKey - len(ellipsis)
	for end > minAbbreviation-len(ellipsis) && !utf8.RuneStart(key[end]) {
		end--
	}
	return key[:end] + ellipsis
}

// FullKey returns the key that the message is routed by: Key, or what that abbreviates.
func (m Message) FullKey() string {
	key := m.Key()
	if len(key) < minAbbreviation {
		return key
	}
	start, abbreviated := strings.CutSuffix(key, ellipsis)
	if full := m.Headers().Get(FullKeyHeader); abbreviated && full.tag == TagBytes && len(full.data) > maxKey && strings.HasPrefix(full.data, start) {
		return full.data
	}
	return key
}
