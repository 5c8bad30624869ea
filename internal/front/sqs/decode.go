package sqs

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// Requests are not left to encoding/json, for three reasons. It replaces what is not Unicode with U+FFFD,
// so a damaged body would be accepted, and stored changed. It cannot bound a list, whose items may take
// fifty times as much memory decoded as sent. And it would take longer over a batch than all the rest of the call.

const (
	// maxValues bounds the values in a request. The fullest batch has under half as many.
	maxValues = 2000
	// maxDepth bounds the nesting of members that are not known. Those that are known nest five deep.
	maxDepth = 32
)

// decoder reads JSON into the types that requests have: structs, maps, slices, pointers, strings, int64 and, from base64, bytes.
// It passes over members that it does not know, as SQS does, so a later SDK may send more. A null is an absent value.
type decoder struct {
	scanner
	values, depth int
	// member is the name of the last one that was begun, for errors.
	member string
}

// decode fills in the struct that request points to. The result shares no memory with the body.
func decode(body []byte, request any) error {
	d := decoder{scanner: scanner{text: body}}
	if d.atEnd() {
		return nil
	}
	if d.peek() != '{' {
		return d.unexpected("an object")
	}
	if err := d.value(reflect.ValueOf(request).Elem()); err != nil {
		return err
	}
	if !d.atEnd() {
		return d.unexpected("the end")
	}
	return nil
}

// value decodes one into a variable, or passes over it if that is the zero Value.
func (d *decoder) value(into reflect.Value) error {
	d.values++
	if d.values > maxValues {
		return invalidParameter.errorf("The request has more than %d values.", maxValues)
	}
	if d.take("null") {
		return nil
	}
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch into.Kind() {
	case reflect.Struct:
		fields := fieldsOf(into.Type())
		return d.object(func(name string) error {
			if index, known := fields[name]; known {
				return d.value(into.FieldByIndex(index))
			}
			return d.value(reflect.Value{})
		})
	case reflect.Map:
		into.Set(reflect.MakeMap(into.Type()))
		return d.object(func(name string) error {
			item := reflect.New(into.Type().Elem()).Elem()
			err := d.value(item)
			into.SetMapIndex(reflect.ValueOf(name), item)
			return err
		})
	case reflect.Slice:
		return d.slice(into)
	case reflect.String:
		text, err := d.stringValue()
		into.SetString(text)
		return err
	case reflect.Int64:
		n, err := strconv.ParseInt(string(d.number()), 10, 64)
		if err != nil {
			return d.wrongType("a whole number")
		}
		into.SetInt(n)
		return nil
	default:
		return d.skip()
	}
}

func (d *decoder) stringValue() (string, error) {
	if d.peek() != '"' {
		return "", d.wrongType("a string")
	}
	return d.quoted()
}

func (d *decoder) slice(into reflect.Value) error {
	if into.Type().Elem().Kind() == reflect.Uint8 {
		text, err := d.stringValue()
		if err != nil {
			return err
		}
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return d.wrongType("base64")
		}
		into.SetBytes(decoded)
		return nil
	}
	into.SetZero()
	return d.sequence("[", "]", "a list", func() error {
		last := into.Len()
		into.Grow(1)
		into.SetLen(last + 1)
		return d.value(into.Index(last))
	})
}

func (d *decoder) skip() error {
	switch d.peek() {
	case '{':
		return d.object(func(string) error { return d.value(reflect.Value{}) })
	case '[':
		return d.sequence("[", "]", "a list", func() error { return d.value(reflect.Value{}) })
	case '"':
		_, err := d.quoted()
		return err
	}
	if d.take("true") || d.take("false") || d.number() != nil {
		return nil
	}
	return d.unexpected("a value")
}

func (d *decoder) object(member func(name string) error) error {
	return d.sequence("{", "}", "an object", func() error {
		if d.peek() != '"' {
			return d.unexpected("a name")
		}
		name, err := d.quoted()
		if err != nil {
			return err
		}
		if !d.take(":") {
			return d.unexpected("a colon")
		}
		d.member = name
		return member(name)
	})
}

// sequence reads the items of an object or a list.
func (d *decoder) sequence(opening, closing, what string, item func() error) error {
	if !d.take(opening) {
		return d.wrongType(what)
	}
	if d.depth == maxDepth {
		return malformedRequest.errorf("The request nests deeper than %d levels.", maxDepth)
	}
	d.depth++
	for first := true; !d.take(closing); first = false {
		if !first && !d.take(",") {
			return d.unexpected(fmt.Sprintf("a comma or %q", closing))
		}
		if err := item(); err != nil {
			return err
		}
	}
	d.depth--
	return nil
}

func (d *decoder) wrongType(wanted string) error {
	return malformedRequest.errorf("Expected %s for %.80q, near byte %d of the request.", wanted, d.member, d.at)
}

// knownFields caches fieldsOf.
var knownFields sync.Map

// fieldsOf returns the fields of a struct, and of those that it embeds, by their names in JSON.
func fieldsOf(of reflect.Type) map[string][]int {
	if fields, found := knownFields.Load(of); found {
		return fields.(map[string][]int)
	}
	fields := map[string][]int{}
	for _, field := range reflect.VisibleFields(of) {
		if name, tagged := field.Tag.Lookup("json"); tagged {
			name, _, _ = strings.Cut(name, ",")
			field.Name = cmp.Or(name, field.Name)
		}
		if field.IsExported() {
			fields[field.Name] = field.Index
		}
	}
	knownFields.Store(of, fields)
	return fields
}
