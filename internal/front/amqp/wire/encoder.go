package wire

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Encoder appends one method frame to a buffer, an argument at a time:
//
//	buf = wire.Begin(buf, channel, wire.BasicAck).LongLong(tag).Bits(multiple).End()
type Encoder struct {
	buf   []byte
	start int
}

// Begin starts a method frame at the end of dst.
func Begin(dst []byte, channel uint16, method Method) Encoder {
	return Encoder{append(dst, byte(FrameMethod), byte(channel>>8), byte(channel), 0, 0, 0, 0,
		0, byte(method>>16), 0, byte(method)), len(dst)}
}

// End completes the frame and returns the buffer.
func (e Encoder) End() []byte {
	binary.BigEndian.PutUint32(e.buf[e.start+3:], uint32(len(e.buf)-e.start-frameStartSize))
	return append(e.buf, FrameEnd)
}

// Octet appends 8 bits.
func (e Encoder) Octet(n byte) Encoder { return Encoder{append(e.buf, n), e.start} }

// Short appends 16 bits.
func (e Encoder) Short(n uint16) Encoder {
	return Encoder{binary.BigEndian.AppendUint16(e.buf, n), e.start}
}

// Long appends 32 bits.
func (e Encoder) Long(n uint32) Encoder {
	return Encoder{binary.BigEndian.AppendUint32(e.buf, n), e.start}
}

// LongLong appends 64 bits.
func (e Encoder) LongLong(n uint64) Encoder {
	return Encoder{binary.BigEndian.AppendUint64(e.buf, n), e.start}
}

// Bits appends one octet of flags, lowest bit first.
func (e Encoder) Bits(flags ...bool) Encoder {
	var octet byte
	for i, flag := range flags {
		if flag {
			octet |= 1 << i
		}
	}
	return e.Octet(octet)
}

// ShortString appends a short string, cut to 255 bytes between two characters.
func (e Encoder) ShortString(s string) Encoder {
	if len(s) > math.MaxUint8 {
		end := math.MaxUint8
		for end > 0 && !utf8.RuneStart(s[end]) {
			end--
		}
		s = s[:end]
	}
	return e.Octet(byte(len(s))).Raw(s)
}

// LongString appends a long string.
func (e Encoder) LongString(s string) Encoder { return e.Long(uint32(len(s))).Raw(s) }

// Table appends a field table.
func (e Encoder) Table(t message.Table) Encoder { return e.LongString(t.Encoded()) }

// Raw appends arguments that are already encoded.
func (e Encoder) Raw(encoded string) Encoder { return Encoder{append(e.buf, encoded...), e.start} }

// AppendDeliver appends a basic.deliver, the one method that is sent for every
// message. The address is the exchange and the key as two short strings.
func AppendDeliver(dst []byte, channel uint16, consumerTag string, deliveryTag uint64, redelivered bool, address string) []byte {
	const fixedSize = 4 + 1 + 8 + 1
	dst = AppendFrameStart(dst, FrameMethod, channel, fixedSize+len(consumerTag)+len(address))
	dst = append(binary.BigEndian.AppendUint32(dst, uint32(BasicDeliver)), byte(len(consumerTag)))
	dst = binary.BigEndian.AppendUint64(append(dst, consumerTag...), deliveryTag)
	var flags byte
	if redelivered {
		flags = 1
	}
	return append(append(append(dst, flags), address...), FrameEnd)
}
