package api

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Some questions about a request need only the outline of its JSON: which keys it has, and how long its
// lists are. Decoding it into a map or a slice to find out can take ten times its size, and more than the
// call has reserved. These functions find the parts in place. They check nothing, and on text that is
// not JSON they yield nonsense but do no harm: encoding/json reads the same text, and reports the fault.

// parts yields the items of an array, or each key of an object followed by its value.
func parts(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		depth, start, inString := 0, 0, false
		for i := 0; i < len(text); i++ {
			switch char := text[i]; {
			case inString && char == '\\':
				i++
			case char == '"':
				inString = !inString
			case inString:
			case char == '[' || char == '{':
				depth++
				if depth == 1 {
					start = i + 1
				}
			case depth == 1 && (char == ',' || char == ':' || char == ']' || char == '}'):
				part := bytes.TrimSpace(text[start:i])
				if len(part) == 0 || !yield(part) || char == ']' || char == '}' {
					return
				}
				start = i + 1
			case char == ']' || char == '}':
				depth--
			}
		}
	}
}

// members yields the keys and values of an object, and nothing for any other value.
func members(text []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		text := bytes.TrimSpace(bytes.TrimPrefix(text, byteOrderMark))
		if !bytes.HasPrefix(text, []byte("{")) {
			return
		}
		var key []byte
		for part := range parts(text) {
			if key == nil {
				key = part
				continue
			}
			if !yield(unquote(key), part) {
				return
			}
			key = nil
		}
	}
}

func unquote(quoted []byte) string {
	if !bytes.ContainsRune(quoted, '\\') {
		return string(bytes.Trim(quoted, `"`))
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // see above
	return text
}

// arrayLength returns 0 for a value that is no array.
func arrayLength(text []byte) (length int) {
	if text[0] == '[' {
		for range parts(text) {
			length++
		}
	}
	return length
}
