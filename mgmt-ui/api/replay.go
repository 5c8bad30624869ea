package api

import "github.com/cairnmq/cairnmq/internal/broker"

type replayRequest struct {
	selection
	Reason      string `json:"reason" jsonschema:"the same as in filter"`
	TrustXDeath flag   `json:"trust_x_death" jsonschema:"also replay letters from another broker, by their x-death header, which a publisher can forge"`
}

func (r *replayRequest) UnmarshalJSON(text []byte) error {
	type plain replayRequest
	return decodeStrictly(text, (*plain)(r))
}

type replayOutcome struct {
	Replayed int `json:"replayed"`
	skips
}

func (r replayRequest) check() (which broker.Selection, err error) {
	which, err = r.selection.check()
	which.TrustXDeath = bool(r.TrustXDeath)
	switch {
	case err != nil:
	case r.Filter != nil && r.Filter.isEmpty():
		err = invalid("the filter is empty: leave it out to replay all messages")
	case r.Reason == "":
	case which.Filter.Reason != "":
		err = invalid("give reason in the filter or beside it, not both")
	default:
		which.Filter.Reason, err = parseReason(r.Reason)
	}
	return which, err
}

func replay(c *call, request replayRequest) (reply outcomeOrTask[replayOutcome], _ error) {
	which, err := request.check()
	if err != nil {
		return reply, err
	}
	// A replay goes on during an alarm, since it may be the way to empty the queue that has caused it.
	replaying := action{"replay", "replayed", false, broker.Backlog.Replay}
	return perform(c, replaying, which, request.Background, func(done int, s skips) replayOutcome { return replayOutcome{done, s} })
}
