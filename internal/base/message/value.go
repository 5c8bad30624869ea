package message

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"strconv"
)

// Tag is the type of a Value, in RabbitMQ's dialect of AMQP 0-9-1.
type Tag byte

// The field types.
const (
	TagBool      Tag = 't'
	TagInt8      Tag = 'b'
	TagUint8     Tag = 'B'
	TagInt16     Tag = 's'
	TagUint16    Tag = 'u'
	TagInt32     Tag = 'I'
	TagUint32    Tag = 'i'
	TagInt64     Tag = 'l'
	TagFloat32   Tag = 'f'
	TagFloat64   Tag = 'd'
	TagDecimal   Tag = 'D'
	TagString    Tag = 'S'
	TagBytes     Tag = 'x'
	TagTimestamp Tag = 'T'
	TagArray     Tag = 'A'
	TagTable     Tag = 'F'
	TagVoid      Tag = 'V'

	// tagInt64Alias is accepted and rewritten as TagInt64: Celery sends it,
	// and amqp091-go cannot read it.
	tagInt64Alias Tag = 'L'
)

const (
	lengthPrefixed = -1
	unknownWidth   = -2
)

func (t Tag) width() int {
	switch t {
	case TagVoid:
		return 0
	case TagBool, TagInt8, TagUint8:
		return 1
	case TagInt16, TagUint16:
		return 2
	case TagInt32, TagUint32, TagFloat32:
		return 4
	case TagDecimal:
		return 5
	case TagInt64, TagFloat64, TagTimestamp:
		return 8
	case TagString, TagBytes, TagArray, TagTable:
		return lengthPrefixed
	default:
		return unknownWidth
	}
}

// Value is one field of a table or array, kept as it was sent. The zero Value
// stands for an absent field. Values with the same tag and bytes are ==.
type Value struct {
	tag  Tag
	data string // without the length prefix
}

// String returns a long-string value.
func String(s string) Value { return Value{TagString, s} }

// Bytes returns a byte array.
func Bytes(s string) Value { return Value{TagBytes, s} }

// Int returns a 64-bit integer value.
func Int(n int64) Value { return Value{TagInt64, eightBytes(uint64(n))} }

// NarrowInt returns an integer value of 32 bits if that is enough, and else of 64.
func NarrowInt(n int64) Value {
	if n != int64(int32(n)) {
		return Int(n)
	}
	return Value{TagInt32, eightBytes(uint64(n))[4:]}
}

// Float returns a 64-bit floating-point value.
func Float(f float64) Value { return Value{TagFloat64, eightBytes(math.Float64bits(f))} }

// Timestamp returns a timestamp value, in Unix seconds.
func Timestamp(seconds int64) Value { return Value{TagTimestamp, eightBytes(uint64(seconds))} }

// Void returns the value that is present and holds nothing.
func Void() Value { return Value{tag: TagVoid} }

// Nested returns a table as a value.
func Nested(t Table) Value { return Value{TagTable, t.encoded} }

// Bool returns a boolean value.
func Bool(b bool) Value {
	if b {
		return Value{TagBool, "\x01"}
	}
	return Value{TagBool, "\x00"}
}

// Array returns an array value.
func Array(items ...Value) Value {
	encoded := make([]byte, 0, 512) // on the stack, unless it grows
	for _, item := range items {
		encoded = item.appendTo(encoded)
	}
	return Value{TagArray, string(encoded)}
}

// Tag returns the value's type, or 0 if it is absent.
func (v Value) Tag() Tag { return v.tag }

// Present reports whether the field exists.
func (v Value) Present() bool { return v.tag != 0 }

// Int returns an integer of any width.
func (v Value) Int() (int64, bool) {
	switch v.tag {
	case TagInt8:
		return int64(int8(v.data[0])), true
	case TagInt16:
		return int64(int16(bigEndian(v.data))), true
	case TagInt32:
		return int64(int32(bigEndian(v.data))), true
	case TagUint8, TagUint16, TagUint32, TagInt64:
		return int64(bigEndian(v.data)), true
	default:
		return 0, false
	}
}

