package api

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// RabbitMQ names a binding's arguments by erlang:phash2 of the Erlang term that it keeps them as,
// and tools store that name. Erlang promises the same hash on every machine and release, so it can
// be computed here. The term is a list of {Name, Type, Value} tuples, where Type is an atom:
//
//	{"x": "y", "n": [1]}    [{<<"n">>, array, [{long, 1}]}, {<<"x">>, longstr, <<"y">>}]
//
// The hash walks a term depth first, and stirs each part into its state with Bob Jenkins's lookup2.

// termHash is the hash of the parts of a term that it has been given so far.
type termHash uint32

// hashArguments returns erlang:phash2(Arguments, 1 bsl 32).
func hashArguments(arguments message.Table) uint32 {
	var h termHash
	h.table(arguments.Sorted())
	return uint32(h)
}

// goldenRatio is lookup2's constant. Each kind of term is stirred in with its own multiple of it.
const goldenRatio = 0x9e3779b9

const (
	smallIntegerTerm = 1
	emptyListTerm    = 2
	atomTerm         = 3
	tupleTerm        = 9
	negativeBigTerm  = 10
	positiveBigTerm  = 11
	floatTerm        = 12
	binaryTerm       = 13
)

// erlangTypes has the atom by which RabbitMQ knows each type of field.
var erlangTypes = map[message.Tag]string{
	message.TagBool: "bool", message.TagInt8: "byte", message.TagUint8: "unsignedbyte", message.TagInt16: "short",
	message.TagUint16: "unsignedshort", message.TagInt32: "signedint", message.TagUint32: "unsignedint", message.TagInt64: "long",
	message.TagFloat32: "float", message.TagFloat64: "double", message.TagDecimal: "decimal", message.TagString: "longstr",
	message.TagBytes: "binary", message.TagTimestamp: "timestamp", message.TagArray: "array", message.TagTable: "table", message.TagVoid: "void",
}

func (h *termHash) table(t message.Table) {
	for name, value := range t.All() {
		h.tuple(3)
		h.binary(name)
		h.typedValue(value)
	}
	h.endOfList()
}

func (h *termHash) typedValue(value message.Value) {
	h.atom(erlangTypes[value.Tag()])
	if n, ok := value.Int(); ok {
		h.integer(n)
	} else if text, ok := value.Text(); ok {
		h.binary(text)
	} else if f, ok := value.Float(); ok {
		h.float(f)
	} else if truth, ok := value.Bool(); ok {
		h.atom(strconv.FormatBool(truth))
	} else if seconds, ok := value.Timestamp(); ok {
		h.unsigned(uint64(seconds))
	} else if digits, scale, ok := value.Decimal(); ok {
		h.tuple(2)
		h.unsigned(uint64(scale))
		h.unsigned(uint64(uint32(digits)))
	} else if nested, ok := value.Table(); ok {
		h.table(nested)
	} else if value.Tag() == message.TagArray {
		for item := range value.Items() {
			h.tuple(2)
			h.typedValue(item)
		}
		h.endOfList()
	} else {
		h.atom("undefined")
	}
}

func (h *termHash) stir(kind, first, second uint32) {
	_, _, c := mix(kind*goldenRatio+first, kind*goldenRatio+second, uint32(*h))
	*h = termHash(c)
}

func (h *termHash) tuple(size uint32) { h.stir(tupleTerm, size, 0) }

func (h *termHash) endOfList() {
	const emptyListTag = 2
	h.stir(emptyListTerm, emptyListTag, 0)
}

// atom stirs in the PJW hash of the name, which is how Erlang's atom table has it.
func (h *termHash) atom(name string) {
	var sum uint32
	for i := range len(name) {
		sum = sum<<4 + uint32(name[i])
		top := sum & 0xf0000000
		sum ^= top>>24 ^ top
	}
	h.stir(atomTerm, sum, 0)
}

// smallLimit bounds the integers that fit 28 bits. Any other is hashed by its sign and its magnitude.
const smallLimit = 1 << 27

func (h *termHash) integer(n int64) {
	switch magnitude := uint64(-n); {
	case n >= 0:
		h.unsigned(uint64(n))
	case magnitude <= smallLimit:
		h.stir(smallIntegerTerm, uint32(magnitude), 0)
		h.stir(smallIntegerTerm, uint32(n), 0)
	default:
		h.stir(negativeBigTerm, uint32(magnitude), uint32(magnitude>>32))
	}
}

func (h *termHash) unsigned(n uint64) {
	if n < smallLimit {
		h.stir(smallIntegerTerm, uint32(n), 0)
	} else {
		h.stir(positiveBigTerm, uint32(n), uint32(n>>32))
	}
}

func (h *termHash) float(f float64) {
	bits := math.Float64bits(f)
	if f == 0 {
		bits = 0 // whatever its sign
	}
	h.stir(floatTerm, uint32(bits>>32), uint32(bits))
}

// binary is lookup2 itself: blocks of twelve bytes, then the rest with the length.
func (h *termHash) binary(text string) {
	kind := uint32(binaryTerm)
	a, b, c := uint32(goldenRatio), uint32(goldenRatio), kind*goldenRatio+uint32(*h)
	if text == "" {
		*h = termHash(c)
		return
	}
	word, rest := binary.LittleEndian.Uint32, []byte(text)
	for ; len(rest) >= 12; rest = rest[12:] {
		a, b, c = mix(a+word(rest), b+word(rest[4:]), c+word(rest[8:]))
	}
	var last [12]byte
	copy(last[:], rest)
	_, _, c = mix(a+word(last[:]), b+word(last[4:]), c+word(last[8:])<<8+uint32(len(text)))
	*h = termHash(c)
}

func mix(a, b, c uint32) (_, _, _ uint32) {
	for _, shift := range [][3]uint{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shift[0]
		b = (b - c - a) ^ a<<shift[1]
		c = (c - a - b) ^ b>>shift[2]
	}
	return a, b, c
}
