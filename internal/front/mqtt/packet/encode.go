package packet

import "encoding/binary"

// PingResp is the whole packet.
const PingResp = "\xd0\x00"

func appendPacket(dst []byte, t Type, body []byte) []byte {
	return append(appendHeader(dst, t, t.requiredFlags(), len(body)), body...)
}

// returnCodes has the refusals that 3.1 and 3.1.1 can tell of.
var returnCodes = map[Code]byte{
	Success: 0, UnsupportedVersion: 1, ClientIDNotValid: 2, ServerUnavailable: 3, QuotaExceeded: 3, BadLogin: 4, NotAuthorized: 5,
}

// AppendConnAck appends a CONNACK, or nothing if the version cannot express the code.
func AppendConnAck(dst []byte, version Version, sessionPresent bool, code Code, properties Properties) []byte {
	body := []byte{0, byte(code)}
	if sessionPresent {
		body[0] = 1
	}
	if version != V5 {
		var known bool
		body[1], known = returnCodes[code]
		if !known {
			return dst
		}
	}
	return appendPacket(dst, TypeConnAck, properties.AppendTo(body, version))
}

// AppendAck appends a PUBACK, PUBREC, PUBREL or PUBCOMP.
func AppendAck(dst []byte, version Version, t Type, id uint16, code Code, properties Properties) []byte {
	body := binary.BigEndian.AppendUint16(make([]byte, 0, 8), id)
	if version == V5 && code != Success {
		body = append(body, byte(code))
		if len(properties) > 0 {
			body = properties.AppendTo(body, version)
		}
	}
	return appendPacket(dst, t, body)
}

// AppendSubAck appends a SUBACK, in which a granted QoS is a code, or an UNSUBACK.
func AppendSubAck(dst []byte, version Version, t Type, id uint16, codes []Code, properties Properties) []byte {
	body := properties.AppendTo(binary.BigEndian.AppendUint16(nil, id), version)
	for _, code := range codes {
		if version == V5 {
			body = append(body, byte(code))
		} else if t == TypeSubAck {
			body = append(body, byte(min(code, Unspecified)))
		}
	}
	return appendPacket(dst, t, body)
}

// AppendDisconnect appends a DISCONNECT, which only a server of 5.0 sends.
func AppendDisconnect(dst []byte, version Version, code Code, properties Properties) []byte {
	if version != V5 {
		return dst
	}
	return appendPacket(dst, TypeDisconnect, properties.AppendTo([]byte{byte(code)}, version))
}

// Outgoing is a PUBLISH to a client, but for its payload.
type Outgoing struct {
	Topic       []byte
	QoS         byte
	Dup, Retain bool
	ID          uint16
	// Properties is what Properties.AppendTo gave.
	Properties  []byte
	PayloadSize int
}

func (p *Outgoing) remaining() int {
	return 2 + len(p.Topic) + 2*min(int(p.QoS), 1) + len(p.Properties) + p.PayloadSize
}

// Size returns that of the whole packet.
func (p *Outgoing) Size() int { return 1 + varintSize(p.remaining()) + p.remaining() }

// AppendTo appends all that comes before the payload.
func (p *Outgoing) AppendTo(dst []byte) []byte {
	flags := p.QoS << 1
	if p.Retain {
		flags |= retainFlag
	}
	if p.Dup && p.QoS > 0 {
		flags |= dupFlag
	}
	dst = append(binary.BigEndian.AppendUint16(appendHeader(dst, TypePublish, flags, p.remaining()), uint16(len(p.Topic))), p.Topic...)
	if p.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, p.ID)
	}
	return append(dst, p.Properties...)
}
