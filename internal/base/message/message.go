// Package message holds the immutable message, its properties and AMQP's field
// tables. All three stay in their wire encoding, and are read in place.
package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Message is an exchange name, a routing key, properties and a body in one
// pointer-free allocation, which every queue that gets the message shares.
// Strings returned by its methods keep the whole message alive.
type Message struct {
	// record is also the stored form:
	//
	//	flags u8 | body offset u32 | exchange ss | key ss | properties | body
	record string
}

const (
	flagPersistent = 1 << iota
	flagDeadLettered
	flagKeyAlone
	// The Marks come between.
	flagHoldsID = 1 << 7

	addressOffset = 5
)

// Marks are what an MQTT publisher said of a message, and AMQP has no property for.
type Marks byte

// The marks. They share a byte with the flags.
const (
	FromMQTT Marks = flagKeyAlone << (iota + 1)
	ExactlyOnce
	Retain
	UTF8
)

// Marks returns the message's, among other bits.
func (m Message) Marks() Marks { return Marks(m.record[0]) }

// New returns a message. The exchange and the key have at most 255 bytes.
func New(exchange, key string, properties Properties, body string) Message {
	return build(0, exchange, key, properties, body)
}

// NewDeadLetter returns a message whose x-death header the broker itself wrote.
func NewDeadLetter(exchange, key string, properties Properties, body string) Message {
	return build(flagDeadLettered, exchange, key, properties, body)
}

// WithProperties returns a copy of the message with other properties.
func (m Message) WithProperties(properties Properties) Message {
	return build(m.record[0]&^flagPersistent, m.Exchange(), m.Key(), properties, m.Body())
}

// WithHeaders returns a copy of the message with headers set or removed, as by Table.With.
func (m Message) WithHeaders(fields ...Field) Message {
	return m.WithProperties(m.Properties().WithHeaders(m.Headers().With(fields...)))
}

// WithKeyAlone returns a copy of the message whose CC header no longer routes it.
func (m Message) WithKeyAlone() Message {
	return Message{string([]byte{m.record[0] | flagKeyAlone}) + m.record[1:]}
}

// KeyAlone reports whether the message is routed without regard to its CC header.
func (m Message) KeyAlone() bool { return m.record[0]&flagKeyAlone != 0 }

// HoldsID reports whether the queue that has the message takes others with its id for repeats until it leaves.
// A dead letter that is made from it does not.
func (m Message) HoldsID() bool { return m.record[0]&flagHoldsID != 0 }

// WithHoldsID returns a copy of the message for which HoldsID gives that answer.
func (m Message) WithHoldsID(holds bool) Message {
	flags := m.record[0] &^ flagHoldsID
	if holds {
		flags |= flagHoldsID
	}
	return Message{string([]byte{flags}) + m.record[1:]}
}

func (p Properties) persistence() (flag byte) {
	if mode := p.Get(DeliveryMode); mode != "" && mode[0] == persistentDelivery {
		return flagPersistent
	}
	return 0
}

func build(flags byte, exchange, key string, properties Properties, body string) Message {
	flags |= properties.persistence()
	encoded := properties.Encoded()
	head := append(make([]byte, 0, 128), flags)
	head = binary.BigEndian.AppendUint32(head, uint32(addressOffset+2+len(exchange)+len(key)+len(encoded)))
	head = appendShort(appendShort(head, exchange), key)
	return Message{string(head) + encoded + body}
}

// FromRecord returns the message whose Record this is. The store's checksums
// vouch for the content, so only the outline is checked.
func FromRecord(record string) (Message, error) {
	end := addressOffset
	for range 2 { // the exchange and the key
		end++
		if end <= len(record) {
			end += int(record[end-1])
		}
	}
	const propertyFlags = 2
	if end > len(record) || int64(uint32At(record[1:])) > int64(len(record)) || int(uint32At(record[1:])) < end+propertyFlags {
		return Message{}, errors.New("a stored message is cut short")
	}
	return Message{record}, nil
}

// Record returns the stored form of the message.
func (m Message) Record() string { return m.record }

// Size returns the bytes that the message takes in memory and on disk.
func (m Message) Size() int { return len(m.record) }

