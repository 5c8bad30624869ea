package packet

import (
	"bytes"
	"unicode/utf8"
)

// decoder reads a packet's body. After an error it returns zero values.
type decoder struct {
	version Version
	rest    []byte
	err     *Error
}

func (d *decoder) fail(code Code, format string, args ...any) {
	d.rest = nil
	if d.err == nil {
		d.err = code.Errorf(format, args...)
	}
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail(Malformed, "the packet is shorter than its fields")
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) octet() byte {
	if taken := d.take(1); len(taken) == 1 {
		return taken[0]
	}
	return 0
}

func (d *decoder) short() uint16 { return uint16(d.octet())<<8 | uint16(d.octet()) }

func (d *decoder) varint() uint32 {
	value, n, _ := cutVarint(d.rest)
	d.take(n)
	if n != varintSize(int(value)) {
		d.fail(Malformed, "a length is cut short, or takes more bytes than it may")
	}
	return value
}

func (d *decoder) binary() []byte { return d.take(int(d.short())) }

func (d *decoder) text() []byte {
	text := d.binary()
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		d.fail(Malformed, "a string is not UTF-8, or has a null character")
	}
	return text
}

func (d *decoder) packetID() uint16 {
	id := d.short()
	if id == 0 {
		d.fail(ProtocolError, "a packet identifier is 0")
	}
	return id
}

func (d *decoder) finish() error {
	if len(d.rest) > 0 {
		d.fail(Malformed, "the packet is longer than its fields")
	}
	if d.err != nil {
		return d.err
	}
	return nil
}

// Publish is a PUBLISH packet, or a will. Its slices are only lent.
type Publish struct {
	Topic, Payload []byte
	QoS            byte
	Retain         bool
	ID             uint16
	Properties     Properties
}

const retainFlag, dupFlag = 1, 8

// DecodePublish reads the body of a PUBLISH. Like the other functions, it returns only an *Error.
func DecodePublish(version Version, flags byte, body []byte) (p Publish, err error) {
	d := decoder{version: version, rest: body}
	p.QoS, p.Retain = flags>>1&3, flags&retainFlag != 0
	if p.QoS == 3 || p.QoS == 0 && flags&dupFlag != 0 && version != V31 {
		d.fail(Malformed, "PUBLISH cannot have the flags %04b", flags)
	}
	p.Topic = d.text()
	if p.QoS > 0 {
		p.ID = d.packetID()
	}
	p.Properties = d.properties(PayloadFormat, MessageExpiry, ContentType, ResponseTopic, CorrelationData, TopicAlias, SubscriptionID)
	if _, found := p.Properties.Get(SubscriptionID); found {
		d.fail(ProtocolError, "a client's PUBLISH cannot have a subscription identifier")
	}
	p.Payload = d.take(len(d.rest))
	return p, d.finish()
}

// Connect is a CONNECT packet.
type Connect struct {
	// Version is set as soon as it is known, also beside an error.
	Version            Version
	ClientID           string
	CleanStart         bool
	KeepAlive          uint16
	Properties         Properties
	Will               *Publish
	Username, Password string
}

var protocolNames = map[Version]string{V31: "MQIsdp", V311: "MQTT", V5: "MQTT"}

