package recurrence

import (
	"fmt"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// The headers that make a rule.
const (
	CronHeader   = "x-schedule-cron"
	EveryHeader  = "x-schedule-every"
	ZoneHeader   = "x-schedule-zone"
	UntilHeader  = "x-schedule-until"
	MissedHeader = "x-schedule-missed"
)

// minEvery is the shortest interval, in milliseconds.
const minEvery = 1000

// Headers holds the values of those headers. Any may be absent.
type Headers struct{ Cron, Every, Zone, Until, Missed message.Value }

// Set keeps a header if it is one of the five, and reports whether it is.
func (h *Headers) Set(name string, value message.Value) bool {
	switch name {
	case CronHeader:
		h.Cron = value
	case EveryHeader:
		h.Every = value
	case ZoneHeader:
		h.Zone = value
	case UntilHeader:
		h.Until = value
	case MissedHeader:
		h.Missed = value
	default:
		return false
	}
	return true
}

// Parse returns the rule that the headers of a publish at the time now ask for, and its first run.
// If there are none of them, it returns the zero Rule. So it does with any error, unless that is only
// that the rule ends before its first run.
//
// start is the time that the publish asks for by a delay, or zero. Nothing runs before it, and an
// interval is counted from it, even if it has passed. Without one, an interval is counted from now.
func Parse(h Headers, start, now int64) (r Rule, first int64, err error) {
	switch {
	case h.Cron.Present() && h.Every.Present():
		err = fault.Precondition.Errorf("invalid message: it has both headers '%s' and '%s'; choose one", CronHeader, EveryHeader)
	case h.Cron.Present():
		r.cron, r.zone, err = parseCalendar(h)
	case h.Zone.Present():
		err = invalid(ZoneHeader, "it has an effect only with the header '%s'", CronHeader)
	case h.Every.Present():
		r.every, err = parseEvery(h.Every)
	case h.Until.Present():
		err = needsRecurrence(UntilHeader)
	case h.Missed.Present():
		err = needsRecurrence(MissedHeader)
	default:
		return Rule{}, 0, nil
	}
	if err != nil {
		return Rule{}, 0, err
	}
	r.missed, err = parseMissed(h.Missed)
	if err != nil {
		return Rule{}, 0, err
	}
	r.until, err = parseUntil(h.Until)
	if err != nil {
		return Rule{}, 0, err
	}

	after := now
	if start <= 0 {
		start = now + max(r.every, millisecond)
	} else if start >= now {
		after = 0 // The start itself may be the first run, even if rounding puts it just before now.
	}
	r.start = start - start%millisecond
	first, ok := r.Next(after)
	if !ok {
		end := time.Unix(0, r.end()).UTC().Format(time.RFC3339)
		return r, 0, invalid(UntilHeader, "the series would never run, since it ends at %s, before its first run", end)
	}
	return r, first, nil
}

func parseCalendar(h Headers) (*expression, *zone, error) {
	text, ok := h.Cron.Text()
	if !ok {
		return nil, nil, invalid(CronHeader, "expected a string such as '30 2 * * *', got %.60s", h.Cron)
	}
	cron, err := expressionOf(text)
	if err != nil {
		return nil, nil, invalid(CronHeader, "%.60q: %.120s", text, err)
	}
	if !h.Zone.Present() {
		return cron, utc, nil
	}
	name, _ := h.Zone.Text()
	zone, ok := zoneOf(name)
	if !ok {
		return nil, nil, invalid(ZoneHeader, "expected an IANA zone such as 'Europe/Berlin', got %s", Shown(h.Zone))
	}
	return cron, zone, nil
}

func parseEvery(value message.Value) (int64, error) {
	millis, ok := value.Millis()
	if !ok || millis < minEvery || millis > message.MaxMillis {
		return 0, invalid(EveryHeader, "expected milliseconds from %d to %d, which is ten years, got %s", minEvery, message.MaxMillis, Shown(value))
	}
	return int64(millis) * millisecond, nil
}

func parseUntil(value message.Value) (int64, error) {
	if !value.Present() {
		return 0, nil
	}
	millis, ok := value.UnixMillis()
	if !ok || millis < 1 || millis > float64(endOfTime/millisecond) {
		return 0, invalid(UntilHeader, "expected Unix milliseconds or a timestamp, before the year 2200, got %s", Shown(value))
	}
	return int64(millis) * millisecond, nil
}

func parseMissed(value message.Value) (Missed, error) {
	if !value.Present() {
		return MissedLatest, nil
	}
	text, _ := value.Text()
	i := slices.Index(missedNames[:], text)
	if i < 0 {
		return 0, invalid(MissedHeader, "expected 'latest', 'all' or 'skip', got %s", Shown(value))
	}
	return Missed(i), nil
}

// Shown cuts and escapes a client's value for an error.
func Shown(value message.Value) string {
	if text, ok := value.Text(); ok {
		return fmt.Sprintf("%.60q", text)
	}
	return value.String()
}

func needsRecurrence(header string) error {
	return invalid(header, "it has an effect only with the header '%s' or '%s'", CronHeader, EveryHeader)
}

func invalid(header, format string, args ...any) error {
	return fault.Precondition.Errorf("invalid header '%s': %s", header, fmt.Sprintf(format, args...))
}
