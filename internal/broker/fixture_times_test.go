package broker

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

func toTimed(body string, headers ...any) message.Message {
	return message.New("", "timed", withHeaders(headers...), body)
}

// furnishTimes stores the names and series that format 2 has added. They are due after all else in a fixture.
func (r *rig) furnishTimes() {
	r.declare("timed")
	r.send(toTimed("reminder", "x-schedule-name", "moved", "x-deliver-in", millis(30*time.Hour)),
		toTimed("run", "x-schedule-name", "nightly", "x-schedule-cron", "30 23 * * *", "x-schedule-zone", "Europe/Berlin", "x-schedule-missed", "all"))
}

// wantTimesWhole looks for all that furnishTimes put in, and for the time that a message entered its queue.
func (r *rig) wantTimesWhole() {
	if entered := r.browse("copy", 1)[0].EnteredAt; entered != startOfTests.UnixNano() {
		r.t.Errorf("a message entered its queue at %v", time.Unix(0, entered))
	}
	r.send(toTimed("replacement", "x-schedule-name", "moved", "x-deliver-in", millis(40*time.Hour)))
	r.advance(24 * time.Hour)
	run := r.wantNext("timed", "run")
	if at, _ := run.Message.Headers().Get(schedule.ScheduledAtHeader).Int(); at != startOfTests.Add(22*time.Hour+30*time.Minute).UnixMilli() {
		r.t.Errorf("the first run is for %v", time.UnixMilli(at))
	}
	r.advance(24 * time.Hour)
	r.wantDrained("timed", "replacement", "run")
}
