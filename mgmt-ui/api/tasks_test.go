package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// slowMove takes one message, and another each time that the test moves the clock by a second.
const slowMove = `{"all":true,"to":{"queue":"p"},"rate":1,"background":true}`

// startTask returns the path of a new task.
func (r *rig) startTask(user, line, body string) string {
	r.t.Helper()
	return "tasks/%2F/" + r.as(user, line, body).is(202).text("id")
}

// awaitTask waits until a task holds some JSON.
func (r *rig) awaitTask(path, want string) reply {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		got := r.get(path)
		if holds(parse(r.t, got.Body.String()), parse(r.t, want)) {
			return got
		} else if time.Now().After(deadline) {
			r.t.Fatalf("got %s, want %s", got.Body, want)
		}
	}
}

func (r *rig) addWorker(name string, tag string) {
	r.addUser(name, tag)
	r.do(201, "PUT permissions/%2F/"+name, everyRight)
}

func TestATaskShowsItsProgressAndIsListedForAnHour(t *testing.T) {
	r := newBacklog(t, 2)
	r.get("tasks/%2F").exactly(`[]`)
	task := r.startTask(access.Guest, moveLine, slowMove)
	r.awaitTask(task, `{"vhost":"/","queue":"q","action":"move","user":"guest","state":"running","started_at":"2030-01-01T00:00:00.000Z","total":2,"done":1}`)
	equal(t, r.broker.TaskCounts(), broker.TaskCounts{broker.TaskRunning: 1})
	r.advance(time.Second)
	r.awaitTask(task, `{"state":"done","ended_at":"2030-01-01T00:00:01.000Z","scanned":2,"done":2,"skipped":0}`)
	r.finds("p", "", "0 1")
	r.do(204, "DELETE "+task)
	r.advance(time.Hour)
	r.get("tasks/%2F").has(`[{"state":"done"}]`)
	r.advance(time.Second)
	r.do(404, "GET "+task)
	equal(t, r.broker.TaskCounts(), broker.TaskCounts{broker.TaskDone: 1})
	equal(t, r.broker.Shares().Calls.Held(), 0)
}

func TestARequestThatCannotBeginMakesNoTask(t *testing.T) {
	r := newBacklog(t, 1)
	r.do(404, "POST queues/%2F/missing/messages/move", slowMove)
	r.do(404, moveLine, `{"all":true,"to":{"queue":"missing"},"background":true}`)
	r.do(400, retryLine, `{"all":true,"state":"held","background":true}`)
	r.get("tasks/%2F").exactly(`[]`)
	equal(t, r.broker.TaskCounts(), broker.TaskCounts{})
	equal(t, r.broker.Shares().Calls.Held(), 0)
}

func TestATaskThatIsCutShortLosesNothing(t *testing.T) {
	for _, row := range []struct {
		cut        func(r *rig, task string)
		state, why string
	}{
		{func(r *rig, task string) { r.do(204, "DELETE "+task) }, "cancelled", ""},
		{func(r *rig, _ string) { r.broker.BeginStop() }, "failed", "the broker is stopping"},
		{func(r *rig, _ string) { r.do(204, "DELETE users/worker") }, "failed", "refused"},
		{func(r *rig, _ string) {
			r.do(204, "PUT permissions/%2F/worker", `{"configure":"","write":"","read":".*"}`)
		}, "failed", "refused"},
	} {
		r := newBacklog(t, 3)
		r.addWorker("worker", access.Management)
		task := r.startTask("worker", moveLine, slowMove)
		r.awaitTask(task, `{"done":1}`)
		row.cut(r, task)
		r.advance(time.Second)
		got := r.awaitTask(task, fmt.Sprintf(`{"state":%q,"done":1}`, row.state)).text("error")
		if !strings.Contains(got, row.why) || (got == "") != (row.why == "") {
			t.Errorf("the error is %q, want one with %q", got, row.why)
		}
		r.finds("p", "", "0")
		r.finds("q", "", "1 2")
	}
}

