package sqs

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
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
		{`[]`, malformedRequest, "an object at byte 0"},
		{`{} {}`, malformedRequest, "the end at byte 3"},
		{"{}\x00", malformedRequest, "the end"},
		{`{"MessageBody": "a",}`, malformedRequest, "a name"},
		{`{"MessageBody" "a"}`, malformedRequest, "a colon"},
		{`{"MessageBody": "a"`, malformedRequest, "a comma"},
		{`{"MessageBody": "a`, malformedRequest, "a closing quote"},
		{"{\"MessageBody\": \"a\nb\"}", malformedRequest, "a closing quote"},
		{`{"MessageBody": "\x"}`, malformedRequest, "an escape"},
		{`{"MessageBody": 1}`, malformedRequest, `a string for "MessageBody"`},
		{`{"DelaySeconds": "1"}`, malformedRequest, `a whole number for "DelaySeconds"`},
		{`{"DelaySeconds": 1.5}`, malformedRequest, "a whole number"},
		{`{"DelaySeconds": 99999999999999999999}`, malformedRequest, "a whole number"},
		{`{"MessageAttributes": []}`, malformedRequest, "an object"},
		{`{"MessageAttributes": {"a": {"BinaryValue": "!"}}}`, malformedRequest, "base64"},
		{`{"Later": 01}`, malformedRequest, "a comma"},
		{`{"Later": ` + strings.Repeat("[", 100), malformedRequest, "deeper than 32"},
		{`{"Later": [` + strings.Repeat("{},", maxValues), invalidParameter, "more than 2000 values"},
		{`{"MessageBody": "\ud83d"}`, invalidMessageContents, "#xD83D"},
		{`{"MessageBody": "\ude00\ud83d"}`, invalidMessageContents, "#xDE00"},
		{"{\"MessageBody\": \"\xff\"}", invalidMessageContents, "not UTF-8"},
	} {
		refused, _ := errors.AsType[*refusal](decode([]byte(row.body), new(sendMessage)))
		if refused == nil || refused.errorKind != row.kind || !strings.Contains(refused.message, row.mention) {
			t.Errorf("%.60q: got %v, want %s with %q", row.body, refused, row.kind.code, row.mention)
		}
	}
}

// FuzzDecode holds the decoder to encoding/json. It may refuse valid JSON only for the reasons that it exists for.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(sampleBatch))
	f.Add([]byte(`{"MessageBody": "a\u0000", "DelaySeconds": 0, "tags": {"a": "b"}, "AttributeNames": ["All"]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		for name, a := range actions {
			if err := decode(body, a.newRequest()); err != nil && utf8.RuneCountInString(err.Error()) > 1000 {
				t.Fatalf("%s: %v", name, err)
			}
		}
		refused, _ := errors.AsType[*refusal](decode(body, &struct{}{}))
		var members map[string]json.RawMessage
		switch valid := json.Unmarshal(body, &members) == nil && members != nil; {
		case refused == nil && !valid && strings.TrimSpace(string(body)) != "":
			t.Fatal("what is no object of JSON was accepted")
		case refused != nil && valid && refused.errorKind == malformedRequest && !strings.Contains(refused.message, "deeper"):
			t.Fatal(refused)
		}
		var got sendMessage
		if decode(body, &got) != nil || got.MessageBody == "" || string(members["MessageBody"]) == "null" {
			return
		}
		var want string
		if err := json.Unmarshal(members["MessageBody"], &want); err != nil || got.MessageBody != want {
			t.Fatalf("got %q, want %q (%v)", got.MessageBody, want, err)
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
