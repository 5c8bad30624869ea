package api

import (
	"fmt"
	"testing"
	"time"
)

// waitingID returns the id that a named message has now.
func (r *rig) waitingID(name string) string {
	r.t.Helper()
	items := parse(r.t, r.get("scheduled/%2F?name="+name).Body.String()).(map[string]any)["items"].([]any)
	equal(r.t, len(items), 1)
	return items[0].(map[string]any)["id"].(string)
}

func (r *rig) steer(status int, name, action string, body ...string) reply {
	r.t.Helper()
	return r.do(status, "POST scheduled/%2F/"+r.waitingID(name)+"/"+action, body...)
}

func (r *rig) publishNamed(queue, name, payload, headers string) reply {
	r.t.Helper()
	return r.publish(queue, payload, fmt.Sprintf(`{"headers":{"x-schedule-name":%q,%s}}`, name, headers))
}

func TestASeriesIsListedInWordsWithItsNextRuns(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.publishNamed("q", "nightly", "sales", `"x-schedule-cron":"30 2 * * *","x-schedule-zone":"Europe/Berlin"`).has(`{"due_at":"2030-01-01T01:30:00.000Z"}`)
	r.publishNamed("gone", "hourly", "", `"x-schedule-every":3600000`).exactly(`{"routed":false}`)
	r.do(201, "PUT queues/%2F/gone")
	r.publishNamed("gone", "hourly", "", `"x-schedule-every":3600000,"x-schedule-missed":"all","x-schedule-until":1893470400000`)
	r.do(204, "DELETE queues/%2F/gone")
	r.advance(2 * time.Hour)

	r.get("scheduled/%2F?recurring=true").has(`{"total_count":2,"items":[
		{"name":"hourly","due_at":"2030-01-01T03:00:00.000Z","recurrence":{"every":3600000,"missed":"all","until":"2030-01-01T04:00:00.000Z",
			"next_runs":["2030-01-01T03:00:00.000Z","2030-01-01T04:00:00.000Z"],"runs":2,"runs_unroutable":2}},
		{"name":"nightly","payload":"sales","recurrence":{"cron":"30 2 * * *","zone":"Europe/Berlin","missed":"latest",
			"text":"At 02:30 every day (Europe/Berlin)","runs":1,"runs_unroutable":0,"next_runs":["2030-01-02T01:30:00.000Z",
			"2030-01-03T01:30:00.000Z","2030-01-04T01:30:00.000Z","2030-01-05T01:30:00.000Z","2030-01-06T01:30:00.000Z"]}}]}`)
	r.get("queues/%2F/q").has(`{"messages_ready":1,"messages_scheduled":1}`)
}

func TestASeriesIsPausedResumedRunAndMoved(t *testing.T) {
	const hourly = `"x-schedule-cron":"@hourly"`
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.publishNamed("q", "s", "", hourly)
	r.steer(200, "s", "pause").has(`{"due_at":"2030-01-01T01:00:00.000Z"}`)
	r.advance(150 * time.Minute)
	r.get("scheduled/%2F").has(`{"items":[{"due_at":"2030-01-01T01:00:00.000Z","recurrence":{"paused":"operator","runs":0,"next_runs":[
		"2030-01-01T03:00:00.000Z","2030-01-01T04:00:00.000Z","2030-01-01T05:00:00.000Z","2030-01-01T06:00:00.000Z","2030-01-01T07:00:00.000Z"]}}]}`)
	// A series that is paused past its time is due at no time.
	r.publishNamed("q", "s", "", hourly).exactly(`{"routed":true,"scheduled_id":"` + r.waitingID("s") + `"}`)

	r.steer(200, "s", "resume")
	r.advance(0)
	r.steer(204, "s", "run")
	r.steer(204, "s", "release")
	r.advance(0)
	r.get("queues/%2F/q/messages").has(`{"items":[{"properties":{"headers":{"x-scheduled-at":1893463200000}}},{},{}]}`)

	moved := r.steer(200, "s", "reschedule", `{"delay":60000}`).has(`{"due_at":"2030-01-01T02:31:00.000Z"}`).text("id")
	equal(t, moved, r.waitingID("s"))
	r.get("scheduled/%2F").has(`{"items":[{"recurrence":{"runs":3,"next_runs":["2030-01-01T02:31:00.000Z",
		"2030-01-01T04:00:00.000Z","2030-01-01T05:00:00.000Z","2030-01-01T06:00:00.000Z","2030-01-01T07:00:00.000Z"]}}]}`)
}