// Persistent reports whether the publisher asked for delivery mode 2.
func (m Message) Persistent() bool { return m.record[0]&flagPersistent != 0 }

// DeadLettered reports whether the x-death header is the broker's own record,
// and not something that a publisher sent.
func (m Message) DeadLettered() bool { return m.record[0]&flagDeadLettered != 0 }

// Exchange returns the name of the exchange that the message was published to.
func (m Message) Exchange() string {
	exchange, _ := cutShort(m.record[addressOffset:])
	return exchange
}

// Key returns the routing key as AMQP carries it. See also FullKey.
func (m Message) Key() string {
	_, rest := cutShort(m.record[addressOffset:])
	key, _ := cutShort(rest)
	return key
}

// Address returns the exchange and the key as two AMQP short strings.
func (m Message) Address() string { return m.record[addressOffset:m.propertiesOffset()] }

// Properties returns the message's properties.
func (m Message) Properties() Properties {
	return Properties{m.record[m.propertiesOffset():m.bodyOffset()]}
}

// Headers returns the headers table, which is empty if there is none.
func (m Message) Headers() Table { return m.Properties().Headers() }

// Priority returns the priority property, or 0 if there is none.
func (m Message) Priority() uint8 { return uint8(bigEndian(m.Properties().Get(Priority))) }

// MaxMillis is the longest time to live or delay: ten years, in milliseconds.
const MaxMillis = 10 * 365 * 24 * 60 * 60 * 1000

// TTL returns the expiration property, which is negative if there is none.
func (m Message) TTL() (time.Duration, error) {
	properties := m.Properties()
	if !properties.Has(Expiration) {
		return -1, nil
	}
	millis, err := strconv.ParseInt(properties.Get(Expiration), 10, 64)
	if err != nil || millis < 0 || millis > MaxMillis {
		return -1, fmt.Errorf("invalid expiration '%s': it must be whole milliseconds from 0 to %d",
			properties.Get(Expiration), MaxMillis)
	}
	return time.Duration(millis) * time.Millisecond, nil
}

// Body returns the payload.
func (m Message) Body() string { return m.record[m.bodyOffset():] }

func (m Message) bodyOffset() int { return int(uint32At(m.record[1:])) }

func (m Message) propertiesOffset() int {
	keyOffset := addressOffset + 1 + int(m.record[addressOffset])
	return keyOffset + 1 + int(m.record[keyOffset])
}

// Builder assembles messages from the frames that they arrive in, with one
// allocation for each. Call Start, SetProperties and Finish in that order.
type Builder struct {
	head []byte
}

// maxIdleHead bounds what a Builder keeps between messages.
const maxIdleHead = 2048

// Start begins a message. The exchange and the key have at most 255 bytes.
func (b *Builder) Start(exchange, key []byte) {
	b.head = appendShort(appendShort(append(b.head[:0], 0, 0, 0, 0, 0), exchange), key)
}

// SetProperties checks an encoded property list, in which it may rewrite tags.
func (b *Builder) SetProperties(encoded []byte) error {
	persistent, err := checkProperties(encoded)
	if err != nil {
		return err
	}
	if persistent {
		b.head[0] = flagPersistent
	}
	b.head = append(b.head, encoded...)
	binary.BigEndian.PutUint32(b.head[1:], uint32(len(b.head)))
	return nil
}

// UseProperties is SetProperties for those that need no check.
func (b *Builder) UseProperties(properties Properties, marks Marks) {
	b.head[0] = byte(marks) | properties.persistence()
	b.head = append(b.head, properties.Encoded()...)
	binary.BigEndian.PutUint32(b.head[1:], uint32(len(b.head)))
}

// Finish returns the message whose body is the fragments followed by last.
func (b *Builder) Finish(fragments [][]byte, last []byte) Message {
	size := len(b.head) + len(last)
	for _, fragment := range fragments {
		size += len(fragment)
	}
	var record strings.Builder
	record.Grow(size)
	record.Write(b.head)
	for _, fragment := range fragments {
		record.Write(fragment)
	}
	record.Write(last)
	if cap(b.head) > maxIdleHead {
		b.head = nil
	}
	return Message{record.String()}
}
