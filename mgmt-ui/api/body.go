package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"unicode/utf8"
)

const defaultBodyLimit = 1 << 20

// sized is a request body with a limit of its own.
type sized interface{ sizeLimit(Options) int64 }

func (c *call) readBody(into any) error {
	limit := int64(defaultBodyLimit)
	if body, ok := into.(sized); ok {
		limit = body.sizeLimit(c.options)
	}
	text, err := io.ReadAll(http.MaxBytesReader(c.writer, c.request.Body, limit))
	if err != nil {
		return describeUnread(err)
	}
	// RabbitMQ takes what a script makes of a body that it was not given.
	if len(text) == 0 || string(text) == "undefined" {
		text = []byte("{}")
	}
	if err := decode(text, into); err != nil {
		return err
	}
	return checkRequired(text, requiredKeys(reflect.TypeOf(into).Elem()))
}

// describeUnread turns an error in reading a body into a refusal.
func describeUnread(err error) error {
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refusal{http.StatusRequestEntityTooLarge, "payload_too_large", fmt.Sprintf("The body may have at most %d bytes", tooLarge.Limit)}
	} else if err != nil {
		return invalid("cannot read the body: %v", err)
	}
	return nil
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

// glimpse is what can be told of a JSON value without keeping it.
type glimpse struct{ present, filledArray bool }

func (g *glimpse) UnmarshalJSON(text []byte) error {
	*g = glimpse{string(text) != "null", text[0] == '[' && !isEmptyArray(text)}
	return nil
}

func glimpses(object []byte) (byKey map[string]glimpse) {
	_ = json.Unmarshal(bytes.TrimPrefix(object, byteOrderMark), &byKey) // whoever decodes it reports a fault
	return byKey
}

func checkRequired(object []byte, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	given := glimpses(object)
	for _, key := range keys {
		if !given[key].present {
			return invalid("'%s' is missing", key)
		}
	}
	return nil
}
