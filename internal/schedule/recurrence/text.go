package recurrence

// The text is made from the sets of values that an expression matches, not from its spelling.
// So it says what will happen, even where the expression does not mean what its author thought.

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/netresearch/go-cron"
)

// mostTimesListed is how many times of day are spelled out one by one.
const mostTimesListed = 6

// Text returns the rule in plain English, such as "At 02:30 every day (Europe/Berlin)".
func (r Rule) Text() string {
	text := "every " + intervalText(r.Every())
	if r.cron != nil {
		text = r.cron.inWords() + " (" + r.Zone() + ")"
	}
	if r.until != 0 {
		text += ", until " + time.Unix(0, r.until).UTC().Format(time.DateTime) + " UTC"
	}
	return strings.ToUpper(text[:1]) + text[1:]
}

func intervalText(interval time.Duration) string {
	var parts []string
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}, {time.Second, "second"}, {time.Millisecond, "millisecond"}} {
		if interval == unit.size && parts == nil {
			return unit.name
		}
		if interval >= unit.size {
			parts = append(parts, english.Plural(int(interval/unit.size), unit.name, ""))
			interval %= unit.size
		}
	}
	return english.WordSeries(parts, "and")
}

func (e *expression) inWords() string {
	seconds, minutes, hours := newField(e.spec.Second, 0, 59), newField(e.spec.Minute, 0, 59), newField(e.spec.Hour, 0, 23)
	days := e.daysText()
	if len(seconds.values)*len(minutes.values)*len(hours.values) <= mostTimesListed {
		return "at " + timesText(seconds, minutes, hours) + " " + days
	}
	if days == everyDay {
		return paceText(seconds, minutes, hours)
	}
	return paceText(seconds, minutes, hours) + ", " + days
}

func timesText(seconds, minutes, hours field) string {
	var times []string
	for _, h := range hours.values {
		for _, m := range minutes.values {
			for _, s := range seconds.values {
				text := fmt.Sprintf("%02d:%02d", h, m)
				if !seconds.onlyZero() {
					text += fmt.Sprintf(":%02d", s)
				}
				times = append(times, text)
			}
		}
	}
	return english.WordSeries(times, "and")
}

// paceText describes times of day that are too many to list.
func paceText(seconds, minutes, hours field) string {
	if seconds.onlyZero() && minutes.onlyZero() && hours.step() > 0 {
		return hours.inUnits("hour")
	}
	var text string
	switch {
	case seconds.onlyZero() && minutes.onlyZero():
		return "on the hour, " + hours.list(func(h int) string { return fmt.Sprintf("%02d:00", h) })
	case seconds.onlyZero():
		text = minutes.inUnits("minute")
	case minutes.step() == 1 && seconds.step() > 0:
		text = seconds.inUnits("second")
	case minutes.step() > 1:
		text = seconds.listed("second") + ", " + minutes.inUnits("minute")
	default:
		text = seconds.listed("second") + " of " + strings.TrimPrefix(minutes.inUnits("minute"), "at ")
	}
	switch {
	case hours.step() > 1 && minutes.step() == 0:
		return text + ", " + hours.inUnits("hour")
	case hours.step() != 1:
		var spans []string
		for _, run := range hours.runs() {
			spans = append(spans, fmt.Sprintf("from %02d:00 to %02d:59", run[0], run[1]))
		}
		return text + " " + english.WordSeries(spans, "and")
	case minutes.step() == 0:
		return text + " of every hour"
	}
	return text
}

const everyDay = "every day"

func (e *expression) daysText() string {
	dates, weekdays, months := newField(e.spec.Dom, 1, 31), newField(e.spec.Dow, 0, 6), newField(e.spec.Month, 1, 12)
	everyDate, everyWeekday := dates.step() == 1, weekdays.step() == 1
	if (e.spec.Dom|e.spec.Dow)&starBit == 0 && (everyDate || everyWeekday) {
		everyDate, everyWeekday = true, true // A day need only match one field, and one matches all.
	}
	ofMonths, inMonths := " of every month", ""
	if months.step() != 1 {
		names := months.list(func(m int) string { return time.Month(m).String() })
		ofMonths, inMonths = " of "+names, " in "+names
	}
	var parts []string
	if !everyDate {
		parts = append(parts, "on the "+datesText(dates, e.spec.DomConstraints)+ofMonths)
	}
	if !everyWeekday {
		parts = append(parts, "on "+weekdays.list(func(d int) string { return time.Weekday(d).String() })+inMonths)
	}
	if parts == nil {
		return everyDay + inMonths
	}
	return strings.Join(parts, ", and also ")
}

func datesText(dates field, fromTheEnd []cron.DomConstraint) string {
	items := dates.items(humanize.Ordinal)
	for _, date := range fromTheEnd {
		if date.Type == cron.DomLast {
			items = append(items, "last day")
		} else {
			items = append(items, humanize.Ordinal(date.N+1)+" last day")
		}
	}
	return english.WordSeries(items, "and")
}

// field is the values that one field of an expression matches, in order, out of size possible ones from first on.
type field struct {
	values      []int
	first, size int
}

func newField(set uint64, first, last int) field {
	f := field{first: first, size: last - first + 1}
	for set &^= starBit; set != 0; set &= set - 1 {
		f.values = append(f.values, bits.TrailingZeros64(set))
	}
	return f
}

func (f field) onlyZero() bool { return len(f.values) == 1 && f.values[0] == 0 }

// step returns n if the field matches its first value and every nth from there, all the way round; and else zero.
// So "*/7" has no step among the minutes, since only four pass from 56 to 0.
func (f field) step() int {
	if len(f.values) < 2 || f.size%len(f.values) != 0 {
		return 0
	}
	step := f.size / len(f.values)
	for i, value := range f.values {
		if value != f.first+i*step {
			return 0
		}
	}
	return step
}

// inUnits returns a text such as "every minute", "every 5 minutes" or "at minutes 10 and 40".
func (f field) inUnits(unit string) string {
	switch step := f.step(); step {
	case 0:
		return f.listed(unit)
	case 1:
		return "every " + unit
	default:
		return "every " + english.Plural(step, unit, "")
	}
}

func (f field) listed(unit string) string {
	return "at " + english.PluralWord(len(f.values), unit, "") + " " + f.list(strconv.Itoa)
}

// runs returns the first and the last of each stretch of values that follow one another.
func (f field) runs() (runs [][2]int) {
	for _, value := range f.values {
		if last := len(runs) - 1; last >= 0 && runs[last][1] == value-1 {
			runs[last][1] = value
		} else {
			runs = append(runs, [2]int{value, value})
		}
	}
	return runs
}

// items names each value, or both ends of a stretch of three or more.
func (f field) items(name func(int) string) (items []string) {
	for _, run := range f.runs() {
		switch first, last := name(run[0]), name(run[1]); run[1] - run[0] {
		case 0:
			items = append(items, first)
		case 1:
			items = append(items, first, last)
		default:
			items = append(items, first+" to "+last)
		}
	}
	return items
}

func (f field) list(name func(int) string) string { return english.WordSeries(f.items(name), "and") }
