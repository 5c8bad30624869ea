package client

import (
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const scheduledAt = "x-scheduled-at"

// Recurrence makes a [Message] a series: the broker routes a copy of it at each
// time that Cron or Every gives, until [Client.CancelMatching] ends it. Set one of
// the two. The first run is at the next such time, and not before the message's
// Delay or DeliverAt.
//
// Publishing the same recurrence under the same name changes the message, and
// leaves the next run where it was. So every replica of a service may publish it
// at each start.
type Recurrence struct {
	// Cron has five fields, such as "30 2 * * *", or six with the seconds first, or is "@daily" or the like.
	Cron string
	// Every is the time between runs, a second or more. Runs do not drift.
	Every time.Duration
	// Zone is the IANA time zone in which Cron is read, such as "Europe/Berlin". The default is UTC.
	Zone string
	// Until, unless zero, is the time after which there is no run.
	Until time.Time
	// Missed is [MissedLatest] unless it is set.
	Missed Missed
}

// Missed says what becomes of the runs that fall due while the broker is down or their series is paused.
type Missed string

// These are the values of [Recurrence.Missed].
const (
	// MissedLatest makes up for the last of them.
	MissedLatest Missed = "latest"
	// MissedAll makes up for each, up to the broker's limit.
	MissedAll Missed = "all"
	// MissedSkip makes up for none.
	MissedSkip Missed = "skip"
)

func (r Recurrence) isZero() bool {
	return r.Cron == "" && r.Every == 0 && r.Zone == "" && r.Until.IsZero() && r.Missed == ""
}

// encodeSchedule adds the headers of the name and the recurrence, and returns a bound on
// their size. The broker judges their values, and its refusal names the header.
func (m *Message) encodeSchedule(headers amqp.Table) (size int, err error) {
	r := m.Recurrence
	if m.Name == "" {
		if m.KeepExisting || !r.isZero() {
			return 0, errors.New("a message with KeepExisting or a Recurrence needs a Name")
		}
		return 0, nil
	}
	if err := checkNames("Name", m.Name, "Cron", r.Cron, "Zone", r.Zone, "Missed", string(r.Missed)); err != nil {
		return 0, err
	}
	set := func(given bool, header string, value any) {
		if given {
			headers[header], size = value, size+2*maxShortString
		}
	}
	set(true, "x-schedule-name", m.Name)
	set(m.KeepExisting, "x-schedule-mode", "keep")
	set(r.Cron != "", "x-schedule-cron", r.Cron)
	set(r.Every != 0, "x-schedule-every", milliseconds(r.Every))
	set(r.Zone != "", "x-schedule-zone", r.Zone)
	set(!r.Until.IsZero(), "x-schedule-until", r.Until.UnixMilli())
	set(r.Missed != "", "x-schedule-missed", string(r.Missed))
	return size, nil
}

// nominalTime is zero for a message that is not a run of a series.
func nominalTime(headers map[string]any) time.Time {
	if ms, isRun := headers[scheduledAt].(int64); isRun {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}
