// Package tablejson converts between AMQP's field tables and JSON's values.
package tablejson

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	maxShortString = 255
	// MaxEncoded is what a 128 KiB frame holds beside its own header and a content header.
	MaxEncoded = 128<<10 - 8 - 12
)

// Members returns a table as an object. Of fields with one name, the first counts.
func Members(t message.Table) map[string]any {
	members := map[string]any{}
	for name, value := range t.All() {
		if _, repeated := members[name]; !repeated {
			members[name] = Value(value)
		}
	}
	return members
}

// Value returns a field as nil, a bool, a string, an int64, a uint64, a json.Number, a slice or a map.
func Value(value message.Value) any {
	if n, ok := value.Int(); ok {
		return n
	}
	if text, ok := value.Text(); ok {
		return Readable(text)
	}
	if f, ok := value.Float(); ok {
		return floatToJSON(f, value.Tag())
	}
	if b, ok := value.Bool(); ok {
		return b
	}
	if seconds, ok := value.Timestamp(); ok {
		return uint64(seconds)
	}
	if digits, scale, ok := value.Decimal(); ok {
		return json.Number(fmt.Sprintf("%de-%d", digits, scale))
	}
	if nested, ok := value.Table(); ok {
		return Members(nested)
	}
	if value.Tag() == message.TagArray {
		items := []any{}
		for item := range value.Items() {
			items = append(items, Value(item))
		}
		return items
	}
	return nil
}

// Readable marks bytes that JSON cannot carry as RabbitMQ does.
func Readable(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return "Not UTF-8, base64 is: " + base64.StdEncoding.EncodeToString([]byte(text))
}

// floatToJSON keeps a fraction on a whole number, so that it is a float again when it is read back.
func floatToJSON(f float64, tag message.Tag) any {
	bits := 64
	if tag == message.TagFloat32 {
		bits = 32
	}
	switch text := strconv.FormatFloat(f, 'g', -1, bits); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return text
	case strings.ContainsAny(text, ".e"):
		return json.Number(text)
	default:
		return json.Number(text + ".0")
	}
}

// Table returns an object as a table that fits a frame. Its numbers are json.Number or float64.
func Table(members map[string]any) (message.Table, error) {
	t, err := tableFromJSON(members, 1)
	if len(t.Encoded()) > MaxEncoded {
		return message.Table{}, fmt.Errorf("a table takes %d bytes, and an AMQP frame has room for %d", len(t.Encoded()), MaxEncoded)
	}
	return t, err
}

func tableFromJSON(members map[string]any, depth int) (message.Table, error) {
	var fields []message.Field
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if err := CheckShort("the name of a field", name); err != nil {
			return message.Table{}, err
		}
		value, err := fromJSON(members[name], depth)
		if err != nil {
			return message.Table{}, err
		}
		fields = append(fields, message.Field{Name: name, Value: value})
	}
	return message.NewTable(fields...), nil
}

var errTooDeep = fmt.Errorf("objects and arrays nest deeper than %d levels", message.MaxNesting)

func fromJSON(value any, depth int) (_ message.Value, err error) {
	switch value := value.(type) {
	case string:
		return message.String(value), nil
	case bool:
		return message.Bool(value), nil
	case json.Number:
		return numberFromJSON(value)
	case float64:
		if value == math.Trunc(value) && value >= math.MinInt64 && value < math.MaxInt64 {
			return message.Int(int64(value)), nil
		}
		return message.Float(value), nil
	case map[string]any:
		if depth == message.MaxNesting {
			return message.Value{}, errTooDeep
		}
		nested, err := tableFromJSON(value, depth+1)
		return message.Nested(nested), err
	case []any:
		if depth == message.MaxNesting {
			return message.Value{}, errTooDeep
		}
		items := make([]message.Value, len(value))
		for i, item := range value {
			items[i], err = fromJSON(item, depth+1)
			if err != nil {
				return message.Value{}, err
			}
		}
		return message.Array(items...), nil
	default:
		return message.Void(), nil
	}
}

func numberFromJSON(number json.Number) (message.Value, error) {
	if n, err := number.Int64(); err == nil {
		return message.Int(n), nil
	}
	if f, err := number.Float64(); err == nil && strings.ContainsAny(string(number), ".eE") {
		return message.Float(f), nil
	}
	return message.Value{}, fmt.Errorf("the number %.40s does not fit 64 bits", number)
}

// CheckShort refuses text that an AMQP short string could not carry.
func CheckShort(what, text string) error {
	if len(text) > maxShortString {
		return fault.Precondition.Errorf("%s has %d bytes, and may have %d: %.40q", what, len(text), maxShortString, text)
	}
	return nil
}
