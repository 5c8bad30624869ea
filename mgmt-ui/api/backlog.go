package api

import (
	"cmp"
	"context"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// explicitSelection is a selection that has to say so if it means all messages.
type explicitSelection struct {
	selection
	All   flag    `json:"all"`
	State *string `json:"state" jsonschema:"ready, retrying, held or stranded"`
}

func (r explicitSelection) check(usual queue.State) (which broker.Selection, err error) {
	switch narrowed := r.IDs != nil || r.Filter != nil; {
	case narrowed == bool(r.All):
		return which, invalid(`give ids or a filter, or else "all": true`)
	case r.Filter != nil && r.Filter.isEmpty():
		return which, invalid(`the filter is empty: give "all": true in its place to mean all messages`)
	case r.State != nil && *r.State == stateUnacked:
		return which, invalid("unacked messages are always skipped, since only their holder can settle them: close its connection to make them ready")
	}
	which, err = r.selection.check()
	which.State = usual
	if err == nil && r.State != nil {
		which.State, err = parseState(*r.State)
	}
	return which, err
}

type selectionRequest struct{ explicitSelection }

func (r *selectionRequest) UnmarshalJSON(text []byte) error {
	return decodeStrictly(text, &r.explicitSelection)
}

type deleteOutcome struct {
	Deleted int `json:"deleted"`
	skips
}

func deleteMessages(c *call, request selectionRequest) (reply outcomeOrTask[deleteOutcome], _ error) {
	which, err := request.check(queue.StateReady)
	if err != nil {
		return reply, err
	}
	deleting := action{"delete", "deleted", false, broker.Backlog.Delete}
	return perform(c, deleting, which, request.Background, func(done int, s skips) deleteOutcome { return deleteOutcome{done, s} })
}

type retryOutcome struct {
	Retried int `json:"retried"`
	skips
}

func retryMessages(c *call, request selectionRequest) (reply outcomeOrTask[retryOutcome], _ error) {
	which, err := request.check(queue.StateRetrying)
	if err != nil {
		return reply, err
	}
	retrying := action{"retry", "retried", false, broker.Backlog.Retry}
	return perform(c, retrying, which, request.Background, func(done int, s skips) retryOutcome { return retryOutcome{done, s} })
}

type moveRequest struct {
	explicitSelection
	To moveTarget `json:"to" required:"true"`
}

func (r *moveRequest) UnmarshalJSON(text []byte) error {
	type plain moveRequest
	return decodeStrictly(text, (*plain)(r))
}

type moveTarget struct {
	Queue      *string `json:"queue"`
	Exchange   *string `json:"exchange"`
	RoutingKey *string `json:"routing_key" jsonschema:"for an exchange; without it each message keeps its own"`
}

func (t moveTarget) check() (broker.MoveTarget, error) {
	switch {
	case t.Queue != nil && *t.Queue != "" && t.Exchange == nil && t.RoutingKey == nil:
		return broker.MoveTarget{Queue: *t.Queue}, nil
	case t.Queue != nil || t.Exchange == nil:
		return broker.MoveTarget{}, invalid("'to' must name a queue, or else an exchange and perhaps a routing_key")
	default:
		return broker.MoveTarget{Exchange: exchangeName(*t.Exchange), Key: t.RoutingKey}, nil
	}
}

type moveOutcome struct {
	Moved int `json:"moved"`
	skips
}

func moveMessages(c *call, request moveRequest) (reply outcomeOrTask[moveOutcome], _ error) {
	which, err := request.check(queue.StateReady)
	to, targetErr := request.To.check()
	if err := cmp.Or(err, targetErr); err != nil {
		return reply, err
	}
	moving := action{"move", "moved", true, func(b broker.Backlog, ctx context.Context, name string, which broker.Selection) (broker.Outcome, error) {
		return b.Move(ctx, name, which, to)
	}}
	return perform(c, moving, which, request.Background, func(done int, s skips) moveOutcome { return moveOutcome{done, s} })
}
