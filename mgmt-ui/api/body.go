package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	defaultBodyLimit = 1 << 20
	// decodingFactor is how many copies of a body's text a call may make. A publish has its payload, and the message.
	decodingFactor = 2
	// firstRead is the room for a body of unknown length, which is doubled as needed.
	firstRead = 4 << 10
)

// sized is a request body with a limit of its own.
type sized interface{ sizeLimit(Options) int64 }

func (c *call) readBody(into any) error {
	limit := int64(defaultBodyLimit)
	if body, ok := into.(sized); ok {
		limit = body.sizeLimit(c.options)
	}
	if err := c.limitBody(limit); err != nil {
		return err
	}
	text, err := c.readAll(c.request.Body, c.request.ContentLength)
	if err != nil {
		return describeUnread(err)
	}
	if err := c.reserve(decodingFactor * int64(len(text))); err != nil {
		return err
	}
	// RabbitMQ reads an empty body as an empty object, and likewise "undefined", which JavaScript sends for a missing value.
	if len(text) == 0 || string(text) == "undefined" {
		text = []byte("{}")
	}
	if err := decode(text, into); err != nil {
		return err
	}
	return checkRequired(text, requiredKeys(reflect.TypeOf(into).Elem()))
}

// limitBody makes reading the body fail past a limit. It fails itself, with no memory taken, if the request announces more.
func (c *call) limitBody(limit int64) error {
	c.request.Body = http.MaxBytesReader(c.writer, c.request.Body, limit)
	if c.request.ContentLength > limit {
		return describeUnread(cmp.Or[error](c.discardBody(), &http.MaxBytesError{Limit: limit}))
	}
	return nil
}

// readAll reads the request's body, or a part of it, into memory that it reserves first. The length may be -1 for unknown.
func (c *call) readAll(from io.Reader, length int64) (text []byte, _ error) {
	// One byte more lets the last read find the end.
	for size := cmp.Or(length+1, firstRead); ; size *= 2 {
		if err := c.reserve(size - int64(cap(text))); err != nil {
			return nil, cmp.Or(c.discardBody(), err)
		}
		text = append(make([]byte, 0, size), text...)
		for len(text) < cap(text) {
			n, err := from.Read(text[len(text):cap(text)])
			text = text[:len(text)+n]
			if err == io.EOF {
				return text, nil
			} else if err != nil {
				return nil, err
			}
		}
	}
}

// discardBody reads a body that is being refused, since many clients look for an answer only once they have
// sent it all, and would otherwise see a broken connection. A client that sent Expect has not begun, and need not.
func (c *call) discardBody() error {
	c.reserved.refund()
	if c.request.Header.Get("Expect") != "" {
		return nil
	}
	_, err := io.Copy(io.Discard, c.request.Body)
	return err
}

// describeUnread turns an error in reading a body into a refusal.
func describeUnread(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refusal{http.StatusRequestEntityTooLarge, "payload_too_large", fmt.Sprintf("The body may have at most %d bytes", tooLarge.Limit)}
	}
	if _, refused := errors.AsType[refusal](err); refused || err == nil {
		return err
	}
	return invalid("cannot read the body: %v", err)
}

var byteOrderMark = []byte("\uFEFF")

// decode reads JSON, and says of a fault what and where it is.
func decode(text []byte, into any) error {
	text = bytes.TrimPrefix(text, byteOrderMark)
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return invalid("the text is not UTF-8 at %s: if it is UTF-16, save it as UTF-8", position(text, bytes.IndexAny(text, "\x00\uFFFD")))
	}
	err := json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return invalid("invalid JSON at %s: %v", position(text, int(syntax.Offset)-1), err)
	}
	return describeMismatch(err)
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func describeMismatch(err error) error {
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return invalid("%v", err)
	case mismatch.Field == "":
		return invalid("expected a JSON object, got a JSON %s", mismatch.Value)
	default:
		return invalid("'%s' cannot be a JSON %s", mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:], mismatch.Value)
	}
}

func wrongType(text []byte, kind string) error {
	return &json.UnmarshalTypeError{Value: fmt.Sprintf("%.40s; it must be %s", text, kind), Type: reflect.TypeOf(text)}
}

func position(text []byte, offset int) string {
	before := text[:max(offset, 0)]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}

func requiredKeys(body reflect.Type) (keys []string) {
	for _, field := range reflect.VisibleFields(body) {
		if field.Tag.Get("required") != "" {
			keys = append(keys, field.Tag.Get("json"))
		}
	}
	return keys
}

// checkRequired takes a key that is null for missing. Of two keys with one name, the later counts.
func checkRequired(object []byte, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	given := make([]bool, len(keys))
	for key, value := range members(object) {
		if i := slices.Index(keys, key); i >= 0 {
			given[i] = string(value) != "null"
		}
	}
	if i := slices.Index(given, false); i >= 0 {
		return invalid("'%s' is missing", keys[i])
	}
	return nil
}
