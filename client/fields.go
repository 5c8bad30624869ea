package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
)

// What AMQP cannot encode would end the connection, and with it everybody's
// calls. These checks make it the error of one call.

const (
	maxShortString = 255
	maxNesting     = 32
	// frameReserve is room for all in a frame but its table: up to nine short
	// strings, a delay and the fixed fields.
	frameReserve = 2560
)

// checkLengths takes pairs of a description and a value.
func checkLengths(pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		if n := len(pairs[i+1]); n > maxShortString {
			return fmt.Errorf("%s has %d bytes, and the limit is %d", pairs[i], n, maxShortString)
		}
	}
	return nil
}

// checkNames is checkLengths for what must also be text.
func checkNames(pairs ...string) error {
	for i := 0; i < len(pairs); i += 2 {
		if !utf8.ValidString(pairs[i+1]) {
			return fmt.Errorf("%s is not valid UTF-8", pairs[i])
		}
	}
	return checkLengths(pairs...)
}

func (conn *connection) checkFits(what string, tableSize int) error {
	if limit := conn.Config.FrameSize - frameReserve; conn.Config.FrameSize > 0 && tableSize > limit {
		return fmt.Errorf("%s take about %d bytes, and the limit is %d", what, tableSize, limit)
	}
	return nil
}

// encodeTable returns a deep copy, and a bound on its encoded size.
func encodeTable(fields map[string]any) (amqp.Table, int, error) {
	var e tableEncoder
	table, err := e.table(fields, 0)
	return table, e.size, err
}

type tableEncoder struct{ size int }

func (e *tableEncoder) table(fields map[string]any, depth int) (_ amqp.Table, err error) {
	table := make(amqp.Table, len(fields))
	for name, value := range fields {
		e.size += 1 + len(name)
		err = checkLengths("the name", name)
		if err == nil {
			table[name], err = e.value(value, depth)
		}
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", name, err)
		}
	}
	return table, nil
}

func (e *tableEncoder) value(value any, depth int) (_ any, err error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("nested more than %d deep", maxNesting)
	}
	const tagAndNumber = 9
	e.size += tagAndNumber
	switch v := value.(type) {
	case nil, bool, int8, int16, int32, int64, uint8, float32, float64, time.Time, amqp.Decimal:
		return v, nil
	case int: // amqp091-go would cut it to 32 bits
		return int64(v), nil
	case uint, uint16, uint32, uint64:
		n := reflect.ValueOf(v).Uint()
		if n > math.MaxInt64 {
			return nil, fmt.Errorf("%d does not fit an int64", n)
		}
		return int64(n), nil
	case string:
		e.size += len(v)
		return v, nil
	case []byte:
		e.size += len(v)
		return bytes.Clone(v), nil
	case map[string]any:
		return e.table(v, depth+1)
	case []any:
		items := make([]any, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			items[i], err = e.value(v[i], depth+1)
		}
		return items, err
	default:
		return nil, fmt.Errorf("a %T cannot be sent", v)
	}
}

// decodeTable changes headers from JSON in place, so that they have the types of
// those from AMQP wherever they can.
func decodeTable(fields map[string]any) map[string]any {
	for name, value := range fields {
		fields[name] = decodeValue(value)
	}
	return fields
}

func decodeValue(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64()
		return f
	case map[string]any:
		return decodeTable(v)
	case []any:
		for i := range v {
			v[i] = decodeValue(v[i])
		}
	}
	return value
}
