package shovel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
)

const maxValueSize = 16 << 10

// parameters reads the members of a JSON object, each once. After an error it goes on with
// zero values, so a caller reads them all and then looks at err. Several keys are one key's spellings.
type parameters struct {
	unread   map[string]any
	warnings []string
	err      error
}

func newParameters(value string) *parameters {
	p := &parameters{}
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	if len(value) > maxValueSize {
		p.fail("the value has %d bytes, and may have %d", len(value), maxValueSize)
	} else if decoder.Decode(&p.unread) != nil {
		p.fail("the value must be an object")
	}
	return p
}

func (p *parameters) fail(format string, args ...any) {
	p.err = cmp.Or(p.err, fault.Precondition.Errorf(format, args...))
}

func (p *parameters) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// take returns the first of the keys that is there, and its value, or nil.
func (p *parameters) take(keys ...string) (found string, value any) {
	for _, key := range keys {
		if value == nil {
			found, value = key, p.unread[key]
		}
		delete(p.unread, key)
	}
	return found, value
}

func (p *parameters) ignore(keys ...string) {
	for _, key := range keys {
		if _, value := p.take(key); value != nil {
			p.warn("ignored '%s'", key)
		}
	}
}

func (p *parameters) name(key string) *string {
	_, value := p.take(key)
	text, isText := value.(string)
	if value == nil {
		return nil
	} else if !isText || fault.CheckNames(text) != nil {
		p.fail("%s must be a text of at most %d bytes", key, fault.MaxNameLength)
	}
	return &text
}

// choice returns the first of the choices if the key is absent.
func (p *parameters) choice(key string, choices ...string) string {
	_, value := p.take(key)
	text, _ := value.(string)
	if value != nil && !slices.Contains(choices, text) {
		p.fail("%s must be one of %s", key, strings.Join(choices, ", "))
	}
	return cmp.Or(text, choices[0])
}

func (p *parameters) flag(keys ...string) bool {
	key, value := p.take(keys...)
	isSet, isBool := value.(bool)
	if value != nil && !isBool {
		p.fail("%s must be true or false", key)
	}
	return isSet
}

func wholeNumber(value any) (int64, bool) {
	n, err := strconv.ParseInt(fmt.Sprint(value), 10, 64)
	return n, err == nil && n >= 0
}

func (p *parameters) integer(absent, most int64, keys ...string) int64 {
	key, value := p.take(keys...)
	n, isNumber := wholeNumber(value)
	if value == nil {
		return absent
	} else if !isNumber || n > most {
		p.fail("%s must be a whole number from 0 to %d", key, most)
	}
	return n
}

func (p *parameters) object(keys ...string) map[string]any {
	key, value := p.take(keys...)
	object, isObject := value.(map[string]any)
	// Erlang writes an empty object as an empty list.
	if list, isList := value.([]any); value != nil && !isObject && (!isList || len(list) > 0) {
		p.fail("%s must be an object", key)
	}
	return object
}

func (p *parameters) table(key string) message.Table {
	table, err := tablejson.Table(p.object(key))
	if err != nil {
		p.fail("%s: %v", key, err)
	}
	return table
}

// addresses returns at least one, also after an error.
func (p *parameters) addresses(key string) (all []address) {
	_, value := p.take(key)
	list, _ := value.([]any)
	if len(list) == 0 {
		list = []any{value}
	}
	for _, item := range list {
		text, _ := item.(string)
		a, ignored, err := parseAddress(text)
		if err != nil {
			p.fail("%s: %v", key, err)
		}
		for _, part := range ignored {
			p.warn("%s: ignored %s", key, part)
		}
		all = append(all, a)
	}
	return all
}
