package recurrence

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Each case has a time, and then the runs that follow it, as the zone's clock shows them.
var calendarCases = []struct{ name, zone, cron, times string }{
	{"skipped", "Europe/Berlin", "30 2 * * *", "2030-03-30T00:00+01 2030-03-30T02:30+01 2030-03-31T03:00+02 2030-04-01T02:30+02"},
	{"several skipped", "Europe/Berlin", "*/20 2,3 * * *", "2030-03-31T00:00+01 2030-03-31T03:00+02 2030-03-31T03:20+02 2030-03-31T03:40+02 2030-04-01T02:00+02"},
	{"repeated", "Europe/Berlin", "30 2 * * *", "2030-10-26T12:00+02 2030-10-27T02:30+02 2030-10-28T02:30+01"},
	{"several repeated", "Europe/Berlin", "*/30 * * * *", "2030-10-27T01:45+02 2030-10-27T02:00+02 2030-10-27T02:30+02 2030-10-27T03:00+01"},
	{"published in the repeated hour", "Europe/Berlin", "30 2 * * *", "2030-10-27T02:10+01 2030-10-28T02:30+01"},

	{"skipped", "America/New_York", "0 2 * * *", "2030-03-09T12:00-05 2030-03-10T03:00-04 2030-03-11T02:00-04"},
	{"skipped on its only day", "America/New_York", "59 2 10 3 *", "2030-01-01T00:00-05 2030-03-10T03:00-04 2031-03-10T02:59-04"},
	{"repeated", "America/New_York", "0 1 * * SUN", "2030-11-01T00:00-04 2030-11-03T01:00-04 2030-11-10T01:00-05"},
	{"hourly", "America/New_York", "@hourly", "2030-11-03T00:30-04 2030-11-03T01:00-04 2030-11-03T02:00-05"},

	{"half an hour skipped", "Australia/Lord_Howe", "15 2 * * *", "2030-10-05T12:00+10:30 2030-10-06T02:30+11 2030-10-07T02:15+11"},
	{"half an hour repeated", "Australia/Lord_Howe", "45 1 * * *", "2030-04-06T12:00+11 2030-04-07T01:45+11 2030-04-08T01:45+10:30"},

	{"midnight skipped", "America/Santiago", "@daily", "2022-09-10T12:00-04 2022-09-11T01:00-03 2022-09-12T00:00-03"},
	{"the day's last hour repeated", "America/Santiago", "30 23 * * *", "2022-04-02T12:00-03 2022-04-02T23:30-03 2022-04-03T23:30-04"},
	{"a whole day skipped", "Pacific/Apia", "0 9 * * *", "2011-12-29T12:00-10 2011-12-31T00:00+14 2011-12-31T09:00+14"},

	{"29 February", "UTC", "0 0 29 2 *", "2030-01-01T00:00+00 2032-02-29T00:00+00 2036-02-29T00:00+00"},
	{"2100 has no 29 February", "Asia/Tokyo", "0 0 29 2 *", "2095-01-01T00:00+09 2096-02-29T00:00+09 2104-02-29T00:00+09"},
	{"the 31st", "UTC", "0 6 31 * *", "2030-01-01T00:00+00 2030-01-31T06:00+00 2030-03-31T06:00+00 2030-05-31T06:00+00"},
	{"the 31st of a leap year's December", "Europe/Berlin", "59 23 31 * *", "2032-11-01T00:00+01 2032-12-31T23:59+01 2033-01-31T23:59+01"},
	{"the last day", "UTC", "0 0 L * *", "2032-01-31T12:00+00 2032-02-29T00:00+00 2032-03-31T00:00+00 2032-04-30T00:00+00"},
	{"a date or a weekday", "UTC", "0 0 13 * FRI", "2030-01-10T00:00+00 2030-01-11T00:00+00 2030-01-13T00:00+00 2030-01-18T00:00+00"},
	{"7 is Sunday", "UTC", "0 0 * * 7", "2030-01-01T00:00+00 2030-01-06T00:00+00 2030-01-13T00:00+00"},
}

func TestTheCalendar(t *testing.T) {
	for _, c := range calendarCases {
		t.Run(c.zone+" "+c.name, func(t *testing.T) {
			var times []int64
			for written := range strings.FieldsSeq(c.times) {
				const minutes = len("2030-01-01T00:00")
				times = append(times, instant(written[:minutes]+":00"+(written[minutes:] + ":00")[:len("+00:00")]))
			}
			r, first := mustParse(t, Headers{Cron: text(c.cron), Zone: text(c.zone)}, 0, times[0])
			wantRuns(t, r, first, times[1:])
		})
	}
}

