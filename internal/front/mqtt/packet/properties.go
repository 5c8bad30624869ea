package packet

import (
	"encoding/binary"
	"slices"
)

// PropertyID names a property of 5.0.
type PropertyID byte

// The properties that a client sends, or that the server uses.
const (
	PayloadFormat       PropertyID = 0x01
	MessageExpiry       PropertyID = 0x02
	ContentType         PropertyID = 0x03
	ResponseTopic       PropertyID = 0x08
	CorrelationData     PropertyID = 0x09
	SubscriptionID      PropertyID = 0x0b
	SessionExpiry       PropertyID = 0x11
	AssignedClientID    PropertyID = 0x12
	AuthMethod          PropertyID = 0x15
	AuthData            PropertyID = 0x16
	RequestProblemInfo  PropertyID = 0x17
	WillDelay           PropertyID = 0x18
	RequestResponseInfo PropertyID = 0x19
	ReasonString        PropertyID = 0x1f
	ReceiveMaximum      PropertyID = 0x21
	TopicAliasMaximum   PropertyID = 0x22
	TopicAlias          PropertyID = 0x23
	UserProperty        PropertyID = 0x26
	MaximumPacketSize   PropertyID = 0x27
)

// maxProperties bounds those of one packet, which have to fit in an AMQP frame.
const maxProperties = 64 << 10

type form byte

const (
	asText form = iota
	asFlag
	asTwoBytes
	asFourBytes
	asVarint
	asBinary
	asPair
)

var forms = [MaximumPacketSize + 1]form{
	PayloadFormat: asFlag, RequestProblemInfo: asFlag, RequestResponseInfo: asFlag,
	ReceiveMaximum: asTwoBytes, TopicAliasMaximum: asTwoBytes, TopicAlias: asTwoBytes,
	MessageExpiry: asFourBytes, SessionExpiry: asFourBytes, WillDelay: asFourBytes, MaximumPacketSize: asFourBytes,
	SubscriptionID: asVarint, CorrelationData: asBinary, AuthData: asBinary, UserProperty: asPair,
}

// Property has a Number or a Text. A user property also has a Name.
type Property struct {
	ID         PropertyID
	Number     uint32
	Name, Text string
}

// Properties are in the order of the packet.
type Properties []Property

// Get returns the first with an id.
func (ps Properties) Get(id PropertyID) (Property, bool) {
	for _, p := range ps {
		if p.ID == id {
			return p, true
		}
	}
	return Property{}, false
}

// Number returns a property's value, or the one that its absence stands for.
func (ps Properties) Number(id PropertyID, absent uint32) uint32 {
	if p, found := ps.Get(id); found {
		return p.Number
	}
	return absent
}

// properties reads those of 5.0. User properties are allowed everywhere.
func (d *decoder) properties(allowed ...PropertyID) (all Properties) {
	if d.version != V5 {
		return nil
	}
	size := d.varint()
	if size > maxProperties && int(size) <= len(d.rest) {
		d.fail(PacketTooLarge, "a packet's properties may have %d bytes", maxProperties)
	}
	inner, seen := decoder{rest: d.take(int(size))}, uint64(0)
	for len(inner.rest) > 0 {
		id := PropertyID(inner.octet())
		if id != UserProperty && !slices.Contains(allowed, id) {
			inner.fail(Malformed, "this packet cannot have property %#02x", byte(id))
			break
		}
		p := inner.property(id)
		switch {
		case id != UserProperty && seen&(1<<id) != 0:
			inner.fail(ProtocolError, "property %#02x is there twice", byte(id))
		case forms[id] == asFlag && p.Number > 1, p.Number == 0 && (id == ReceiveMaximum || id == MaximumPacketSize || id == SubscriptionID):
			inner.fail(ProtocolError, "property %#02x cannot be %d", byte(id), p.Number)
		}
		all, seen = append(all, p), seen|1<<id
	}
	if inner.err != nil {
		d.fail(inner.err.Code, "%s", inner.err.Reason)
	}
	return all
}

func (d *decoder) property(id PropertyID) Property {
	p := Property{ID: id}
	switch forms[id] {
	case asFlag:
		p.Number = uint32(d.octet())
	case asTwoBytes:
		p.Number = uint32(d.short())
	case asFourBytes:
		p.Number = uint32(d.short())<<16 | uint32(d.short())
	case asVarint:
		p.Number = d.varint()
	case asBinary:
		p.Text = string(d.binary())
	case asPair:
		p.Name, p.Text = string(d.text()), string(d.text())
	default:
		p.Text = string(d.text())
	}
	return p
}

func (p *Property) appendTo(dst []byte) []byte {
	dst = append(dst, byte(p.ID))
	switch forms[p.ID] {
	case asFlag:
		return append(dst, byte(p.Number))
	case asTwoBytes:
		return binary.BigEndian.AppendUint16(dst, uint16(p.Number))
	case asFourBytes:
		return binary.BigEndian.AppendUint32(dst, p.Number)
	case asVarint:
		return binary.AppendUvarint(dst, uint64(p.Number))
	case asPair:
		return appendText(appendText(dst, p.Name), p.Text)
	default:
		return appendText(dst, p.Text)
	}
}

// AppendTo appends the properties after their length. Versions before 5.0 have neither.
func (ps Properties) AppendTo(dst []byte, version Version) []byte {
	if version != V5 {
		return dst
	}
	start := len(dst)
	for i := range ps {
		dst = ps[i].appendTo(dst)
	}
	return slices.Insert(dst, start, binary.AppendUvarint(make([]byte, 0, 10), uint64(len(dst)-start))...)
}