// Float returns a floating-point number of either width.
func (v Value) Float() (float64, bool) {
	switch v.tag {
	case TagFloat32:
		return float64(math.Float32frombits(uint32(bigEndian(v.data)))), true
	case TagFloat64:
		return math.Float64frombits(bigEndian(v.data)), true
	default:
		return 0, false
	}
}

// Decimal returns a decimal, which is digits divided by ten to the power of scale.
func (v Value) Decimal() (digits int32, scale uint8, ok bool) {
	if v.tag != TagDecimal {
		return 0, 0, false
	}
	return int32(bigEndian(v.data[1:])), v.data[0], true
}

// Text returns a string or a byte array.
func (v Value) Text() (string, bool) {
	if v.tag != TagString && v.tag != TagBytes {
		return "", false
	}
	return v.data, true
}

// Bool returns a boolean.
func (v Value) Bool() (value, ok bool) {
	return v.tag == TagBool && v.data[0] != 0, v.tag == TagBool
}

// Timestamp returns a timestamp in Unix seconds.
func (v Value) Timestamp() (int64, bool) {
	if v.tag != TagTimestamp {
		return 0, false
	}
	return int64(bigEndian(v.data)), true
}

// Table returns a nested table.
func (v Value) Table() (Table, bool) {
	if v.tag != TagTable {
		return Table{}, false
	}
	return Table{v.data}, true
}

// Items yields the elements of an array, and nothing for any other value.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.tag != TagArray {
			return
		}
		for rest := v.data; rest != ""; {
			var item Value
			item, rest = cutValue(rest)
			if !yield(item) {
				return
			}
		}
	}
}

// Equal compares by meaning: integers across widths, floats across widths,
// strings with byte arrays. Tables and arrays compare by their bytes.
func (v Value) Equal(other Value) bool {
	if a, ok := v.Int(); ok {
		b, ok := other.Int()
		return ok && a == b
	}
	if a, ok := v.Float(); ok {
		b, ok := other.Float()
		return ok && a == b
	}
	if a, ok := v.Text(); ok {
		b, ok := other.Text()
		return ok && a == b
	}
	if a, ok := v.Bool(); ok {
		b, ok := other.Bool()
		return ok && a == b
	}
	return v == other
}

// String describes the value for an error text: '5', 'lazy' or none.
func (v Value) String() string {
	if n, ok := v.Int(); ok {
		return "'" + strconv.FormatInt(n, 10) + "'"
	}
	if f, ok := v.Float(); ok {
		return fmt.Sprintf("the float '%v'", f)
	}
	if s, ok := v.Text(); ok {
		return "'" + s + "'"
	}
	if b, ok := v.Bool(); ok {
		return "'" + strconv.FormatBool(b) + "'"
	}
	if !v.Present() {
		return "none"
	}
	return fmt.Sprintf("a value of field type '%c'", v.tag)
}

// EncodedSize returns how many bytes the value takes in a table, with its tag.
func (v Value) EncodedSize() int {
	if v.tag.width() == lengthPrefixed {
		return 1 + 4 + len(v.data)
	}
	return 1 + len(v.data)
}

func (v Value) appendTo(dst []byte) []byte {
	dst = append(dst, byte(v.tag))
	if v.tag.width() == lengthPrefixed {
		dst = binary.BigEndian.AppendUint32(dst, uint32(len(v.data)))
	}
	return append(dst, v.data...)
}

// cutValue splits off the first value of bytes that have passed checkValue.
func cutValue(encoded string) (Value, string) {
	tag, rest := Tag(encoded[0]), encoded[1:]
	width := tag.width()
	if width == lengthPrefixed {
		width, rest = int(uint32At(rest)), rest[4:]
	}
	return Value{tag, rest[:width]}, rest[width:]
}

func bigEndian(s string) (n uint64) {
	for i := range len(s) {
		n = n<<8 | uint64(s[i])
	}
	return n
}

func uint32At[S string | []byte](s S) uint32 {
	_ = s[3]
	return uint32(s[0])<<24 | uint32(s[1])<<16 | uint32(s[2])<<8 | uint32(s[3])
}

func eightBytes(n uint64) string {
	var encoded [8]byte
	binary.BigEndian.PutUint64(encoded[:], n)
	return string(encoded[:])
}
