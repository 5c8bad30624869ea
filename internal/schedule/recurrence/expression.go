package recurrence

// The library parses an expression and steps through the calendar, always in UTC. What it calls a
// time is for us a reading of a wall clock, in seconds as if that clock were in UTC. zone.go turns
// readings into instants, because the library's own way with daylight saving is not the one we promise.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/netresearch/go-cron"
)

const (
	// maxExpression is the most bytes of an expression.
	maxExpression = 255
	// cachedExpressions bounds the cache, to about two megabytes.
	cachedExpressions = 4096
	// longestGap is the most years between two runs of any expression: 2100 has no 29 February.
	longestGap = 8
)

// DowOrDom is the rule of Unix cron: if both fields for the day are restricted, a day need only match one.
var parser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
	cron.Descriptor | cron.DomL | cron.DowOrDom).WithMaxSearchYears(longestGap)

// New fails only for a size below one.
var expressions, _ = lru.New[string, *expression](cachedExpressions)

// expression is a cron expression that is known to fire. It never changes.
type expression struct {
	text string
	spec *cron.SpecSchedule
}

func expressionOf(text string) (*expression, error) {
	if len(text) > maxExpression {
		return nil, fmt.Errorf("it is longer than %d bytes", maxExpression)
	}
	if e, ok := expressions.Get(text); ok {
		return e, nil
	}
	// The text is part of a message, which the cache must not keep alive.
	text = strings.Clone(text)
	e, err := compile(text)
	if err == nil {
		expressions.Add(text, e)
	}
	return e, err
}

func compile(text string) (*expression, error) {
	fields := strings.Fields(text)
	if err := screen(fields); err != nil {
		return nil, err
	}
	text = strings.Join(fields, " ")
	schedule, err := parser.Parse(text)
	if err != nil {
		return nil, err
	}
	spec, ok := schedule.(*cron.SpecSchedule)
	if ok {
		spec.Location = time.UTC
	}
	if !ok || spec.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("it never fires")
	}
	return &expression{text, spec}, nil
}

// screen refuses what the library would accept to our harm, or explain in terms of its own options.
func screen(fields []string) error {
	switch {
	case len(fields) > 0 && strings.Contains(fields[0], "="):
		// The library would look for the zone among the host's files.
		return fmt.Errorf("put the zone in the header '%s'", ZoneHeader)
	case len(fields) > 0 && fields[0] == "@every":
		return fmt.Errorf("put an interval in the header '%s'", EveryHeader)
	case len(fields) == 1 && fields[0][0] == '@':
		return nil
	case len(fields) != 5 && len(fields) != 6:
		return fmt.Errorf("expected five fields, or six with seconds first, but it has %d", len(fields))
	}
	for i, field := range fields {
		isDayOfMonth, isDayOfWeek := i == len(fields)-3, i == len(fields)-1
		for item := range strings.SplitSeq(field, ",") {
			switch {
			case item == "":
				// A field of only commas matches nothing, and the library would try each second of eight years.
				return errors.New("a list has an empty item")
			case strings.HasPrefix(item, "*-") || strings.HasPrefix(item, "?-"):
				// The library would pass over the rest.
				return errors.New("a range must start with a number or a name")
			case item[0] == 'H' || strings.Contains(item, "#") || isDayOfMonth && strings.ContainsAny(item, "Ww"):
				return errors.New("the extensions H, W and # are not supported")
			case isDayOfWeek && stepsPastSunday(item):
				// The library would count Sunday twice, as 7 and as 0.
				return errors.New("a range of weekdays with a step must not run on past Sunday: list the days")
			}
		}
	}
	return nil
}

func stepsPastSunday(item string) bool {
	span, _, hasStep := strings.Cut(strings.ToLower(item), "/")
	first, last, _ := strings.Cut(weekdayNumbers.Replace(span), "-")
	return hasStep && last > "0" && first > last
}

var weekdayNumbers = strings.NewReplacer("sun", "0", "mon", "1", "tue", "2", "wed", "3", "thu", "4", "fri", "5", "sat", "6")

// next returns the first reading after this one that matches.
func (e *expression) next(reading int64) int64 { return e.spec.Next(time.Unix(reading, 0)).Unix() }

// latest returns the last reading up to this one that matches.
func (e *expression) latest(reading int64) int64 { return e.spec.Prev(time.Unix(reading+1, 0)).Unix() }

// starBit is how the library marks a field that was "*". It matters only in the fields for the day.
const starBit = 1 << 63

func (e *expression) equal(other *expression) bool {
	a, b := e.spec, other.spec
	differ := (a.Second ^ b.Second) | (a.Minute ^ b.Minute) | (a.Hour ^ b.Hour) | (a.Month ^ b.Month)
	return differ&^starBit == 0 && a.Dom == b.Dom && a.Dow == b.Dow && slices.Equal(a.DomConstraints, b.DomConstraints)
}
