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
}

// selection keeps a request that picks nothing from being taken for one that picks all.
func (r replayRequest) selection() (which broker.Replay, err error) {
	which.Reason = dlx.Reason(r.Reason)
	if !slices.Contains([]dlx.Reason{"", dlx.Rejected, dlx.Expired, dlx.MaxLen, dlx.DeliveryLimit}, which.Reason) {
		return which, invalid("reason is %.40q, and must be rejected, expired, maxlen or delivery_limit", r.Reason)
	}
	if r.Limit != nil {
		if which.Limit = int(*r.Limit); which.Limit < 1 {
			return which, invalid("limit must be 1 or more; leave it out to replay all")
		}
	}
	if r.IDs != nil {
		which.Positions = make([]queue.Position, len(r.IDs))
	}
	for i, id := range r.IDs {
		if which.Positions[i], err = queue.ParsePosition(id); err != nil {
			return which, err
		}
	}
	return which, nil
}

func replay(c *call, request replayRequest) (replayOutcome, error) {
	session, sessionErr := c.session()
	which, err := request.selection()
	if err = cmp.Or(sessionErr, err); err != nil {
		return replayOutcome{}, err
	}
	outcome, err := session.Replay(c.request.Context(), c.path("queue"), which)
	return replayOutcome{outcome.Moved, outcome.Skipped}, err
}
