package client

import (
	"bytes"
	"math"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// fieldReader reads AMQP's encoding from the front. Once it has met something malformed, all is read as zero.
type fieldReader struct {
	rest      []byte
	malformed bool
}

func (r *fieldReader) take(n uint64) (taken []byte) {
	if n > uint64(len(r.rest)) {
		*r = fieldReader{malformed: true}
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

func (r *fieldReader) number(width uint64) (n uint64) {
	for _, b := range r.take(width) {
		n = n<<8 | uint64(b)
	}
	return n
}

// sized reads a length of that width, and then so many bytes.
func (r *fieldReader) sized(width uint64) []byte { return r.take(r.number(width)) }

// readTable decodes a table of any depth and length. The broker has checked it; if it
// is malformed all the same, the fields up to there are better than no message.
func readTable(encoded []byte) map[string]any {
	fields := map[string]any{}
	for r := (fieldReader{rest: encoded}); len(r.rest) > 0; {
		name := string(r.sized(1))
		if value := r.value(); !r.malformed {
			fields[name] = value
		}
	}
	return fields
}

func readArray(encoded []byte) (items []any) {
	for r := (fieldReader{rest: encoded}); len(r.rest) > 0; {
		if value := r.value(); !r.malformed {
			items = append(items, value)
		}
	}
	return items
}

// value gives every integer as an int64 and every float as a float64, as headers from JSON have them.
func (r *fieldReader) value() any {
	switch r.number(1) {
	case 'V':
		return nil
	case 't':
		return r.number(1) != 0
	case 'b':
		return int64(int8(r.number(1)))
	case 'B':
		return int64(r.number(1))
	case 's':
		return int64(int16(r.number(2)))
	case 'u':
		return int64(r.number(2))
	case 'I':
		return int64(int32(r.number(4)))
	case 'i':
		return int64(r.number(4))
	case 'l', 'L':
		return int64(r.number(8))
	case 'f':
		return float64(math.Float32frombits(uint32(r.number(4))))
	case 'd':
		return math.Float64frombits(r.number(8))
	case 'D':
		return amqp.Decimal{Scale: uint8(r.number(1)), Value: int32(r.number(4))}
	case 'T':
		return time.Unix(int64(r.number(8)), 0)
	case 'S':
		return string(r.sized(4))
	case 'x':
		return bytes.Clone(r.sized(4))
	case 'A':
		return readArray(r.sized(4))
	case 'F':
		return readTable(r.sized(4))
	default:
		*r = fieldReader{malformed: true}
		return nil
	}
}
