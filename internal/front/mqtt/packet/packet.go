// Package packet encodes and decodes the packets of MQTT 3.1, 3.1.1 and 5.0 that
// a server sends and receives. It checks their form, and knows nothing of sessions.
package packet

import (
	"encoding/binary"
	"fmt"
)

// Type is a packet's kind.
type Type byte

// The types.
const (
	TypeConnect Type = iota + 1
	TypeConnAck
	TypePublish
	TypePubAck
	TypePubRec
	TypePubRel
	TypePubComp
	TypeSubscribe
	TypeSubAck
	TypeUnsubscribe
	TypeUnsubAck
	TypePingReq
	TypePingResp
	TypeDisconnect
	TypeAuth
)

// Version is a protocol level.
type Version byte

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Code is a reason code of 5.0.
type Code byte

// The codes that the server uses.
const (
	Success               Code = 0x00
	NoMatchingSubscribers Code = 0x10
	NoSubscriptionExisted Code = 0x11
	Unspecified           Code = 0x80
	Malformed             Code = 0x81
	ProtocolError         Code = 0x82
	ImplementationError   Code = 0x83
	UnsupportedVersion    Code = 0x84
	ClientIDNotValid      Code = 0x85
	BadLogin              Code = 0x86
	NotAuthorized         Code = 0x87
	ServerUnavailable     Code = 0x88
	ShuttingDown          Code = 0x8b
	BadAuthMethod         Code = 0x8c
	KeepAliveTimeout      Code = 0x8d
	SessionTakenOver      Code = 0x8e
	FilterInvalid         Code = 0x8f
	TopicInvalid          Code = 0x90
	PacketIDNotFound      Code = 0x92
	ReceiveMaxExceeded    Code = 0x93
	TopicAliasInvalid     Code = 0x94
	PacketTooLarge        Code = 0x95
	QuotaExceeded         Code = 0x97
	AdministrativeAction  Code = 0x98
	PayloadFormatInvalid  Code = 0x99
)

// Error is a refusal, with the code that tells a client of it.
type Error struct {
	Code   Code
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// Errorf returns an *Error with this code.
func (c Code) Errorf(format string, args ...any) *Error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// MaxSize is the largest packet that MQTT can describe.
const MaxSize = 1<<28 + 4

// Header is the fixed header of a packet.
type Header struct {
	Type  Type
	Flags byte
	// Length is the header's own, and Size the whole packet's.
	Length, Size int
}

// requiredFlags are those of every type but PUBLISH.
func (t Type) requiredFlags() byte {
	if t == TypePubRel || t == TypeSubscribe || t == TypeUnsubscribe {
		return 2
	}
	return 0
}

// ParseHeader returns the zero Header if more bytes are needed. It takes what
// any version allows, since a client's version is known only after its first packet.
func ParseHeader(buf []byte) (Header, error) {
	if len(buf) == 0 {
		return Header{}, nil
	}
	h := Header{Type: Type(buf[0] >> 4), Flags: buf[0] & 15}
	flags, required := h.Flags, h.Type.requiredFlags()
	if required != 0 {
		flags &^= dupFlag
	}
	if h.Type == 0 || h.Type != TypePublish && flags != required {
		return Header{}, Malformed.Errorf("a packet cannot begin with %#02x", buf[0])
	}
	remaining, n, err := cutVarint(buf[1:])
	if n == 0 {
		return Header{}, err
	}
	h.Length, h.Size = 1+n, 1+n+int(remaining)
	return h, nil
}

// Check refuses what only older versions allow: in 3.1 a request that is sent
// again has the DUP flag, and before 5.0 a length may have more bytes than it needs.
func (h Header) Check(version Version) error {
	switch {
	case version != V31 && h.Type != TypePublish && h.Flags&dupFlag != 0:
		return Malformed.Errorf("a packet of type %d cannot have the DUP flag", h.Type)
	case version == V5 && h.Length > 1+varintSize(h.Size-h.Length):
		return Malformed.Errorf("a length takes more bytes than it needs")
	}
	return nil
}

// cutVarint returns a length of 0 if the number is incomplete or wrong.
func cutVarint(buf []byte) (value uint32, length int, err error) {
	for i, octet := range buf {
		value |= uint32(octet&0x7f) << (7 * i)
		if octet >= 0x80 && i == 3 {
			return 0, 0, Malformed.Errorf("a length takes more bytes than it may")
		}
		if octet < 0x80 {
			return value, i + 1, nil
		}
	}
	return 0, 0, nil
}

func varintSize(n int) int { return len(binary.AppendUvarint(make([]byte, 0, 10), uint64(n))) }

func appendHeader(dst []byte, t Type, flags byte, remaining int) []byte {
	return binary.AppendUvarint(append(dst, byte(t)<<4|flags), uint64(remaining))
}

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}
