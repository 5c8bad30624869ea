package sqs

import (
	"bytes"
	"errors"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Requests are not left to encoding/json. It replaces what is not Unicode with U+FFFD, so a damaged body would be
// accepted, and stored changed. Its successor refuses that, and needs only one pass.

// maxValues bounds the values in a request, which may take fifty times as much memory decoded as sent. The fullest batch has under half as many.
const maxValues = 2000

var allowRepeats = jsontext.AllowDuplicateNames(true)

// decode fills in the struct that request points to. Like SQS it passes over members that it does
// not know, so a later SDK may send more. The result shares no memory with the body.
func decode(body []byte, request any) error {
	if len(body) == 0 {
		return nil
	}
	if err := countValues(body); err != nil {
		return err
	}
	err := json.Unmarshal(body, request, allowRepeats)
	if err == nil {
		return nil
	}
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return malformedRequest.errorf("Expected %s at %.200q in the request.", describeType(mismatch.GoType), "/"+strings.TrimPrefix(string(mismatch.JSONPointer), "/"))
	}
	if jsontext.Value(body).IsValid(allowRepeats, jsontext.AllowInvalidUTF8(true)) {
		return invalidMessageContents.errorf("The request has a text that is not Unicode: %.300s.", causeOf(err))
	}
	return malformedRequest.errorf("The request is not valid JSON: %.300s.", causeOf(err))
}

// countValues refuses a request that has too many. It passes over what is malformed, which the decoder refuses.
func countValues(body []byte) error {
	// Each value but the first follows one of these. Those within strings count too, so only a high sum needs a closer look.
	if bytes.Count(body, []byte(","))+bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) < maxValues {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(body), allowRepeats)
	for count := 0; count <= maxValues; {
		token, err := tokens.ReadToken()
		if err != nil {
			return nil
		}
		within, position := tokens.StackIndex(tokens.StackDepth())
		isName := within == '{' && position%2 == 1
		if kind := token.Kind(); !isName && kind != '}' && kind != ']' {
			count++
		}
	}
	if rest, inBatch := strings.CutPrefix(string(tokens.StackPointer()), "/Entries/"); inBatch {
		index, _, _ := strings.Cut(rest, "/")
		if n, _ := strconv.Atoi(index); n >= maxEntries {
			return tooManyEntries.errorf("Maximum number of entries per request are %d. You have sent more than %d.", maxEntries, n)
		}
	}
	return invalidParameter.errorf("The request has more than %d values.", maxValues)
}

func describeType(of reflect.Type) string {
	switch {
	case of == reflect.TypeFor[string]():
		return "a string"
	case of == reflect.TypeFor[int64]():
		return "a whole number"
	case of == reflect.TypeFor[[]byte]():
		return "base64"
	case of != nil && of.Kind() == reflect.Slice:
		return "a list"
	default:
		return "an object"
	}
}

// causeOf returns an error's text without the name of the package that has made it.
func causeOf(err error) string { return strings.TrimPrefix(err.Error(), "jsontext: ") }
