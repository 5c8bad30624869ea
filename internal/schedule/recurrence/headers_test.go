package recurrence

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

var (
	text  = message.String
	noon  = instant("2030-01-01T12:00:00Z")
	daily = text("@daily")
)

func instant(rfc3339 string) int64 {
	at, err := time.Parse(time.RFC3339Nano, rfc3339)
	if err != nil {
		panic(err)
	}
	return at.UnixNano()
}

func millisOf(at int64) message.Value { return message.Int(at / millisecond) }

func mustParse(t testing.TB, h Headers, start, now int64) (Rule, int64) {
	t.Helper()
	r, first, err := Parse(h, start, now)
	if err != nil {
		t.Fatal(err)
	}
	return r, first
}

func wantRefusal(t *testing.T, h Headers, header, cause string) {
	t.Helper()
	_, _, err := Parse(h, 0, noon)
	if !errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), "'"+header+"'") || !strings.Contains(err.Error(), cause) {
		t.Errorf("%.200v: got %v, want a refusal that names %s and says %q", h, err, header, cause)
	} else if len(err.Error()) > 230 {
		t.Errorf("the refusal would be cut off in AMQP's 255 bytes: %v", err)
	}
}

func TestBadExpressionsAreRefused(t *testing.T) {
	for cause, expressions := range map[string][]string{
		"never fires":     {"0 0 30 2 *", "0 0 31 4,6,9,11 *", "* * * 31 2 ?", "0 0 L-30 2 *", "@triggered", "@manual", "@none"},
		"five fields":     {"", " \t", "* * * *", "0 0 0 1 1 * 2031", "@daily *"},
		ZoneHeader:        {"TZ=UTC 0 0 * * *", "CRON_TZ=Local @daily", "TZ=", " TZ=Europe/Berlin\t0 0 * * *"},
		EveryHeader:       {"@every 5m", "@every"},
		"longer than 255": {strings.Repeat("1,", 1<<20) + "1 * * * *"},
		"empty item":      {", * * * * *", "0 , * * *", "1,,2 * * * *", "0 0 * * 1,"},
		"must start with": {"*-5 * * * *", "0 ?-3/2 * * *"},
		"not supported":   {"H * * * *", "0 0 15W * *", "0 0 LW * *", "0 0 * * FRI#3"},
		"past Sunday":     {"0 0 * * FRI-TUE/2", "0 0 * * 6-3/2"},
		"above maximum":   {"60 * * * *", "0 24 * * *", "0 0 32 * *", "0 0 1 13 *", "0 0 * * 8"},
		"below minimum":   {"0 0 0 * *", "0 0 1 0 *"},
		"step":            {"*/0 * * * *", "*/90 * * * *"},
		"descriptor":      {"@reboot", "@"},
		"failed to parse": {"99999999999999999999 * * * *", "-1 * * * *", "0 0 * * L", "\xff * * * *"},
	} {
		for _, expression := range expressions {
			wantRefusal(t, Headers{Cron: text(expression)}, CronHeader, cause)
		}
	}
	wantRefusal(t, Headers{Cron: message.Int(5)}, CronHeader, "expected a string")
}

func TestOnlyAStepPastSundayIsRefused(t *testing.T) {
	for _, days := range []string{"FRI-TUE", "MON-SUN/2", "1-5/2", "*/2", "1/2"} {
		mustParse(t, Headers{Cron: text("0 0 * * " + days)}, 0, noon)
	}
}

func TestAZoneIsNoFileOfTheHost(t *testing.T) {
	for _, name := range []string{
		"", "Local", "localtime", "posixrules", "posix/Europe/Berlin", "right/UTC", "zone.tab", "Europe", "Europe/", "europe/berlin",
		"Europe//Berlin", "./Europe/Berlin", "Europe/../UTC", "/UTC", "Europe/Berlin\x00", "+01:00", "Mars/Olympus", strings.Repeat("A", 1<<20),
	} {
		wantRefusal(t, Headers{Cron: daily, Zone: text(name)}, ZoneHeader, "IANA")
	}
	wantRefusal(t, Headers{Cron: daily, Zone: message.Int(1)}, ZoneHeader, "IANA")
}

func TestBadOrConflictingHeadersAreRefused(t *testing.T) {
	minute := message.Int(60_000)
	wantRefusal(t, Headers{Cron: daily, Every: minute}, EveryHeader, "choose one")
	wantRefusal(t, Headers{Every: minute, Zone: text("UTC")}, ZoneHeader, "only with")
	wantRefusal(t, Headers{Zone: text("UTC")}, ZoneHeader, "only with")
	wantRefusal(t, Headers{Until: millisOf(noon)}, UntilHeader, "only with")
	wantRefusal(t, Headers{Missed: text("all")}, MissedHeader, "only with")
	for _, bad := range []message.Value{message.Int(999), message.Int(-1000), message.Int(message.MaxMillis + 1), message.Float(math.NaN()), text("5m"), message.Void()} {
		wantRefusal(t, Headers{Every: bad}, EveryHeader, "from 1000")
	}
	for _, bad := range []message.Value{message.Int(0), message.Int(noon), message.Timestamp(-1), text("tomorrow")} {
		wantRefusal(t, Headers{Every: minute, Until: bad}, UntilHeader, "expected Unix milliseconds")
	}
	for _, early := range []message.Value{message.Int(noon / second), millisOf(noon + 59_999*millisecond)} {
		wantRefusal(t, Headers{Every: minute, Until: early}, UntilHeader, "never run")
	}
	for _, bad := range []message.Value{text(""), text("ALL"), message.Bool(true)} {
		wantRefusal(t, Headers{Every: minute, Missed: bad}, MissedHeader, "'latest', 'all' or 'skip'")
	}
}

