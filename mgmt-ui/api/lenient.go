package api

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"
)

// isEmptyArray finds what Erlang and PHP write for an empty object.
func isEmptyArray(text []byte) bool {
	return text[0] == '[' && len(bytes.TrimSpace(text[1:len(text)-1])) == 0
}

// flag is a boolean, which clients may send as a string.
type flag bool

func (f *flag) UnmarshalJSON(text []byte) error {
	switch strings.Trim(string(text), `"`) {
	case "true":
		*f = true
	case "false":
		*f = false
	case "null": // as if it were left out, so the default holds
	default:
		return wrongType(text, "true or false")
	}
	return nil
}

// integer is a whole number, which clients may send as a string.
type integer int64

func (i *integer) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseInt(strings.Trim(string(text), `"`), 10, 64)
	*i = integer(n)
	if err != nil && string(text) != "null" {
		return wrongType(text, "a whole number")
	}
	return nil
}

// tags goes out as an array, and may come in as a string with commas.
type tags []string

func (t tags) MarshalJSON() ([]byte, error) { return json.Marshal(orEmpty(t)) }

func (t *tags) UnmarshalJSON(text []byte) error {
	var joined string
	var given []string
	if json.Unmarshal(text, &joined) == nil {
		given = strings.Split(joined, ",")
	} else if err := json.Unmarshal(text, &given); err != nil {
		return err
	}
	*t = nil
	for _, tag := range given {
		tag = strings.TrimSpace(tag)
		if tag != "" {
			*t = append(*t, tag)
		}
	}
	return nil
}