// wantRuns also looks forward and back from moments between the runs.
func wantRuns(t *testing.T, r Rule, first int64, want []int64) {
	t.Helper()
	if got := r.Upcoming(first, len(want)); !slices.Equal(got, want) {
		t.Fatalf("%s runs at\n%v, want\n%v", r.Text(), readable(got...), readable(want...))
	}
	if at, ok := r.Latest(first - 1); ok {
		t.Fatalf("%s has run at %v, before its first run", r.Text(), readable(at))
	}
	for i, next := range want[1:] {
		previous := want[i]
		for _, at := range []int64{previous, min(previous+int64(45*time.Minute), next-1), (previous + next) / 2, next - 1} {
			after, _ := r.Next(at)
			before, _ := r.Latest(at)
			if before != previous || after != next {
				t.Fatalf("%s has around %v the runs %v, want %v", r.Text(), readable(at), readable(before, after), readable(previous, next))
			}
		}
	}
}

func readable(times ...int64) (texts []string) {
	for _, at := range times {
		texts = append(texts, time.Unix(0, at).UTC().Format(time.RFC3339Nano))
	}
	return texts
}

// The model watches a clock minute by minute, and runs when that has reached or jumped over a reading that matches.
func TestExpressionsAgainstAWatchedClock(t *testing.T) {
	changes := []struct{ zone, day string }{
		{"Europe/Berlin", "2030-03-31"}, {"Europe/Berlin", "2030-10-27"}, {"America/Havana", "2022-03-13"}, {"America/Havana", "2022-11-06"},
		{"Australia/Lord_Howe", "2030-04-07"}, {"Australia/Lord_Howe", "2030-10-06"}, {"Antarctica/Troll", "2030-10-27"}, {"UTC", "2032-02-29"},
	}
	for seed := range uint64(80) {
		random, change := rand.New(rand.NewPCG(seed, 0)), changes[int(seed)%len(changes)]
		minutes, hours := random.Perm(60)[:3], append(random.Perm(4)[:2], random.IntN(24))
		cron := fmt.Sprintf("%d,%d,%d %d,%d,%d * * *", minutes[0], minutes[1], minutes[2], hours[0], hours[1], hours[2])
		from := instant(change.day+"T00:00:00Z") - 2*day*second
		r, first := mustParse(t, Headers{Cron: text(cron), Zone: text(change.zone)}, 0, from)

		var want []int64
		highest := from/second + r.zone.offset(from/second)
		for at := from / second; at < from/second+4*day; at += 60 {
			due := false
			for highest < at+r.zone.offset(at) {
				highest += 60
				due = due || slices.Contains(minutes, int(highest/60%60)) && slices.Contains(hours, int(highest/3600%24))
			}
			if due {
				want = append(want, at*second)
			}
		}
		wantRuns(t, r, first, want)
	}
}

func TestEveryZoneLoads(t *testing.T) {
	if len(zones()) < 500 {
		t.Fatalf("there are only %d zones", len(zones()))
	}
	for name := range zones() {
		r, first := mustParse(t, Headers{Cron: daily, Zone: text(name)}, 0, noon)
		if local := time.Unix(0, first).In(r.zone.Location); r.Zone() != name || local.Hour()+local.Minute() != 0 {
			t.Errorf("in %s the day starts at %v", name, local)
		}
	}
}

func TestAnIntervalDoesNotDrift(t *testing.T) {
	const every = 1001 * millisecond
	r, first := mustParse(t, Headers{Every: message.Int(1001)}, 0, noon+millisecond/2)
	wantRuns(t, r, first, []int64{noon + every, noon + 2*every, noon + 3*every})
	late := noon + 1e9*every + 777*millisecond
	if next, _ := r.Next(late); next != noon+(1e9+1)*every {
		t.Errorf("the run after a billion is at %v", readable(next))
	}
}

func TestASeriesEnds(t *testing.T) {
	const hour = int64(time.Hour)
	for _, h := range []Headers{{Cron: text("@hourly")}, {Every: message.Int(3_600_000)}} {
		endless, _ := mustParse(t, h, 0, noon)
		if at, ok := endless.Next(1<<63 - 1); ok {
			t.Errorf("%s overflows to %v", endless.Text(), readable(at))
		}
		h.Until = millisOf(noon + 2*hour)
		r, first := mustParse(t, h, 0, noon)
		if got := r.Upcoming(first, 5); !slices.Equal(got, []int64{noon + hour, noon + 2*hour}) {
			t.Errorf("%s runs at %v", r.Text(), readable(got...))
		}
		if at, _ := r.Latest(noon + 100*hour); at != noon+2*hour {
			t.Errorf("%s last ran at %v", r.Text(), readable(at))
		}
	}
}

