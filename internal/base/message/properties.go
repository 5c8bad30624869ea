package message

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// Property identifies one of AMQP's basic properties by its flag bit.
type Property uint16

// The properties, in the order of their encoding.
const (
	ContentType Property = 1 << (15 - iota)
	ContentEncoding
	Headers
	DeliveryMode
	Priority
	CorrelationID
	ReplyTo
	Expiration
	MessageID
	SentAt
	Type
	UserID
	AppID
	ClusterID
)

const (
	knownProperties    = ^Property(3)
	persistentDelivery = 2
)

var (
	errShortProperties = errors.New("the properties are shorter than their flags say")
	errLongProperties  = errors.New("the properties are longer than their flags say")
)

// Properties is an immutable, encoded property list. The zero value has none.
type Properties struct {
	// Invariant: encoded is empty or has passed checkProperties.
	encoded string
}

// Encoded returns the wire form: the flags, then the properties present.
func (p Properties) Encoded() string {
	if p.encoded == "" {
		return "\x00\x00"
	}
	return p.encoded
}

func (p Properties) flags() Property {
	if p.encoded == "" {
		return 0
	}
	return Property(p.encoded[0])<<8 | Property(p.encoded[1])
}

// Has reports whether any of the given properties is present.
func (p Properties) Has(properties Property) bool { return p.flags()&properties != 0 }

// Get returns a property's bytes, without a length prefix, or "" if it is absent.
func (p Properties) Get(property Property) string {
	if !p.Has(property) {
		return ""
	}
	start, end := p.locate(property)
	return p.encoded[start+property.prefixWidth() : end]
}

// Headers returns the headers table, which is empty if there is none.
func (p Properties) Headers() Table { return Table{p.Get(Headers)} }

// WithHeaders returns the properties with another headers table.
func (p Properties) WithHeaders(headers Table) Properties {
	length := binary.BigEndian.AppendUint32(make([]byte, 0, 4), uint32(len(headers.encoded)))
	return p.splice(Headers, p.flags()|Headers, string(length), headers.encoded)
}

// AppendWithFields appends the encoded properties, with some encoded fields after their headers.
func (p Properties) AppendWithFields(dst, fields []byte) []byte {
	p.encoded = p.Encoded()
	start, end := p.locate(Headers)
	headers := p.encoded[min(start+Headers.prefixWidth(), end):end]
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(p.flags()|Headers)), p.encoded[2:start]...)
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(len(headers)+len(fields))), headers...)
	return append(append(dst, fields...), p.encoded[end:]...)
}

// WithText returns the properties with a short-string property set. The text
// has at most 255 bytes.
func (p Properties) WithText(property Property, text string) Properties {
	return p.splice(property, p.flags()|property, string([]byte{byte(len(text))}), text)
}

// WithOctet returns the properties with DeliveryMode or Priority set.
func (p Properties) WithOctet(property Property, value byte) Properties {
	return p.splice(property, p.flags()|property, "", string([]byte{value}))
}

// WithSentAt returns the properties with the timestamp set, in Unix seconds.
func (p Properties) WithSentAt(seconds int64) Properties {
	return p.splice(SentAt, p.flags()|SentAt, "", eightBytes(uint64(seconds)))
}

// WithPersistence returns the properties with the persistent delivery mode.
func (p Properties) WithPersistence() Properties {
	return p.WithOctet(DeliveryMode, persistentDelivery)
}

// Without returns the properties less one.
func (p Properties) Without(property Property) Properties {
	if !p.Has(property) {
		return p
	}
	return p.splice(property, p.flags()&^property, "", "")
}

func (p Properties) splice(property, flags Property, prefix, value string) Properties {
	p.encoded = p.Encoded()
	start, end := p.locate(property)
	return Properties{string([]byte{byte(flags >> 8), byte(flags)}) + p.encoded[2:start] + prefix + value + p.encoded[end:]}
}

// locate returns the bytes that a property takes, or the empty range where it would go.
func (p Properties) locate(property Property) (start, end int) {
	start = 2
	for flags := p.flags(); flags >= property; {
		next := flags.first()
		end = start + int(encodedWidth(next, p.encoded[start:]))
		if next == property {
			return start, end
		}
		start, flags = end, flags&^next
	}
	return start, start
}

func (p Property) first() Property { return 1 << (bits.Len16(uint16(p)) - 1) }

func (p Property) prefixWidth() int {
	switch p {
	case Headers:
		return 4
	case DeliveryMode, Priority, SentAt:
		return 0
	default:
		return 1
	}
}

// encodedWidth needs the property's length prefix to be within encoded.
func encodedWidth[S string | []byte](property Property, encoded S) int64 {
	switch property {
	case Headers:
		return 4 + int64(uint32At(encoded))
	case DeliveryMode, Priority:
		return 1
	case SentAt:
		return 8
	default:
		return 1 + int64(encoded[0])
	}
}

// checkProperties validates a property list, and may rewrite tags in its headers.
func checkProperties(encoded []byte) (persistent bool, err error) {
	if len(encoded) < 2 {
		return false, errShortProperties
	}
	flags, rest := Property(binary.BigEndian.Uint16(encoded)), encoded[2:]
	if flags&^knownProperties != 0 {
		return false, errors.New("the property flags name a property that does not exist")
	}
	for flags != 0 {
		property := flags.first()
		if len(rest) < property.prefixWidth() {
			return false, errShortProperties
		}
		width := encodedWidth(property, rest)
		if width > int64(len(rest)) {
			return false, errShortProperties
		}
		switch property {
		case Headers:
			if err := checkTable(rest[4:width], 1); err != nil {
				return false, err
			}
		case DeliveryMode:
			persistent = rest[0] == persistentDelivery
		}
		flags, rest = flags&^property, rest[width:]
	}
	if len(rest) > 0 {
		return false, errLongProperties
	}
	return persistent, nil
}
