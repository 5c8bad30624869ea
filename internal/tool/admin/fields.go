package admin

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Fields are arguments or headers as a person types them. A value that is JSON
// is taken as that, so 5000 is a number and "5000" is text; any other is text.
type Fields map[string]string

func (f Fields) object() object {
	values := object{}
	for name, text := range f {
		var value any = text
		if json.Valid([]byte(text)) {
			_ = decode([]byte(text), &value) // it is valid
		}
		values[name] = value
	}
	return values
}

// spell writes arguments much as they are typed.
func spell(arguments object) string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		value, _ := json.Marshal(arguments[name]) // it came from JSON
		fields = append(fields, fmt.Sprintf("%s=%s", name, value))
	}
	return strings.Join(fields, " ")
}
