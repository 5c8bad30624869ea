package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
)

// Selection says which messages of a queue to act on, and how.
type Selection struct {
	Queue  string
	IDs    []string
	Filter Filter
	All    bool
	// State is the action's default if it is nil.
	State *string
	// Rate is in messages a second.
	Limit, Rate *uint
	DryRun      bool
	// Background leaves the task running, in place of waiting for it.
	Background bool
}

// action is something that the broker does to a selection.
type action struct {
	// name is the API's and the command's, and past the key of the count in the answer.
	name, doing, past string
	path              []string
}

var (
	deleting  = action{"delete", "Deleting", "deleted", []string{"messages", "delete"}}
	moving    = action{"move", "Moving", "moved", []string{"messages", "move"}}
	retrying  = action{"retry", "Retrying", "retried", []string{"messages", "retry"}}
	replaying = action{"replay", "Replaying", "replayed", []string{"replay"}}
)

// body returns the keys that all actions have.
func (s Selection) body() (object, error) {
	filter, err := s.Filter.object()
	if err != nil {
		return nil, err
	}
	if s.DryRun && s.Background {
		return nil, errors.New("give --dry-run or --background, not both")
	}
	body := object{}
	for key, number := range map[string]*uint{"limit": s.Limit, "rate": s.Rate} {
		switch {
		case number == nil:
		case *number == 0:
			return nil, fmt.Errorf("%s must be above zero: leave it out to have none", flagOf(key))
		default:
			body[key] = *number
		}
	}
	if len(s.IDs) > 0 {
		body["ids"] = s.IDs
	}
	if len(filter) > 0 {
		body["filter"] = filter
	}
	return body, addTexts(body, map[string]*string{"state": s.State})
}

// Delete removes messages from a queue. It is an error if any is skipped.
func (c *Console) Delete(ctx context.Context, which Selection) error {
	return c.actOnChosen(ctx, deleting, which, nil)
}

// Retry ends the back-off of messages. It is an error if any is skipped.
func (c *Console) Retry(ctx context.Context, which Selection) error {
	return c.actOnChosen(ctx, retrying, which, nil)
}

// Target is where messages are moved to: a queue, or an exchange. Without a Key, each keeps its own.
type Target struct{ Queue, Exchange, Key *string }

// Move takes messages out of a queue and publishes them. It is an error if any is skipped.
func (c *Console) Move(ctx context.Context, which Selection, to Target) error {
	if (to.Queue == nil) == (to.Exchange == nil) || to.Queue != nil && to.Key != nil {
		return errors.New("give either --to QUEUE, or --to-exchange NAME with an optional --to-key")
	}
	if to.Queue != nil && *to.Queue == "" || to.Exchange != nil && *to.Exchange == "" {
		return errors.New("the name after --to or --to-exchange is empty")
	}
	target := object{}
	err := addTexts(target, map[string]*string{"queue": to.Queue, "exchange": to.Exchange, "routing_key": to.Key})
	if err != nil {
		return err
	}
	return c.actOnChosen(ctx, moving, which, object{"to": target})
}

// actOnChosen is for the actions that take all messages only when they are told to.
func (c *Console) actOnChosen(ctx context.Context, a action, which Selection, more object) error {
	body, err := which.body()
	if err != nil {
		return err
	}
	byIDs, byFilter := body["ids"] != nil, body["filter"] != nil
	switch {
	case !byIDs && !byFilter && !which.All:
		return fmt.Errorf("say which messages to %s: give ids from peek, a filter such as --message-id, or --all", a.name)
	case byIDs && byFilter || which.All && (byIDs || byFilter):
		return errors.New("give only one of ids, filters and --all")
	case which.All:
		body["all"] = true
	}
	maps.Copy(body, more)
	if err := c.requireTasks(ctx); err != nil {
		return err
	}
	return c.act(ctx, a, which, body)
}

// Replay sends dead letters back to the queues where they died: all, unless the
// selection picks some. It is an error if any is skipped.
func (c *Console) Replay(ctx context.Context, which Selection, trustXDeath bool) error {
	reason := which.Filter.Reason
	which.Filter.Reason = nil
	body, err := which.body()
	if err != nil {
		return err
	}
	if reason != nil {
		body["reason"] = *reason // outside the filter, where every release knows it
	}
	if trustXDeath {
		body["trust_x_death"] = true
	}
	err = c.requireTasks(ctx)
	if errors.Is(err, errTooOld) && body["filter"] == nil && !trustXDeath && which.Rate == nil && !which.DryRun && !which.Background {
		return c.actAtOnce(ctx, replaying, which, body)
	} else if err != nil {
		return err
	}
	return c.act(ctx, replaying, which, body)
}

func (c *Console) act(ctx context.Context, a action, which Selection, body object) error {
	if which.DryRun {
		body["dry_run"] = true
		return c.actAtOnce(ctx, a, which, body)
	}
	body["background"] = true
	return c.runTask(ctx, a, which, c.queueRoute(http.MethodPost, which.Queue, a.path...).with(body))
}

// actAtOnce does without a task, and so knows of no progress.
func (c *Console) actAtOnce(ctx context.Context, a action, which Selection, body object) error {
	status := a.doing
	if which.DryRun {
		status = "Counting"
	}
	answer, _, err := c.await(ctx, c.queueRoute(http.MethodPost, which.Queue, a.path...).with(body), doing(status))
	if err != nil {
		return err
	}
	var result struct {
		Deleted, Moved, Retried, Replayed int64
		skips
	}
	if err := decode(answer, &result); err != nil {
		return err
	}
	count := result.Deleted + result.Moved + result.Retried + result.Replayed // an answer has one of them
	if !which.DryRun {
		return c.reportDone(answer, a, count, result.skips)
	}
	if result.Skipped > 0 {
		return c.report(answer, "Would %s %d, and %s. Nothing was changed.", a.name, count, result.inWords("skip"))
	}
	return c.report(answer, "Would %s %d. Nothing was changed.", a.name, count)
}

func (c *Console) reportDone(answer []byte, a action, count int64, left skips) error {
	if err := c.report(answer, "%s%s %d.", strings.ToUpper(a.past[:1]), a.past[1:], count); err != nil || left.Skipped == 0 {
		return err
	}
	return errors.New(harmless(left.inWords("skipped")))
}

// skips are the messages that an action left where they were.
type skips struct {
	Skipped int64
	// Causes is empty if the broker is of an earlier release.
	Causes []object `json:"skipped_because"`
}

func (s skips) inWords(verb string) string {
	if len(s.Causes) == 0 {
		return fmt.Sprintf("%s %d: not found, not a dead letter, or its queue is full or gone", verb, s.Skipped)
	}
	var lines []string
	for _, cause := range s.Causes {
		lines = append(lines, fmt.Sprintf("%s %v: %v", verb, cause["count"], cause["text"]))
	}
	return strings.Join(lines, "; ")
}
