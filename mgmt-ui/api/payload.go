package api

import (
	"encoding/base64"
	"reflect"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// payloadPiece is how much of a body is encoded at a time. It is a multiple of 3, so that base64 pads only the last piece.
const payloadPiece = 3 << 10

// payloadView is a body as a JSON string. Escapes can make that six times as long, so it is never built whole.
type payloadView struct {
	bytes    string
	asBase64 bool
}

func (p payloadView) writeJSON(w *jsonWriter, wanted columns) {
	if wanted != nil { // a string has no members
		w.raw("{}")
		return
	}
	w.raw(`"`)
	for rest := p.bytes; rest != "" && w.err == nil; {
		size := min(len(rest), payloadPiece)
		if p.asBase64 {
			w.raw(base64.StdEncoding.EncodeToString([]byte(rest[:size])))
		} else {
			for size < len(rest) && !utf8.RuneStart(rest[size]) {
				size++
			}
			w.encodeUnquoted(rest[:size])
		}
		rest = rest[size:]
	}
	w.raw(`"`)
}

// propertiesView is a message's properties as a JSON object, which is built only while it is written.
type propertiesView struct{ of message.Message }

func (p propertiesView) writeJSON(w *jsonWriter, wanted columns) {
	w.write(reflect.ValueOf(propertiesToJSON(p.of.Properties())), wanted)
}
