package admin

import (
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"
)

// Filter picks the messages of a queue that meet all of its fields. A nil one is not given.
type Filter struct {
	MessageID, RoutingKey, Contains, Reason *string
	// Headers are each NAME=VALUE.
	Headers              []string
	OlderThan, NewerThan *time.Duration
}

// flagOf returns the flag that stands for a parameter of the API.
func flagOf(parameter string) string { return "--" + strings.ReplaceAll(parameter, "_", "-") }

// addTexts copies the texts that are given. An empty one is refused: it is most often an
// unset variable in a script, and leaving it out would pick more messages than were meant.
func addTexts(to object, texts map[string]*string) error {
	for parameter, text := range texts {
		switch {
		case text == nil:
		case *text == "" && parameter != "routing_key":
			return fmt.Errorf("%s is empty", flagOf(parameter))
		case !utf8.ValidString(*text): // JSON would change it, and so match something else
			return fmt.Errorf("%s is not UTF-8", flagOf(parameter))
		default:
			to[parameter] = *text
		}
	}
	return nil
}

// object returns the filter with the API's keys.
func (f Filter) object() (object, error) {
	filter := object{}
	texts := map[string]*string{"message_id": f.MessageID, "routing_key": f.RoutingKey, "contains": f.Contains, "reason": f.Reason}
	if err := addTexts(filter, texts); err != nil {
		return nil, err
	}
	for parameter, age := range map[string]*time.Duration{"older_than": f.OlderThan, "newer_than": f.NewerThan} {
		switch {
		case age == nil:
		case *age <= 0:
			return nil, fmt.Errorf("%s must be above zero", flagOf(parameter))
		default:
			filter[parameter] = milliseconds(*age)
		}
	}
	var headers []string
	for _, header := range f.Headers {
		// The API's own form, NAME:VALUE, is taken too.
		end := strings.IndexAny(header, "=:")
		if end < 1 || !utf8.ValidString(header) {
			return nil, fmt.Errorf("--header is %q: expected NAME=VALUE, in UTF-8", header)
		}
		headers = append(headers, header[:end]+":"+header[end+1:])
	}
	if headers != nil {
		filter["header"] = headers
	}
	return filter, nil
}

// query returns the parameters of a URL, where a list is a parameter that repeats.
func query(parameters object) url.Values {
	values := url.Values{}
	for name, value := range parameters {
		list, isList := value.([]string)
		if !isList {
			list = []string{fmt.Sprint(value)}
		}
		values[name] = list
	}
	return values
}

func (r request) asking(parameters object) request {
	r.query = query(parameters)
	return r
}
