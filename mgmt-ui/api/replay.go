package api

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

type replayRequest struct {
	Limit  *integer `json:"limit"`
	IDs    []string `json:"ids"`
	Reason string   `json:"reason" jsonschema:"rejected, expired, maxlen or delivery_limit"`
}

// UnmarshalJSON refuses an unknown key: a misspelt one would replay everything.
func (r *replayRequest) UnmarshalJSON(text []byte) error {
	type plain replayRequest
	return decodeStrictly(text, (*plain)(r))
}

type replayOutcome struct {
	Replayed int `json:"replayed"`
	Skipped  int `json:"skipped"`
	// Causes has the commonest first.
	Causes []skipCause `json:"skipped_because,omitempty"`
}

type skipCause struct {
	Cause string `json:"cause" jsonschema:"not_found, not_dead_letter, queue_missing, queue_is_stream or queue_full"`
	Queue string `json:"queue,omitempty"`
	Count int    `json:"count"`
	Text  string `json:"text"`
}

func viewSkip(skip broker.Skip, count int) skipCause {
	queue := "another queue"
	if skip.Queue != "" {
		queue = "queue '" + skip.Queue + "'"
	}
	return skipCause{string(skip.Cause), skip.Queue, count, map[broker.SkipCause]string{
		broker.SkipNotFound:      "not among the ready messages",
		broker.SkipNotDeadLetter: "not dead-lettered by the broker",
		broker.SkipQueueMissing:  queue + " no longer exists",
		broker.SkipQueueIsStream: queue + " is now a stream",
		broker.SkipQueueFull:     queue + " is full",
	}[skip.Cause]}
}

func viewReplayed(r broker.Outcome) replayOutcome {
	outcome := replayOutcome{Replayed: r.Done, Skipped: r.Skipped}
	for skip, count := range r.Skips {
		outcome.Causes = append(outcome.Causes, viewSkip(skip, count))
	}
	slices.SortFunc(outcome.Causes, func(a, b skipCause) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Text, b.Text)) })
	return outcome
}

// selection checks the request. To the broker a limit of 0 and nil ids mean all, so a request for none must not become either.
func (r replayRequest) selection() (which broker.Selection, err error) {
	which.Filter.Reason = dlx.Reason(r.Reason)
	if !slices.Contains([]dlx.Reason{"", dlx.Rejected, dlx.Expired, dlx.MaxLen, dlx.DeliveryLimit}, which.Filter.Reason) {
		return which, invalid("reason is %.40q, and must be rejected, expired, maxlen or delivery_limit", r.Reason)
	}
	if r.Limit != nil {
		which.Limit = int(*r.Limit)
		if which.Limit < 1 {
			return which, invalid("limit must be 1 or more; leave it out to replay all")
		}
	}
	if r.IDs != nil {
		which.Positions = make([]queue.Position, len(r.IDs))
	}
	for i, id := range r.IDs {
		which.Positions[i], err = queue.ParsePosition(id)
		if err != nil {
			return which, err
		}
	}
	return which, nil
}

func replay(c *call, request replayRequest) (replayOutcome, error) {
	session, sessionErr := c.session()
	which, err := request.selection()
	if err := cmp.Or(sessionErr, err); err != nil {
		return replayOutcome{}, err
	}
	outcome, err := session.Backlog.Replay(c.request.Context(), c.path("queue"), which)
	return viewReplayed(outcome), err
}