func TestATaskFailsWhenEitherQueueIsDeleted(t *testing.T) {
	for _, queue := range []string{"p", "q"} {
		r := newBacklog(t, 3)
		task := r.startTask(access.Guest, moveLine, slowMove)
		r.awaitTask(task, `{"done":1}`)
		r.do(204, "DELETE queues/%2F/"+queue)
		r.advance(time.Second)
		if why := r.awaitTask(task, `{"state":"failed","done":1}`).text("error"); !strings.Contains(why, "'"+queue+"'") {
			t.Errorf("the error does not name %s: %s", queue, why)
		}
	}
}

func TestAMoveInTheBackgroundWaitsForAnAlarm(t *testing.T) {
	r := newBacklog(t, 3)
	r.alarm.Set(alarm.Disk, true)
	task := r.startTask(access.Guest, moveLine, `{"all":true,"to":{"queue":"p"},"background":true}`)
	r.awaitTask(task, `{"state":"running","paused":true,"done":0}`)
	r.alarm.Set(alarm.Disk, false)
	r.awaitTask(task, `{"state":"done","done":3}`)
	r.get(task + "?columns=paused").exactly(`{}`)
}

func TestWhoSeesAndCancelsATask(t *testing.T) {
	r := newBacklog(t, 3)
	r.addWorker("owner", access.Management)
	r.addWorker("colleague", access.Management)
	r.addWorker("watcher", access.Monitoring)
	task := r.startTask("owner", moveLine, slowMove)
	r.as("colleague", "GET tasks/%2F").exactly(`[]`)
	r.as("colleague", "GET "+task).is(404)
	r.as("colleague", "DELETE "+task).is(404)
	r.as("watcher", "DELETE "+task).is(401)
	r.as("watcher", "GET tasks/%2F").has(`[{"user":"owner","state":"running"}]`)
	r.do(201, "PUT vhosts/v")
	r.do(404, "DELETE "+strings.Replace(task, "%2F", "v", 1))
	r.do(204, "DELETE "+task)
	r.as("owner", "GET "+task).has(`{"state":"cancelled"}`)

	r.startTask("owner", moveLine, slowMove)
	r.do(204, "DELETE vhosts/%2F")
	r.do(201, "PUT vhosts/%2F")
	r.get("tasks/%2F").exactly(`[]`)
}

func TestTasksAreLimitedInNumberAndMemory(t *testing.T) {
	const users, each = 4, 16
	r := newBacklog(t, 1)
	r.alarm.Set(alarm.Disk, true) // so that none of them ends
	var last string
	for n := range users {
		user := fmt.Sprint("user", n)
		r.addWorker(user, access.Management)
		for range each {
			last = r.startTask(user, moveLine, slowMove)
		}
		r.as(user, moveLine, slowMove).is(503).says("user '" + user + "' has 16 tasks")
	}
	r.do(503, moveLine, slowMove).says("the broker has 64 tasks")
	r.do(204, "DELETE "+last)
	calls := &r.broker.Shares().Calls
	calls.Charge(calls.Limit / 2)
	r.do(503, moveLine, slowMove).says("no memory for another task")
	calls.Refund(calls.Limit / 2)
	r.startTask(access.Guest, moveLine, slowMove)
}

func TestABusyUserPushesOutOnlyTheirOwnEndedTasks(t *testing.T) {
	const kept, none = 256, `{"ids":[],"background":true}`
	r := newBacklog(t, 0)
	r.addWorker("rare", access.Management)
	rare := r.startTask("rare", deleteLine, none)
	r.awaitTask(rare, `{"state":"done"}`)
	var busy []string
	for n := range kept {
		busy = append(busy, r.startTask(access.Guest, deleteLine, none))
		r.do(204, "DELETE "+busy[n]) // which waits for its end
	}
	equal(t, len(r.broker.Tasks("/")), kept)
	r.get(rare)
	r.do(404, "GET "+busy[0])
}
