// Package wire is the AMQP 0-9-1 frame codec. It decodes in place and encodes
// by appending, does no I/O, and knows nothing of what the methods mean.
package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// ProtocolHeader opens a connection.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// FrameType is the first octet of a frame.
type FrameType byte

// The frame types.
const (
	FrameMethod    FrameType = 1
	FrameHeader    FrameType = 2
	FrameBody      FrameType = 3
	FrameHeartbeat FrameType = 8
)

const (
	// FrameEnd is the last octet of every frame.
	FrameEnd = 0xCE
	// FrameOverhead is what a frame takes beyond its payload.
	FrameOverhead = frameStartSize + 1

	frameStartSize = 7
)

// Frame is one decoded frame. Payload points into the buffer that it came from.
type Frame struct {
	Type    FrameType
	Channel uint16
	Payload []byte
}

// ParseFrame decodes the frame at the start of buf and returns its whole size,
// or 0 if buf does not hold all of it yet. A frame of an unknown type or with a
// payload over maxPayload is refused from its first seven bytes.
func ParseFrame(buf []byte, maxPayload int) (Frame, int, error) {
	if len(buf) < frameStartSize {
		return Frame{}, 0, nil
	}
	kind, size := FrameType(buf[0]), binary.BigEndian.Uint32(buf[3:])
	if (kind < FrameMethod || kind > FrameBody) && kind != FrameHeartbeat {
		return Frame{}, 0, fmt.Errorf("unknown frame type %d", kind)
	}
	if int64(size) > int64(maxPayload) {
		return Frame{}, 0, fmt.Errorf("frame size %d is larger than the negotiated maximum %d", size, maxPayload)
	}
	end := frameStartSize + int(size)
	if len(buf) <= end {
		return Frame{}, 0, nil
	}
	if buf[end] != FrameEnd {
		return Frame{}, 0, fmt.Errorf("frame ends in octet %#02x, not %#02x", buf[end], FrameEnd)
	}
	return Frame{kind, binary.BigEndian.Uint16(buf[1:]), buf[frameStartSize:end:end]}, end + 1, nil
}

// AppendFrameStart appends what precedes a payload of the given size.
func AppendFrameStart(dst []byte, kind FrameType, channel uint16, size int) []byte {
	return append(dst, byte(kind), byte(channel>>8), byte(channel),
		byte(size>>24), byte(size>>16), byte(size>>8), byte(size))
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(dst []byte) []byte {
	return append(AppendFrameStart(dst, FrameHeartbeat, 0, 0), FrameEnd)
}

// ContentHeader is the payload of a header frame.
type ContentHeader struct {
	Class      uint16
	BodySize   uint64
	Properties []byte
}

const contentHeaderSize = 12

// ParseContentHeader splits a header frame's payload, leaving the properties unchecked.
func ParseContentHeader(payload []byte) (ContentHeader, error) {
	if len(payload) < contentHeaderSize {
		return ContentHeader{}, fmt.Errorf("a content header of %d bytes is too short", len(payload))
	}
	return ContentHeader{
		Class:      binary.BigEndian.Uint16(payload),
		BodySize:   binary.BigEndian.Uint64(payload[4:]),
		Properties: payload[contentHeaderSize:],
	}, nil
}

// AppendContentHeader appends the header frame of a message.
func AppendContentHeader(dst []byte, channel uint16, properties string, bodySize int) []byte {
	dst = AppendFrameStart(dst, FrameHeader, channel, contentHeaderSize+len(properties))
	dst = binary.BigEndian.AppendUint64(append(dst, 0, ClassBasic, 0, 0), uint64(bodySize))
	return append(append(dst, properties...), FrameEnd)
}

// AppendContentHeaderWith is AppendContentHeader for properties that get some more headers, which are encoded.
func AppendContentHeaderWith(dst []byte, channel uint16, properties message.Properties, fields []byte, bodySize int) []byte {
	dst = AppendFrameStart(dst, FrameHeader, channel, 0)
	payload := len(dst)
	dst = properties.AppendWithFields(binary.BigEndian.AppendUint64(append(dst, 0, ClassBasic, 0, 0), uint64(bodySize)), fields)
	binary.BigEndian.PutUint32(dst[payload-4:], uint32(len(dst)-payload))
	return append(dst, FrameEnd)
}

// AppendBody appends a body as frames of at most frameMax bytes; none if it is empty.
func AppendBody[S string | []byte](dst []byte, channel uint16, body S, frameMax int) []byte {
	for len(body) > 0 {
		size := min(len(body), frameMax-FrameOverhead)
		dst = append(append(AppendFrameStart(dst, FrameBody, channel, size), body[:size]...), FrameEnd)
		body = body[size:]
	}
	return dst
}
