package api

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// Tasks follow the rules of connections: a user sees and ends their own, a monitoring user sees all, and an administrator ends any.

type taskView struct {
	ID        string `json:"id"`
	VHost     string `json:"vhost"`
	Queue     string `json:"queue"`
	Action    string `json:"action" jsonschema:"delete, move, retry or replay"`
	User      string `json:"user"`
	State     string `json:"state" jsonschema:"running, done, cancelled or failed"`
	Paused    bool   `json:"paused,omitempty" jsonschema:"set while it waits for an alarm to clear"`
	StartedAt string `json:"started_at"`
	EndedAt   string `json:"ended_at,omitempty"`
	Total     int    `json:"total" jsonschema:"the messages in the chosen state at the start"`
	Scanned   int    `json:"scanned"`
	Done      int    `json:"done"`
	skips
	Error string `json:"error,omitempty"`
}

func viewTask(t broker.TaskInfo) taskView {
	view := taskView{
		ID: t.ID, VHost: t.VHost, Queue: t.Queue, Action: t.Action, User: t.User, State: string(t.State), Paused: t.Progress.Paused,
		StartedAt: timeOf(t.StartedAt.UnixNano()), Total: t.Progress.Total, Scanned: t.Progress.Scanned, Done: t.Progress.Done, skips: viewSkips(t.Progress),
		Error: t.Failure(),
	}
	if t.State != broker.TaskRunning {
		view.EndedAt = timeOf(t.EndedAt.UnixNano())
	}
	return view
}

// startTask must not let the task keep the call, which ends long before it.
func (c *call) startTask(session *broker.Session, a action, queue string, which broker.Selection) (*taskView, error) {
	// What the call holds for its body covers the texts of the filter. The ids are there twice, since the broker sorts a copy.
	weight := c.reserved.bytes + 2*sizeOf(which.Positions)
	started, err := session.StartTask(broker.Task{
		Queue: queue, Action: a.name, Weight: weight,
		Run: func(ctx context.Context, report func(broker.Outcome)) (broker.Outcome, error) {
			which.Progress = report
			return a.run(session.Backlog, ctx, queue, which)
		},
	})
	if errors.Is(err, broker.ErrNoRoom) {
		return nil, refusal{http.StatusServiceUnavailable, "too_many_tasks", err.Error()}
	}
	if err != nil {
		return nil, err
	}
	c.logChange().Str("task", started.ID).Msg("management request")
	return new(viewTask(started)), nil
}

func listTasks(c *call) ([]taskView, error) {
	return convert(keep(c.broker.Tasks(c.vhost), func(t broker.TaskInfo) bool { return c.mayWatch(t.Owner) }), viewTask), nil
}

func (c *call) task() (broker.TaskInfo, error) {
	all := c.broker.Tasks(c.vhost)
	i := slices.IndexFunc(all, func(t broker.TaskInfo) bool { return t.ID == c.path("id") && c.mayWatch(t.Owner) })
	if i < 0 {
		return broker.TaskInfo{}, errNotFound
	}
	return all[i], nil
}

func getTask(c *call) (taskView, error) {
	task, err := c.task()
	return viewTask(task), err
}

func cancelTask(c *call) (done, error) {
	task, err := c.task()
	if err == nil && task.Owner != c.user.ID() {
		err = requireTag(c.user, access.Administrator)
	}
	if err != nil {
		return done{}, err
	}
	c.audit("task.cancel", task.Queue)
	return done{}, c.broker.CancelTask(c.request.Context(), task.ID)
}
