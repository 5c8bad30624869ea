package schedule

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule/recurrence"
)

// The headers of named messages. Package recurrence has those that make one recur.
const (
	NameHeader = "x-schedule-name"
	ModeHeader = "x-schedule-mode"
	// ScheduledAtHeader is set by the broker: it has the nominal time of a run, in Unix milliseconds.
	ScheduledAtHeader = "x-scheduled-at"

	headerPrefix = "x-schedule-"
)

// IsNamingHeader reports whether a header is one of those for names and recurrences.
func IsNamingHeader(header string) bool {
	return strings.HasPrefix(header, headerPrefix) &&
		(header == NameHeader || header == ModeHeader || new(recurrence.Headers).Set(header, message.Value{}))
}

// NameIn returns the name that a message asks for, which has not been checked, or "".
func NameIn(m message.Message) string {
	// Most messages have none, and this search is quicker than a walk over the headers.
	headers := m.Headers()
	if !strings.Contains(headers.Encoded(), NameHeader) {
		return ""
	}
	name, _ := headers.Get(NameHeader).Text()
	return name
}

// Request is what the publish of a named message asks for.
type Request struct {
	Name string
	// Keep leaves a message of that name as it is, if one waits.
	Keep bool
	// Due is when the message is to be routed, or first runs. If it is now, no message is left waiting.
	Due int64
	// Rule is zero unless it recurs.
	Rule recurrence.Rule
	// NeverRuns is the refusal of a rule that ends before its first run, and Due is then 0. It holds
	// only for a new series: one that is published again keeps its next run, which may be sooner.
	NeverRuns error
}

// ParseRequest reads the headers of a message that has at least one for which IsNamingHeader holds.
// The time that its delay asks for is due, which is 0 if it has none.
func ParseRequest(headers message.Table, due, now int64) (r Request, err error) {
	var recurs recurrence.Headers
	var first string
	for header, value := range headers.All() {
		switch {
		case !strings.HasPrefix(header, headerPrefix):
			continue
		case header == NameHeader:
			r.Name, err = parseName(value, r.Name)
		case header == ModeHeader:
			r.Keep, err = parseMode(value)
		case !recurs.Set(header, value):
			// A misspelt zone or end would otherwise give a series that runs at the wrong times.
			err = fault.Precondition.Errorf("invalid header %.60q: after '%s' there may be name, mode, cron, every, zone, until or missed", header, headerPrefix)
		}
		if err != nil {
			return r, err
		}
		if first == "" {
			first = header
		}
	}
	r.Rule, r.Due, err = recurrence.Parse(recurs, startOf(headers, due), now)
	if err != nil && r.Rule.Recurs() {
		r.NeverRuns, err = err, nil
	}
	if err == nil && r.Name == "" {
		err = invalid(first, "it needs the header '%s'", NameHeader)
	}
	if !r.Rule.Recurs() {
		r.Due = max(due, now)
	}
	return r, err
}

// startOf returns the start of a recurrence. Unlike a due time it may be in the past, since intervals are counted from it.
func startOf(headers message.Table, due int64) int64 {
	if millis, ok := headers.Get(DeliverAt).UnixMillis(); ok {
		return int64(max(millis, 1)) * int64(time.Millisecond)
	}
	return due
}

func parseName(value message.Value, earlier string) (string, error) {
	name, _ := value.Text()
	switch {
	case earlier != "":
		return "", invalid(NameHeader, "the message has it twice")
	case name == "" || len(name) > fault.MaxNameLength || !utf8.ValidString(name):
		return "", invalid(NameHeader, "expected a string of 1 to %d bytes of UTF-8, got %s", fault.MaxNameLength, recurrence.Shown(value))
	}
	return name, nil
}

func parseMode(value message.Value) (keep bool, _ error) {
	mode, _ := value.Text()
	if mode != "keep" && mode != "replace" {
		return false, invalid(ModeHeader, "expected 'keep' or 'replace', got %s", recurrence.Shown(value))
	}
	return mode == "keep", nil
}

var naming = []message.Field{
	{Name: NameHeader}, {Name: ModeHeader},
	{Name: recurrence.CronHeader}, {Name: recurrence.EveryHeader}, {Name: recurrence.ZoneHeader},
	{Name: recurrence.UntilHeader}, {Name: recurrence.MissedHeader},
}

var scheduling = append([]message.Field{{Name: DeliverIn}, {Name: DeliverAt}}, naming...)

// WithoutNaming removes the headers for names and recurrences, if the message has any.
func WithoutNaming(m message.Message) message.Message {
	if !strings.Contains(m.Headers().Encoded(), headerPrefix) {
		return m
	}
	return m.WithHeaders(naming...)
}

// WithoutScheduling is WithoutDelivery that also removes the headers for names and recurrences.
func WithoutScheduling(m message.Message) message.Message { return m.WithHeaders(scheduling...) }

// RunOf returns the copy of a series' message that is delivered for a nominal time.
func RunOf(m message.Message, at int64) message.Message {
	return m.WithHeaders(message.Field{Name: ScheduledAtHeader, Value: message.Int(at / int64(time.Millisecond))})
}
