package api

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	// maxHeaderFilters bounds the work that a filter does for each message.
	maxHeaderFilters = 16
	maxAgeMillis     = int64(math.MaxInt64 / time.Millisecond)
)

// messageFilter is a filter as a body has it. A browse has the same keys as parameters.
//
// A key that is given must narrow the search. So an empty or a null value is refused: it
// may come from a variable that a script has not set, and would have everything deleted.
type messageFilter struct {
	MessageID    *string  `json:"message_id"`
	RoutingKey   *string  `json:"routing_key"`
	Header       texts    `json:"header" jsonschema:"NAME:VALUE, or a list of such"`
	Contains     *string  `json:"contains" jsonschema:"a text in the body"`
	Reason       *string  `json:"reason" jsonschema:"rejected, expired, maxlen or delivery_limit"`
	OlderThan    *integer `json:"older_than" jsonschema:"milliseconds since the message entered the queue"`
	NewerThan    *integer `json:"newer_than"`
	DeadLettered flag     `json:"dead_lettered"`
}

func (f *messageFilter) UnmarshalJSON(text []byte) error {
	type plain messageFilter
	if err := decodeStrictly(text, (*plain)(f)); err != nil {
		return err
	}
	for key, value := range members(text) {
		switch {
		case string(value) == "null":
			return invalid("the filter's %s is null: give it a value, or leave it out", key)
		case key == "dead_lettered" && !bool(f.DeadLettered):
			return invalid("the filter's dead_lettered can only be true: leave it out to have all messages")
		}
	}
	return nil
}

// texts is a list of strings, which may come as just one.
type texts []string

func (t *texts) UnmarshalJSON(text []byte) error {
	var one string
	if json.Unmarshal(text, &one) == nil {
		*t = texts{one}
	} else if json.Unmarshal(text, (*[]string)(t)) != nil {
		return wrongType(text, "a string or a list of strings")
	}
	return nil
}

func (f messageFilter) isEmpty() bool { return reflect.ValueOf(f).IsZero() }

func (f messageFilter) check() (filter queue.Filter, err error) {
	filter = queue.Filter{RoutingKey: f.RoutingKey, DeadLettered: bool(f.DeadLettered)}
	var errs [6]error
	filter.MessageID, errs[0] = filterText("message_id", f.MessageID)
	filter.Contains, errs[1] = filterText("contains", f.Contains)
	filter.OlderThan, errs[2] = filterAge("older_than", f.OlderThan)
	filter.NewerThan, errs[3] = filterAge("newer_than", f.NewerThan)
	filter.Headers, errs[4] = filterHeaders(f.Header)
	if f.Reason != nil {
		filter.Reason, errs[5] = parseReason(*f.Reason)
	}
	return filter, cmp.Or(errs[:]...)
}

func filterText(key string, given *string) (string, error) {
	switch {
	case given == nil:
		return "", nil
	case *given == "":
		return "", invalid("%s is empty: give it a value, or leave it out", key)
	default:
		return *given, nil
	}
}

func filterAge(key string, millis *integer) (time.Duration, error) {
	switch {
	case millis == nil:
		return 0, nil
	case *millis < 1 || int64(*millis) > maxAgeMillis:
		return 0, invalid("%s is %d, and must be from 1 to %d milliseconds", key, *millis, maxAgeMillis)
	default:
		return time.Duration(*millis) * time.Millisecond, nil
	}
}

func filterHeaders(given texts) (matches []queue.HeaderMatch, _ error) {
	if given != nil && len(given) == 0 || len(given) > maxHeaderFilters {
		return nil, invalid("header has %d values, and must have from 1 to %d", len(given), maxHeaderFilters)
	}
	for _, text := range given {
		name, value, found := strings.Cut(text, ":")
		if !found || name == "" {
			return nil, invalid("header is %.40q, and must be NAME:VALUE", text)
		}
		matches = append(matches, queue.HeaderMatch{Name: name, Value: value})
	}
	return matches, nil
}

func parseReason(text string) (dlx.Reason, error) {
	reason := dlx.Reason(text)
	if !slices.Contains([]dlx.Reason{dlx.Rejected, dlx.Expired, dlx.MaxLen, dlx.DeliveryLimit}, reason) {
		return "", invalid("reason is %.40q, and must be rejected, expired, maxlen or delivery_limit", text)
	}
	return reason, nil
}

// filterInQuery reads a filter from the parameters.
func (c *call) filterInQuery() (f messageFilter, err error) {
	f = messageFilter{
		MessageID: c.given("message_id"), RoutingKey: c.given("routing_key"), Header: c.query["header"],
		Contains: c.given("contains"), Reason: c.given("reason"), DeadLettered: flag(c.isSet("dead_lettered")),
	}
	if text := c.query.Get("dead_lettered"); text != "" && text != "true" && text != "false" {
		return f, invalid("dead_lettered is %.40q, and must be true or false", text)
	}
	f.OlderThan, err = c.givenNumber("older_than")
	if err == nil {
		f.NewerThan, err = c.givenNumber("newer_than")
	}
	return f, err
}

// given returns a parameter, which may be empty, or nil if it is absent.
func (c *call) given(parameter string) *string {
	if !c.query.Has(parameter) {
		return nil
	}
	return new(c.query.Get(parameter))
}

func (c *call) givenNumber(parameter string) (*integer, error) {
	if !c.query.Has(parameter) {
		return nil, nil
	}
	n, err := strconv.ParseInt(c.query.Get(parameter), 10, 64)
	if err != nil || n < 0 {
		return nil, invalid("%s is %.40q, and must be a whole number, 0 or more", parameter, c.query.Get(parameter))
	}
	return new(integer(n)), nil
}

// takeOnly refuses a query of which any part would be ignored, and so would not narrow the answer as its sender expects.
func (c *call) takeOnly(known []string) error {
	if _, err := url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return invalid("cannot read the parameters: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(c.query)) {
		switch {
		case name == "columns":
		case len(known) == 0:
			return invalid("unknown parameter %.40q: this route takes all its options in the body", name)
		case !slices.Contains(known, name):
			return invalid("unknown parameter %.40q: this route takes %s", name, strings.Join(known, ", "))
		case len(c.query[name]) > 1 && name != "header":
			return invalid("%s is given %d times, and may be given once", name, len(c.query[name]))
		}
	}
	return nil
}
