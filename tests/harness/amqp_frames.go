package harness

import (
	"encoding/binary"
	"slices"
	"testing"
)

const (
	ProtocolHeader = "AMQP\x00\x00\x09\x01"

	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
	frameEnd       = 0xCE

	ClassBasic  = 60
	FlagHeaders = 1 << 13
)

// Method is an AMQP method's class and its number in that class.
type Method struct{ Class, ID int }

var (
	connectionStart          = Method{10, 10}
	connectionStartOk        = Method{10, 11}
	ConnectionTune           = Method{10, 30}
	connectionTuneOk         = Method{10, 31}
	ConnectionOpen           = Method{10, 40}
	ConnectionOpenOk         = Method{10, 41}
	ConnectionClose          = Method{10, 50}
	ConnectionCloseOk        = Method{10, 51}
	ConnectionUpdateSecret   = Method{10, 70}
	ConnectionUpdateSecretOk = Method{10, 71}
	ChannelOpen              = Method{20, 10}
	channelOpenOk            = Method{20, 11}
	ChannelFlow              = Method{20, 20}
	ChannelFlowOk            = Method{20, 21}
	ChannelClose             = Method{20, 40}
	ChannelCloseOk           = Method{20, 41}
	AccessRequest            = Method{30, 10}
	AccessRequestOk          = Method{30, 11}
	ExchangeDeclare          = Method{40, 10}
	ExchangeDelete           = Method{40, 20}
	ExchangeBind             = Method{40, 30}
	ExchangeUnbind           = Method{40, 40}
	QueueDeclare             = Method{50, 10}
	QueueDeclareOk           = Method{50, 11}
	QueueBind                = Method{50, 20}
	QueuePurge               = Method{50, 30}
	QueueDelete              = Method{50, 40}
	QueueDeleteOk            = Method{50, 41}
	BasicQos                 = Method{60, 10}
	BasicQosOk               = Method{60, 11}
	BasicConsume             = Method{60, 20}
	BasicConsumeOk           = Method{60, 21}
	BasicCancel              = Method{60, 30}
	BasicPublish             = Method{60, 40}
	BasicReturn              = Method{60, 50}
	BasicDeliver             = Method{60, 60}
	BasicGet                 = Method{60, 70}
	BasicGetOk               = Method{60, 71}
	basicAck                 = Method{60, 80}
	BasicRecoverAsync        = Method{60, 100}
	BasicRecover             = Method{60, 110}
	ConfirmSelect            = Method{85, 10}
	confirmSelectOk          = Method{85, 11}
)

// Pack encodes by Go type: an int is 16 bits, a string is a short string, a
// []byte goes as it is, and sized numbers keep their size.
func Pack(values ...any) (out []byte) {
	for _, value := range values {
		switch v := value.(type) {
		case int:
			out = binary.BigEndian.AppendUint16(out, uint16(v))
		case string:
			out = append(append(out, byte(len(v))), v...)
		default:
			var err error
			out, err = binary.Append(out, binary.BigEndian, v)
			if err != nil {
				panic(err)
			}
		}
	}
	return out
}

// Long puts a 32-bit length first, as long strings, tables and arrays have.
func Long(parts ...[]byte) []byte {
	content := slices.Concat(parts...)
	return Pack(uint32(len(content)), content)
}

func Field(name string, tag byte, value ...any) []byte {
	return Pack(name, tag, Pack(value...))
}

// Bits packs a method's flags, the first into the lowest bit.
func Bits(flags ...byte) (octet byte) {
	for i, flag := range flags {
		octet |= flag << i
	}
	return octet
}

func Frame(kind byte, channel int, payload []byte) []byte {
	return Pack(kind, channel, Long(payload), byte(frameEnd))
}

func (m Method) On(channel int, args ...any) []byte {
	return Frame(FrameMethod, channel, Pack(m.Class, m.ID, Pack(args...)))
}

func PublishFrame(channel int, queue string) []byte {
	return BasicPublish.On(channel, 0, "", queue, Bits())
}

// HeaderFrame takes the property flags and then the properties, or nothing.
func HeaderFrame(channel, bodySize int, properties ...any) []byte {
	if len(properties) == 0 {
		properties = []any{0}
	}
	return Frame(FrameHeader, channel, Pack(ClassBasic, 0, uint64(bodySize), Pack(properties...)))
}

func BodyFrame(channel int, body string) []byte {
	return Frame(FrameBody, channel, []byte(body))
}

func MessageFrames(channel int, queue, body string) []byte {
	return slices.Concat(PublishFrame(channel, queue), HeaderFrame(channel, len(body)), BodyFrame(channel, body))
}

// Cursor reads a payload from the front.
type Cursor struct {
	t    *testing.T
	Rest []byte
}

func (c *Cursor) Take(n int) []byte {
	c.t.Helper()
	if n > len(c.Rest) {
		c.t.Fatalf("payload has %d bytes left, want %d", len(c.Rest), n)
	}
	taken := c.Rest[:n]
	c.Rest = c.Rest[n:]
	return taken
}

func (c *Cursor) Number(size int) (n int) {
	for _, b := range c.Take(size) {
		n = n<<8 | int(b)
	}
	return n
}

func (c *Cursor) ShortString() string { return string(c.Take(c.Number(1))) }
func (c *Cursor) LongString() string  { return string(c.Take(c.Number(4))) }
func (c *Cursor) method() Method      { return Method{c.Number(2), c.Number(2)} }
