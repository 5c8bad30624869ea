// Package recurrence says when a recurring message runs. It reads a Rule from the
// headers of a publish, stores it, and gives its nominal times. It reads no clock
// and does no I/O; package schedule keeps the series and runs them.
//
// All times are Unix nanoseconds, as everywhere in the broker. A nominal time is
// always a whole number of milliseconds.
package recurrence

import "time"

const (
	millisecond = int64(time.Millisecond)
	second      = int64(time.Second)
)

// Missed says which runs are made up for after a series could not run for a while.
type Missed byte

// The numbers are stored.
const (
	MissedLatest Missed = iota
	MissedAll
	MissedSkip
)

var missedNames = [...]string{MissedLatest: "latest", MissedAll: "all", MissedSkip: "skip"}

// String returns the value that the header has.
func (m Missed) String() string { return missedNames[m] }

// Rule is a recurrence. It never changes, and is cheap to copy. The zero Rule does not recur.
type Rule struct {
	// A rule has either an expression and a zone, or an interval.
	cron  *expression
	zone  *zone
	every int64
	// No nominal time is before start. Those of an interval are all counted from it, so they do not drift.
	start int64
	// until is the last moment that may be a nominal time, or zero if there is no end.
	until  int64
	missed Missed
}

// Recurs reports whether this is a rule at all.
func (r Rule) Recurs() bool { return r.cron != nil || r.every != 0 }

// Cron returns the expression, or "" for an interval.
func (r Rule) Cron() string {
	if r.cron == nil {
		return ""
	}
	return r.cron.text
}

// Zone returns the name of the expression's zone, or "" for an interval.
func (r Rule) Zone() string {
	if r.zone == nil {
		return ""
	}
	return r.zone.String()
}

// Every returns the interval, or zero for an expression.
func (r Rule) Every() time.Duration { return time.Duration(r.every) }

// Until returns the time after which nothing runs, or zero if there is none.
func (r Rule) Until() int64 { return r.until }

// Missed returns what is done about missed runs.
func (r Rule) Missed() Missed { return r.missed }

// SameTimes reports whether two rules recur alike, whatever their starts, ends and ways with missed runs.
// Two spellings of one expression, such as "@daily" and "0 0 * * *", recur alike.
func (r Rule) SameTimes(other Rule) bool {
	if r.cron == nil || other.cron == nil {
		return r.every == other.every
	}
	return r.cron.equal(other.cron) && r.Zone() == other.Zone()
}

// Equal reports whether two rules differ in nothing but their starts, which depend on when they were published.
func (r Rule) Equal(other Rule) bool {
	return r.SameTimes(other) && r.until == other.until && r.missed == other.missed
}

// Continuing returns the rule with the start of an earlier one, so that publishing it again moves no run.
func (r Rule) Continuing(earlier Rule) Rule {
	r.start = earlier.start
	return r
}

// Next returns the first nominal time that is later than after. It returns false if the rule has ended by then.
func (r Rule) Next(after int64) (int64, bool) {
	after = max(after, r.start-1)
	if !r.Recurs() || after >= r.end() {
		return 0, false
	}
	var next int64
	switch {
	case r.cron != nil:
		next = r.zone.reaches(r.cron.next(r.zone.highest(after/second))) * second
	case after < r.start:
		next = r.start
	default:
		next = after + r.every - (after-r.start)%r.every
	}
	if next > r.end() {
		return 0, false
	}
	return next, true
}

// Latest returns the last nominal time that is not later than at. It returns false if there is none.
// Its cost does not depend on how many there were.
func (r Rule) Latest(at int64) (int64, bool) {
	at = min(at, r.end())
	if !r.Recurs() || at < r.start {
		return 0, false
	}
	if r.cron == nil {
		return at - (at-r.start)%r.every, true
	}
	latest := r.zone.reaches(r.cron.latest(r.zone.highest(at/second))) * second
	if latest < r.start {
		return 0, false
	}
	return latest, true
}

// Upcoming returns first, and the nominal times that follow it: n times in all, unless the rule ends before.
func (r Rule) Upcoming(first int64, n int) []int64 {
	times := make([]int64, 0, n)
	for at, ok := first, true; ok && len(times) < n; at, ok = r.Next(at) {
		times = append(times, at)
	}
	return times
}

// endOfTime is 1 January 2200. It leaves room for the longest step before Unix nanoseconds overflow, in 2262.
const endOfTime = 7_258_118_400 * second

func (r Rule) end() int64 {
	if r.until == 0 {
		return endOfTime
	}
	return r.until
}
