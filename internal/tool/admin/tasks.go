package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// The waits between looks at a task double, so a small one ends at once and a large one costs few calls.
const firstTaskWait, longestTaskWait = 5 * time.Millisecond, 250 * time.Millisecond

var errTooOld = errors.New("the broker is too old for this, or is not CairnMQ")

// task is work on a queue's messages that the broker does in the background.
type task struct {
	ID, Queue, Action, User, State, Error string
	StartedAt                             string `json:"started_at"`
	Total, Scanned, Done                  int64
	// Paused is set while a task that runs waits for an alarm to clear.
	Paused bool
	skips
}

func (t task) isRunning() bool { return t.State == "running" }

func (t task) state() string {
	if t.Paused {
		return "paused:alarm"
	}
	return t.State
}

func (t task) counts(a action) string {
	if t.Paused {
		return fmt.Sprintf("%d %s, waiting for an alarm to clear", t.Done, a.past)
	}
	return fmt.Sprintf("%d %s, %d skipped", t.Done, a.past, t.Skipped)
}

// fraction is how near the task is to the first of its ends: its last message, its last id, or its limit.
func (t task) fraction(which Selection) float64 {
	fraction := float64(t.Scanned) / float64(max(t.Total, 1))
	if len(which.IDs) > 0 {
		fraction = max(fraction, float64(t.Done+t.Skipped)/float64(len(which.IDs)))
	}
	if which.Limit != nil {
		fraction = max(fraction, float64(t.Done)/float64(*which.Limit))
	}
	return fraction
}

func (c *Console) taskRoute(method string, id ...string) request {
	return route(method, append([]string{"tasks", c.VHost}, id...)...)
}

// requireTasks tells a broker from one of an earlier release. Tasks came together with names,
// series and filters, which such a broker would ignore: it would deliver at once, or cancel too much.
func (c *Console) requireTasks(ctx context.Context) error {
	err := c.call(ctx, c.taskRoute(http.MethodGet), nil)
	if !refusedWith(err, http.StatusNotFound) {
		return err
	}
	// What is missing may be the vhost.
	if err := c.call(ctx, c.inScope(http.MethodGet, "queues").where("page", 1).where("page_size", 1), nil); err != nil {
		return err
	}
	return errTooOld
}

// runTask starts a task and follows it to its end. If ctx ends first, it cancels the task.
func (c *Console) runTask(ctx context.Context, a action, which Selection, start request) error {
	// An interrupt must not cut off the answer that has the id, or the task could not be cancelled.
	var document json.RawMessage
	if err := c.call(context.WithoutCancel(ctx), start, &document); err != nil {
		return err
	}
	var t task
	if err := decode(document, &t); err != nil {
		return err
	}
	if which.Background {
		return c.report(document, "Started task %s.", t.ID)
	}
	t, err := c.follow(ctx, a, which, t)
	if err != nil {
		return err
	}
	// A script gets what the API answers without a task.
	result := object{a.past: t.Done, "skipped": t.Skipped}
	if len(t.Causes) > 0 {
		result["skipped_because"] = t.Causes
	}
	answer, _ := json.Marshal(result) // it came from JSON
	err = c.reportDone(answer, a, t.Done, t.skips)
	switch t.State {
	case "cancelled":
		return errors.Join(errors.New("cancelled: the other messages are where they were"), err)
	case "failed":
		return errors.Join(errors.New(harmless(t.Error)), err)
	}
	return err
}

// follow shows a task's progress, and returns it once it has ended.
func (c *Console) follow(ctx context.Context, a action, which Selection, t task) (task, error) {
	bar := c.newProgressBar()
	defer bar.clear()
	interrupted, lasting := ctx.Done(), context.WithoutCancel(ctx)
	for wait := firstTaskWait; t.isRunning(); wait = min(2*wait, longestTaskWait) {
		select {
		case <-interrupted:
			interrupted, wait = nil, firstTaskWait
			if err := c.call(lasting, c.taskRoute(http.MethodDelete, t.ID), nil); err != nil {
				return t, t.lost(a, err)
			}
		case <-time.After(wait):
		}
		var latest task // a new one, since the answer leaves out what is false
		if err := c.call(lasting, c.taskRoute(http.MethodGet, t.ID), &latest); err != nil {
			return t, t.lost(a, err)
		}
		t = latest
		if t.isRunning() {
			bar.show(a.doing, t.fraction(which), t.counts(a))
		}
	}
	return t, nil
}

// lost explains a failure to reach a task that was running.
func (t task) lost(a action, cause error) error {
	if refusedWith(cause, http.StatusNotFound) {
		return fmt.Errorf("the task ended with a restart or a change of leader, having %s at least %d and lost nothing: run the command again for the rest", a.past, t.Done)
	}
	return fmt.Errorf("task %s had %s %d, and 'cairnmq tasks' shows if it still runs: %w", harmless(t.ID), a.past, t.Done, cause)
}

// ListTasks prints the tasks that run, and those that have ended lately.
func (c *Console) ListTasks(ctx context.Context) error {
	header := row{"ID", "ACTION", "QUEUE", "USER", "STATE", "STARTED", "SCANNED", "TOTAL", "DONE", "SKIPPED", "ERROR"}
	return list(c, c.whole(ctx, c.taskRoute(http.MethodGet)), header, func(t task) row {
		return row{t.ID, t.Action, t.Queue, t.User, t.state(), t.StartedAt, t.Scanned, t.Total, t.Done, t.Skipped, t.Error}
	})
}

// CancelTask stops a task. What it has done stays done.
func (c *Console) CancelTask(ctx context.Context, id string) error {
	return c.change(ctx, c.taskRoute(http.MethodDelete, id), "Task %s runs no more.", id)
}
