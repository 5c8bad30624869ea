package sqs

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const sampleBatch = `{"QueueUrl": "http://localhost/000000000000/q", "Later": [1.5e-3, true, {"a": null}], "Entries": [
	{"Id": "a", "MessageBody": "caf\u00e9 \ud83d\ude00 \"\\\/\b\f\n\r\t and a long plain end, with é", "DelaySeconds": -7, "MessageGroupId": null},
	{"Id": "b", "MessageGroupId": "", "MessageAttributes": {"n": {"DataType": "Binary", "BinaryValue": "AAH/", "StringListValues": ["x"]}}}]}`

func TestRequestIsDecodedAsTheStandardLibraryWould(t *testing.T) {
	var got, want sendMessageBatch
	if err := errors.Join(decode([]byte(sampleBatch), &got), json.Unmarshal([]byte(sampleBatch), &want)); err != nil {
		t.Fatal(err)
	}
	if len(got.Entries) != 2 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestDecoderNamesWhatItRefuses(t *testing.T) {
	for _, row := range []struct {
		body    string
		kind    errorKind
		mention string
	}{
		{`[]`, malformedRequest, `an object at "/"`},
		{`{} {}`, malformedRequest, "not valid JSON"},
		{`{"MessageBody": "a",}`, malformedRequest, "not valid JSON"},
		{`{"MessageBody": "a`, malformedRequest, "not valid JSON"},
		{`{"MessageBody": 1}`, malformedRequest, `a string at "/MessageBody"`},
		{`{"DelaySeconds": "1"}`, malformedRequest, `a whole number at "/DelaySeconds"`},
		{`{"DelaySeconds": 1.5}`, malformedRequest, "a whole number"},
		{`{"DelaySeconds": 99999999999999999999}`, malformedRequest, "a whole number"},
		{`{"MessageAttributes": []}`, malformedRequest, "an object"},
		{`{"MessageAttributes": {"a": {"BinaryValue": "!"}}}`, malformedRequest, `base64 at "/MessageAttributes/a/BinaryValue"`},
		{`{"Later": ` + strings.Repeat("[", maxValues), invalidParameter, "more than 2000 values"},
		{`{"MessageAttributes": {` + strings.Repeat(`"a": null,`, maxValues), invalidParameter, "more than 2000 values"},
		{`{"Entries": [` + strings.Repeat("{},", maxValues), tooManyEntries, "more than 1998"},
		{`{"MessageBody": "\ud83d"}`, invalidMessageContents, "MessageBody"},
		{`{"MessageBody": "\ude00\ud83d"}`, invalidMessageContents, "MessageBody"},
		{"{\"MessageBody\": \"\xff\"}", invalidMessageContents, "MessageBody"},
	} {
		refused, _ := errors.AsType[*refusal](decode([]byte(row.body), new(sendMessage)))
		if refused == nil || refused.errorKind != row.kind || !strings.Contains(refused.message, row.mention) {
			t.Errorf("%.60q: got %v, want %s with %q", row.body, refused, row.kind.code, row.mention)
		}
	}
}

func TestCommasInABodyAreNoValues(t *testing.T) {
	var got sendMessage
	body := strings.Repeat("[{,", maxValues)
	if err := decode([]byte(`{"MessageBody": "`+body+`"}`), &got); err != nil || got.MessageBody != body {
		t.Errorf("got %d bytes, and %v", len(got.MessageBody), err)
	}
}

// FuzzDecode checks that a refusal is short, and that a send which is accepted is valid JSON, of bounded size, and comes back as it was.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(sampleBatch))
	f.Add([]byte(`{"Entries": [{"MessageBody": "a", "MessageAttributes": {"n": {"DataType": "Number.x", "StringValue": "-1.50e3"}}}], "tags": {"a": "\u0000"}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		for name, a := range actions {
			if err := decode(body, a.newRequest()); err != nil && utf8.RuneCountInString(err.Error()) > 2500 {
				t.Fatalf("%s: %v", name, err)
			}
		}
		var batch sendMessageBatch
		if len(body) == 0 || decode(body, &batch) != nil {
			return
		}
		if !json.Valid(body) || len(batch.Entries) > maxValues {
			t.Fatalf("it was accepted, with %d entries", len(batch.Entries))
		}
		for _, e := range batch.Entries {
			if e.checkContent(maxMessageBytes) != nil {
				continue
			}
			got := showAll(message.New("", "q", envelope{attributes: e.MessageAttributes}.properties(), e.MessageBody))
			if got.Body != e.MessageBody || got.MD5OfMessageAttributes != e.MessageAttributes.digest() {
				t.Fatalf("%+v came back as %+v", e, got)
			}
		}
	})
}

func TestForbiddenCharacterIsFoundAtEveryOffset(t *testing.T) {
	for text, forbidden := range map[string]bool{
		"\x00": true, "\x1f": true, "\ufffe": true, "\uffff": true, "\xff": true, "\xed\xa0\x80": true,
		"\t\r\n": false, " ~\x7f": false, "\ud7ff\ue000\ufffd": false, "\U00010000\U0010ffff": false,
	} {
		for offset := range 18 {
			if _, found := firstForbidden(strings.Repeat("a", offset) + text + "bcdefghi"); found != forbidden {
				t.Errorf("%q at %d: found is %v", text, offset, found)
			}
		}
	}
}
