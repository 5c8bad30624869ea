package message

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// MaxNesting is how deep tables and arrays may nest, the outermost included.
const MaxNesting = 64

var (
	errTableOverrun = errors.New("a field runs past the end of its table")
	errTooDeep      = fmt.Errorf("tables and arrays nest deeper than %d levels", MaxNesting)
)

// Table is an immutable AMQP field table, kept encoded so that it costs nothing
// until it is read and every value goes out as it came. The zero Table is empty.
type Table struct {
	// Invariant: encoded has passed checkTable, so readers check no lengths.
	encoded string
}

// Field is one entry of a Table. Its name has at most 255 bytes.
type Field struct {
	Name  string
	Value Value
}

// NewTable returns a table of the fields that are present, in the order given.
func NewTable(fields ...Field) Table {
	return Table{string(appendFields(nil, fields))}
}

// ParseTable checks and copies an encoded table that has no length prefix.
// It may rewrite tags in encoded.
func ParseTable(encoded []byte) (Table, error) {
	if err := checkTable(encoded, 1); err != nil {
		return Table{}, err
	}
	return Table{string(encoded)}, nil
}

// Encoded returns the table's wire form, without a length prefix.
func (t Table) Encoded() string { return t.encoded }

// Empty reports whether the table has no fields.
func (t Table) Empty() bool { return t.encoded == "" }

// All yields the fields in order.
func (t Table) All() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for rest := t.encoded; rest != ""; {
			var name string
			var value Value
			name, rest = cutShort(rest)
			value, rest = cutValue(rest)
			if !yield(name, value) {
				return
			}
		}
	}
}

// Get returns the first field of that name, or the zero Value.
func (t Table) Get(name string) Value {
	for candidate, value := range t.All() {
		if candidate == name {
			return value
		}
	}
	return Value{}
}

// With returns the table with these fields in place of any of the same name.
// A field whose value is the zero Value is only removed.
func (t Table) With(fields ...Field) Table {
	encoded := make([]byte, 0, 1024) // on the stack, unless it grows
	for name, value := range t.All() {
		if !slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name }) {
			encoded = value.appendTo(appendShort(encoded, name))
		}
	}
	return Table{string(appendFields(encoded, fields))}
}

// Sorted returns the table with its fields in order of name, so that tables
// which differ only in order become ==.
func (t Table) Sorted() Table {
	var fields []Field
	for name, value := range t.All() {
		fields = append(fields, Field{name, value})
	}
	slices.SortStableFunc(fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	return NewTable(fields...)
}

// AppendIntField appends a field as a table encodes it, and allocates nothing.
func AppendIntField(dst []byte, name string, n int64) []byte {
	return binary.BigEndian.AppendUint64(append(appendShort(dst, name), byte(TagInt64)), uint64(n))
}

func appendFields(dst []byte, fields []Field) []byte {
	for _, field := range fields {
		if field.Value.Present() {
			dst = field.Value.appendTo(appendShort(dst, field.Name))
		}
	}
	return dst
}

func checkTable(encoded []byte, depth int) (err error) {
	for len(encoded) > 0 && err == nil {
		nameEnd := 1 + int(encoded[0])
		if nameEnd >= len(encoded) {
			return errTableOverrun
		}
		encoded, err = checkValue(encoded[nameEnd:], depth)
	}
	return err
}

// checkValue checks the first value of a non-empty slice and returns what follows it.
func checkValue(encoded []byte, depth int) (rest []byte, err error) {
	if Tag(encoded[0]) == tagInt64Alias {
		encoded[0] = byte(TagInt64)
	}
	tag, rest := Tag(encoded[0]), encoded[1:]
	width := int64(tag.width())
	switch width {
	case unknownWidth:
		return nil, fmt.Errorf("unknown field type %q", byte(tag))
	case lengthPrefixed:
		if len(rest) < 4 {
			return nil, errTableOverrun
		}
		width, rest = int64(uint32At(rest)), rest[4:]
	}
	if width > int64(len(rest)) {
		return nil, errTableOverrun
	}
	inner, rest := rest[:width], rest[width:]
	switch {
	case tag != TagTable && tag != TagArray:
	case depth == MaxNesting:
		err = errTooDeep
	case tag == TagTable:
		err = checkTable(inner, depth+1)
	default:
		for len(inner) > 0 && err == nil {
			inner, err = checkValue(inner, depth+1)
		}
	}
	return rest, err
}

func cutShort(encoded string) (short, rest string) {
	end := 1 + int(encoded[0])
	return encoded[1:end], encoded[end:]
}

func appendShort[S string | []byte](dst []byte, s S) []byte {
	return append(append(dst, byte(len(s))), s...)
}