func TestPublishingAgain(t *testing.T) {
	minute := message.Int(60_000)
	for _, c := range []struct {
		earlier, later   Headers
		sameTimes, equal bool
	}{
		{Headers{Every: minute}, Headers{Every: text("60000"), Missed: text("latest")}, true, true},
		{Headers{Cron: daily}, Headers{Cron: text("0 0 0 * 1-12 ?"), Zone: text("UTC")}, true, true},
		{Headers{Cron: daily}, Headers{Cron: daily, Missed: text("all")}, true, false},
		{Headers{Every: minute}, Headers{Every: minute, Until: millisOf(2 * noon)}, true, false},
		{Headers{Every: minute}, Headers{Every: message.Int(60_001)}, false, false},
		{Headers{Every: minute}, Headers{Cron: text("* * * * *")}, false, false},
		{Headers{Cron: daily}, Headers{Cron: daily, Zone: text("Asia/Tokyo")}, false, false},
		{Headers{Cron: text("0 0 * * MON")}, Headers{Cron: text("0 0 1-31 * MON")}, false, false},
		{Headers{Cron: text("0 0 L * *")}, Headers{Cron: text("0 0 L-1 * *")}, false, false},
	} {
		earlier, first := mustParse(t, c.earlier, 0, noon)
		later, _ := mustParse(t, c.later, 0, noon+7*second)
		if later.SameTimes(earlier) != c.sameTimes || later.Equal(earlier) != c.equal {
			t.Errorf("%q and %q: want the same times %t, and equal %t", earlier.Text(), later.Text(), c.sameTimes, c.equal)
		}
		if c.sameTimes {
			wantRuns(t, later.Continuing(earlier), first, earlier.Upcoming(first, 3))
		}
	}
}

func TestText(t *testing.T) {
	for cron, want := range map[string]string{
		"30 2 * * *":           "At 02:30 every day",
		"15 30 2,14 * * *":     "At 02:30:15 and 14:30:15 every day",
		"0 9 * * MON-FRI":      "At 09:00 on Monday to Friday",
		"0 9 * 6-8 SAT,SUN":    "At 09:00 on Sunday and Saturday in June to August",
		"0 9 * 12 *":           "At 09:00 every day in December",
		"@yearly":              "At 00:00 on the 1st of January",
		"0 0 1,15,L * *":       "At 00:00 on the 1st, 15th and last day of every month",
		"0 0 L-1 * *":          "At 00:00 on the 2nd last day of every month",
		"0 0 13 * FRI":         "At 00:00 on the 13th of every month, and also on Friday",
		"0 0 1-31 * FRI":       "At 00:00 every day",
		"@hourly":              "Every hour",
		"0 */2 * * *":          "Every 2 hours",
		"0 9-17 * * 1-5":       "On the hour, 09:00 to 17:00, on Monday to Friday",
		"* * * * *":            "Every minute",
		"*/15 9-11,14 * * *":   "Every 15 minutes from 09:00 to 11:59 and from 14:00 to 14:59",
		"*/25 * * * *":         "At minutes 0, 25 and 50 of every hour",
		"5 * * * *":            "At minute 5 of every hour",
		"5 */2 * * *":          "At minute 5, every 2 hours",
		"* * * * * *":          "Every second",
		"*/10 * * * * *":       "Every 10 seconds",
		"30 * * * * *":         "At second 30 of every minute",
		"10,20 5-9 3 * * *":    "At seconds 10 and 20 of minutes 5 to 9 from 03:00 to 03:59",
		"*/10 */5 * * * *":     "At seconds 0, 10, 20, 30, 40 and 50, every 5 minutes",
		"*/20 0 * * JAN,JUL *": "At seconds 0, 20 and 40 of minute 0 of every hour, every day in January and July",
	} {
		if r, _ := mustParse(t, Headers{Cron: text(cron), Zone: text("Europe/Berlin")}, 0, noon); r.Text() != want+" (Europe/Berlin)" {
			t.Errorf("%s is %q, want %q", cron, r.Text(), want)
		}
	}
	for millis, want := range map[int64]string{
		1000: "Every second", 90_000: "Every 1 minute and 30 seconds", 86_400_000: "Every day", 172_801_001: "Every 2 days, 1 second and 1 millisecond",
	} {
		r, _ := mustParse(t, Headers{Every: message.Int(millis), Until: millisOf(instant("2031-02-03T04:05:06Z"))}, 0, noon)
		if want += ", until 2031-02-03 04:05:06 UTC"; r.Text() != want {
			t.Errorf("%d ms are %q, want %q", millis, r.Text(), want)
		}
	}
}

// BenchmarkRun is what one run of a series costs here.
func BenchmarkRun(b *testing.B) {
	for name, h := range map[string]Headers{
		"every": {Every: message.Int(60_000)}, "minutely": {Cron: text("* * * * *")}, "nightly": {Cron: text("30 2 * * *"), Zone: text("Europe/Berlin")},
	} {
		r, first := mustParse(b, h, 0, noon)
		stored := string(r.Append(nil))
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				r, _, _ := Decode(stored)
				r.Next(first)
			}
		})
	}
}
