package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	"github.com/cairnmq/cairnmq/queue"
)

// Delete, move, retry and replay pick their messages in the same way, and may each run as a task.
// Their bodies refuse an unknown key, since a misspelt one would pick more than was meant.

// minRate bounds the wait between two messages, during which a lost right or a deleted queue goes unnoticed.
const minRate = 0.01

// selection is the keys that all four take.
type selection struct {
	IDs        []string       `json:"ids"`
	Filter     *messageFilter `json:"filter"`
	Limit      *integer       `json:"limit"`
	Rate       *float64       `json:"rate" jsonschema:"the most messages in a second"`
	DryRun     flag           `json:"dry_run"`
	Background flag           `json:"background" jsonschema:"answer 202 at once, with a task"`
}

// check takes care that a request for none does not become one for all, which a limit of 0 or nil ids are to the broker.
func (s selection) check() (which broker.Selection, err error) {
	which.DryRun = bool(s.DryRun)
	switch {
	case s.Limit != nil && *s.Limit < 1:
		return which, invalid("limit must be 1 or more; leave it out to have none")
	case s.Rate != nil && *s.Rate < minRate:
		return which, invalid("rate must be %v or more; leave it out to have none", minRate)
	case bool(s.DryRun && s.Background):
		return which, invalid("give dry_run or background, not both")
	}
	if s.Limit != nil {
		which.Limit = int(*s.Limit)
	}
	if s.Rate != nil {
		which.Rate = *s.Rate
	}
	if s.IDs != nil {
		which.Positions = make([]queue.Position, len(s.IDs))
	}
	for i, id := range s.IDs {
		which.Positions[i], err = queue.ParsePosition(id)
		if err != nil {
			return which, err
		}
	}
	if s.Filter != nil {
		which.Filter, err = s.Filter.check()
	}
	return which, err
}

// action is something that can be done to a selection.
type action struct {
	name, past string
	// heedsAlarm is set if an alarm stops it, as it does a publisher.
	heedsAlarm bool
	run        func(broker.Backlog, context.Context, string, broker.Selection) (broker.Outcome, error)
}

// outcomeOrTask is the reply to an action: its outcome, or with 202 the task that has begun.
type outcomeOrTask[View any] struct {
	outcome View
	task    *taskView
}

// mayBeTask is any outcomeOrTask.
type mayBeTask interface {
	parts() (outcome any, task *taskView)
}

func (r outcomeOrTask[View]) parts() (any, *taskView) { return r.outcome, r.task }

func perform[View any](c *call, a action, which broker.Selection, background flag, view func(done int, _ skips) View) (reply outcomeOrTask[View], _ error) {
	session, err := c.session()
	if err := cmp.Or(err, c.takeOnly(nil)); err != nil {
		return reply, err
	}
	if a.heedsAlarm {
		which.Alarm = c.options.Alarm
	}
	name := c.path("queue")
	if background {
		reply.task, err = c.startTask(session, a, name, which)
		return reply, err
	}
	if err := c.admitAction(a, which); err != nil {
		return reply, err
	}
	ctx, cancel := c.untilStop()
	defer cancel()
	outcome, err := a.run(session.Backlog, ctx, name, which)
	if errors.Is(err, context.Canceled) && c.request.Context().Err() == nil {
		err = refusal{http.StatusServiceUnavailable, "service_unavailable", fmt.Sprintf("The broker is stopping; %d had been %s by then", outcome.Done, a.past)}
	}
	if outcome.Done > 0 && !which.DryRun {
		c.logChange().Int(a.past, outcome.Done).Msg("management request")
		if err != nil {
			err = fmt.Errorf("%w; %d had been %s by then", err, outcome.Done, a.past)
		}
	}
	reply.outcome = view(outcome.Done, viewSkips(outcome))
	return reply, err
}

// untilStop returns the request's context, which also ends when the broker begins to stop. Work at a rate would otherwise hold that up.
func (c *call) untilStop() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(c.request.Context())
	go func() {
		defer cancel()
		select {
		case <-c.broker.Stopping():
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// admitAction is for one whose caller waits. It is refused during an alarm, as a publish is, whereas a task would pause.
func (c *call) admitAction(a action, which broker.Selection) error {
	if blocked := front.AdmitPublisher(c.options.Alarm); blocked != nil && a.heedsAlarm && !which.DryRun {
		return refusal{http.StatusServiceUnavailable, "service_unavailable", "The broker is " + blocked.Reason + " and moves no messages: try again later"}
	}
	if which.Rate != 0 && !which.DryRun {
		return c.reserved.resizeForLong(c.reserved.bytes + scanCost)
	}
	return c.reserve(scanCost)
}