func TestHeadersMakeARule(t *testing.T) {
	if r, _ := mustParse(t, Headers{}, 0, noon); r.Recurs() {
		t.Error("no headers have made a rule")
	}
	var h Headers
	for name, value := range message.NewTable(
		message.Field{Name: CronHeader, Value: message.Bytes(" 30  2 * * *\n")}, message.Field{Name: ZoneHeader, Value: text("Asia/Tokyo")},
		message.Field{Name: UntilHeader, Value: message.Timestamp(1_900_000_000)}, message.Field{Name: MissedHeader, Value: text("skip")},
		message.Field{Name: "other", Value: text("")},
	).All() {
		if h.Set(name, value) == (name == "other") {
			t.Errorf("Set is wrong about %s", name)
		}
	}
	r, _ := mustParse(t, h, 0, noon)
	if r.Cron() != "30 2 * * *" || r.Zone() != "Asia/Tokyo" || r.Until() != 1_900_000_000*second || r.Missed() != MissedSkip || r.Every() != 0 {
		t.Errorf("got %s, with %v", r.Text(), r.Missed())
	}
}

func TestTheFirstRun(t *testing.T) {
	const hour, fraction = int64(time.Hour), 123_456
	hourly, everyHour := Headers{Cron: text("@hourly")}, Headers{Every: text("3600000")}
	for _, c := range []struct {
		name             string
		h                Headers
		start, now, want int64
	}{
		{"an expression is not due at the moment of its publish", hourly, 0, noon, noon + hour},
		{"nor just after it", hourly, 0, noon + fraction, noon + hour},
		{"but just before", hourly, 0, noon - fraction, noon},
		{"its start may be its first run", hourly, noon + 5*hour, noon, noon + 5*hour},
		{"or come before that", hourly, noon + 5*hour + millisecond, noon, noon + 6*hour},
		{"a start that has passed brings no runs", hourly, noon - 5*hour, noon + 1, noon + hour},
		{"an interval counts from the publish", everyHour, 0, noon + fraction, noon + hour},
		{"or begins at its start", everyHour, noon + second, noon, noon + second},
		{"which may be now", everyHour, noon + fraction, noon + fraction, noon},
		{"or have passed", everyHour, noon - 5*hour + second, noon, noon + second},
	} {
		if _, first := mustParse(t, c.h, c.start, c.now); first != c.want {
			t.Errorf("%s: it is %v off", c.name, time.Duration(first-c.want))
		}
	}
}

// FuzzParse wants a refusal, or a rule that goes forward and can be stored.
func FuzzParse(f *testing.F) {
	f.Add("30 2 * * *", "", "Europe/Berlin", "", "all", uint32(0))
	f.Add("*/7 5-1 22-2 L-3,29 FEB-apr/2 5-7", "", "Australia/Lord_Howe", "4102444800000", "", uint32(1<<31))
	f.Add("", "1500.7", "", "1900000000000", "skip", uint32(77))
	f.Add("TZ=Local @every 1s", "", "", "", "", uint32(0))
	f.Fuzz(func(t *testing.T, cron, every, zone, until, missed string, later uint32) {
		var h Headers
		for name, value := range map[string]string{CronHeader: cron, EveryHeader: every, ZoneHeader: zone, UntilHeader: until, MissedHeader: missed} {
			if value != "" {
				h.Set(name, text(value))
			}
		}
		now := noon + int64(later)*second
		r, first, err := Parse(h, 0, now)
		if err != nil && (!errors.Is(err, fault.Precondition) || !strings.Contains(err.Error(), "'x-schedule-")) {
			t.Fatalf("the refusal names no header: %v", err)
		}
		if !r.Recurs() {
			return
		}
		stored, rest, err := Decode(string(r.Append(nil)) + "rest")
		if err != nil || rest != "rest" || !stored.Equal(r) || stored.Text() != r.Text() {
			t.Fatalf("%s comes back as %+v, %q, %v", r.Text(), stored, rest, err)
		}
		previous := now
		for _, at := range stored.Upcoming(first, 4) {
			latest, _ := stored.Latest(at)
			before, hasBefore := stored.Latest(at - 1)
			if at <= previous || latest != at || hasBefore != (at != first) || hasBefore && before != previous {
				t.Fatalf("%s runs at %d after %d, and finds %d and %d when it looks back", r.Text(), at, previous, latest, before)
			}
			previous = at
		}
	})
}

func FuzzDecode(f *testing.F) {
	for _, h := range []Headers{{Cron: daily, Zone: text("Asia/Tokyo")}, {Every: message.Int(1000), Until: millisOf(2 * noon)}} {
		r, _ := mustParse(f, h, 0, noon)
		encoded := string(r.Append(nil))
		for end := range len(encoded) {
			if _, _, err := Decode(encoded[:end]); err == nil {
				f.Errorf("%d bytes of %q are taken for a rule", end, encoded)
			}
		}
		f.Add(encoded)
	}
	f.Fuzz(func(t *testing.T, encoded string) {
		r, _, err := Decode(encoded)
		if err != nil {
			return
		}
		if next, ok := r.Next(noon); ok && next <= noon || r.Text() == "" || r.Missed().String() == "" {
			t.Fatalf("%s goes back to %d", r.Text(), next)
		}
	})
}