func TestASeriesShowsThatItsPublisherLacksTheRight(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	r.addUser("ann", "management")
	r.do(201, "PUT permissions/%2F/ann", everyRight)
	r.as("ann", "POST exchanges/%2F/amq.default/publish", `{"routing_key":"q","payload":"","properties":{"headers":{"x-schedule-name":"s","x-schedule-every":1000}}}`).is(200)
	id := r.waitingID("s")
	r.do(204, "PUT permissions/%2F/ann", `{"configure":"^$","write":"^$","read":".*"}`)
	r.get("scheduled/%2F").has(`{"items":[{"recurrence":{"paused":"permission"}}]}`)
	for _, action := range []string{"pause", "resume", "run", "reschedule"} {
		r.as("ann", "POST scheduled/%2F/"+id+"/"+action, `{"delay":1}`).is(401)
	}
	r.as("ann", "DELETE scheduled/%2F?name=s").exactly(`{"cancelled":0}`)
}

func TestAReminderIsKeptOrMovedButNotPaused(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q")
	id := r.publishNamed("q", "n", "first", `"x-deliver-in":9000`).text("scheduled_id")
	r.publishNamed("q", "n", "second", `"x-deliver-in":1000,"x-schedule-mode":"keep"`).
		exactly(`{"routed":true,"kept":true,"scheduled_id":"` + id + `","due_at":"2030-01-01T00:00:09.000Z"}`)
	for _, action := range []string{"pause", "resume", "run"} {
		r.steer(400, "n", action).says("does not recur")
	}
	for body, mention := range map[string]string{
		`{}`: "either", `{"delay":1,"due_at":"2030-01-02T00:00:00Z"}`: "either", `{"due_at":"tomorrow"}`: "'due_at' is", `{"delay":"1"}`: "'delay'",
		`{"delay":-1}`: "'delay' is", `{"delay":9223372036854775807}`: "'delay' is", `{"due_at":"9999-01-01T00:00:00Z"}`: "ten years",
	} {
		r.steer(400, "n", "reschedule", body).says(mention)
	}
	r.steer(200, "n", "reschedule", `{"due_at":"2030-01-01T02:00:00+01:00"}`).has(`{"due_at":"2030-01-01T01:00:00.000Z"}`)
	r.do(404, "POST scheduled/%2F/"+id+"/reschedule", `{"delay":1}`)
	r.advance(time.Minute)
	r.get("queues/%2F/q").has(`{"messages":0,"messages_scheduled":1}`)
	r.steer(200, "n", "reschedule", `{"due_at":"0001-01-01T00:00:00Z"}`).has(`{"due_at":"2030-01-01T00:01:00.000Z"}`)
	r.advance(0)
	r.get("queues/%2F/q/messages").has(`{"items":[{"payload":"first"}]}`)
}

func TestScheduledMessagesAreListedAndCancelledByFilters(t *testing.T) {
	r := newRig(t)
	for _, queue := range []string{"a", "b"} {
		r.do(201, "PUT queues/%2F/"+queue)
		r.publish(queue, "plain "+queue, `{"message_id":"m","headers":{"x-deliver-in":1000}}`)
		r.publishNamed(queue, "reminder", "reminder "+queue, `"x-deliver-in":2000`)
		r.publishNamed(queue, "series", "series "+queue, `"x-schedule-every":3000`)
	}
	for query, want := range map[string]string{
		"name=reminder":                 `{"payload":"reminder a"},{"payload":"reminder b"}`,
		"routing_key=b&recurring=false": `{"payload":"plain b"},{"payload":"reminder b"}`,
		"routing_key=a&search=m":        `{"payload":"plain a"}`,
		"name=series&recurring=false":   ``, "name=remind": ``, "routing_key=": ``,
	} {
		r.get("scheduled/%2F?" + query).has(`{"items":[` + want + `]}`)
	}
	id := r.publishNamed("a", "reminder", "", `"x-deliver-in":2000`).text("scheduled_id")
	r.get("scheduled/%2F?routing_key=b&search=" + id).has(`{"items":[]}`)

	for query, mention := range map[string]string{"title=series": "title", "recurring=yes": "true or false", "name=a&name=b": "once", "name=%zz&routing_key=a": "cannot read"} {
		r.do(400, "GET scheduled/%2F?"+query).says(mention)
		r.do(400, "DELETE scheduled/%2F?"+query).says(mention)
	}
	for _, query := range []string{"", "search=m", "limit=1&routing_key=a", "routing_key=a&name=", "exchange=amq.default&message_id=", "exchange=&routing_key=a"} {
		r.do(400, "DELETE scheduled/%2F?"+query)
	}
	r.get("scheduled/%2F").has(`{"total_count":6}`)

	for _, step := range []struct {
		query string
		want  int
	}{
		{"message_id=m&routing_key=a", 1}, {"message_id=m&routing_key=a", 0}, {"routing_key=", 0}, {"name=reminder&routing_key=b", 1},
		{"exchange=amq.topic&recurring=true", 0}, {"recurring=true", 2}, {"exchange=amq.default", 2},
	} {
		r.do(200, "DELETE scheduled/%2F?"+step.query).exactly(fmt.Sprintf(`{"cancelled":%d}`, step.want))
	}
	r.do(404, "DELETE scheduled/%2F?exchange=&message_id=m")
}