// DecodeConnect reads the body of a CONNECT.
func DecodeConnect(body []byte) (c Connect, err error) {
	const reserved, cleanStart, hasWill, willQoS, willRetain, hasPassword, hasUsername = 1, 2, 4, 24, 32, 64, 128
	d := decoder{rest: body}
	name, level := string(d.binary()), Version(d.octet())
	if name != "MQTT" && name != "MQIsdp" {
		return c, Malformed.Errorf("the client does not speak MQTT")
	} else if name != protocolNames[level] {
		return Connect{Version: V311}, UnsupportedVersion.Errorf("%s at protocol level %d is not 3.1, 3.1.1 or 5.0", name, level)
	}
	c.Version, d.version = level, level
	flags := d.octet()
	if level == V31 && flags&hasWill == 0 {
		flags &^= willQoS | willRetain // 3.1 gives them no meaning without a will
	}
	if flags&reserved != 0 || flags&willQoS == willQoS || flags&hasWill == 0 && flags&(willQoS|willRetain) != 0 ||
		level != V5 && flags&(hasPassword|hasUsername) == hasPassword {
		d.fail(Malformed, "CONNECT cannot have the flags %08b", flags)
	}
	c.CleanStart, c.KeepAlive = flags&cleanStart != 0, d.short()
	c.Properties = d.properties(SessionExpiry, ReceiveMaximum, MaximumPacketSize, TopicAliasMaximum, RequestResponseInfo, RequestProblemInfo, AuthMethod, AuthData)
	c.ClientID = string(d.text())
	if flags&hasWill != 0 {
		c.Will = &Publish{QoS: flags & willQoS >> 3, Retain: flags&willRetain != 0}
		c.Will.Properties = d.properties(WillDelay, PayloadFormat, MessageExpiry, ContentType, ResponseTopic, CorrelationData)
		c.Will.Topic, c.Will.Payload = d.text(), d.binary()
	}
	// In 3.1 the packet may end before a user name or a password that its flags announce.
	follows := func(flag byte) bool { return flags&flag != 0 && (level != V31 || len(d.rest) > 0) }
	if follows(hasUsername) {
		c.Username = string(d.text())
	}
	if follows(hasPassword) {
		c.Password = string(d.binary())
	}
	return c, d.finish()
}

// reason reads the end of a packet of 5.0, of which the properties, or all, may be left out.
func (d *decoder) reason(allowed ...PropertyID) (code Code, properties Properties) {
	if d.version == V5 && len(d.rest) > 0 {
		code = Code(d.octet())
		if len(d.rest) > 0 {
			properties = d.properties(allowed...)
		}
	}
	return code, properties
}

// DecodeAck reads the body of a PUBACK, PUBREC, PUBREL or PUBCOMP.
func DecodeAck(version Version, body []byte) (id uint16, code Code, err error) {
	d := decoder{version: version, rest: body}
	id = d.packetID()
	code, _ = d.reason(ReasonString)
	return id, code, d.finish()
}

// DecodeDisconnect reads the body of a DISCONNECT.
func DecodeDisconnect(version Version, body []byte) (Code, Properties, error) {
	d := decoder{version: version, rest: body}
	code, properties := d.reason(ReasonString, SessionExpiry)
	return code, properties, d.finish()
}

// The values of Filter.RetainHandling.
const (
	SendRetained = iota
	SendRetainedIfNew
	SendNoRetained
)

// Filter is a topic filter with its options.
type Filter struct {
	Text                       string
	QoS, RetainHandling        byte
	NoLocal, RetainAsPublished bool
}

// Subscribe is a SUBSCRIBE packet, or an UNSUBSCRIBE, whose filters have no options.
type Subscribe struct {
	ID         uint16
	Identifier uint32
	Filters    []Filter
}

const maxFilters = 10_000

// DecodeSubscribe reads the body of a SUBSCRIBE or an UNSUBSCRIBE.
func DecodeSubscribe(version Version, t Type, body []byte) (s Subscribe, err error) {
	d := decoder{version: version, rest: body}
	s.ID = d.packetID()
	if t == TypeSubscribe {
		s.Identifier = d.properties(SubscriptionID).Number(SubscriptionID, 0)
	} else {
		d.properties()
	}
	if len(d.rest) == 0 {
		d.fail(ProtocolError, "the packet has no topic filter")
	}
	for len(d.rest) > 0 {
		filter := Filter{Text: string(d.text())}
		if t == TypeSubscribe {
			d.options(&filter)
		}
		s.Filters = append(s.Filters, filter)
		if len(s.Filters) > maxFilters {
			d.fail(QuotaExceeded, "a packet may have %d topic filters", maxFilters)
		}
	}
	return s, d.finish()
}

func (d *decoder) options(f *Filter) {
	options := d.octet()
	f.QoS, f.NoLocal, f.RetainAsPublished, f.RetainHandling = options&3, options&4 != 0, options&8 != 0, options>>4
	if options >= 64 || d.version != V5 && options > 2 {
		d.fail(Malformed, "a subscription cannot have the options %08b", options)
	} else if f.QoS == 3 || f.RetainHandling == 3 {
		d.fail(ProtocolError, "a subscription cannot have the options %08b", options)
	}
}
