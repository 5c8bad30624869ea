package api

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// skips is the messages that an action has left where they were.
type skips struct {
	Skipped int `json:"skipped"`
	// Causes has the commonest first.
	Causes []skipCause `json:"skipped_because,omitempty"`
}

type skipCause struct {
	Cause string `json:"cause" jsonschema:"not_found, not_dead_letter, queue_missing, queue_is_stream, queue_full, no_route, not_allowed or user_id"`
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
		broker.SkipNotFound:      "unacked, in another state, or gone",
		broker.SkipNotDeadLetter: "not dead-lettered by the broker",
		broker.SkipQueueMissing:  queue + " no longer exists",
		broker.SkipQueueIsStream: queue + " is now a stream",
		broker.SkipQueueFull:     queue + " is full",
		broker.SkipNoRoute:       "the exchange has no route for its key",
		broker.SkipNotAllowed:    "you may not publish it with its exchange and keys",
		broker.SkipUserID:        "its user_id names another user",
	}[skip.Cause]}
}

func viewSkips(outcome broker.Outcome) skips {
	view := skips{Skipped: outcome.Skipped}
	for skip, count := range outcome.Skips {
		view.Causes = append(view.Causes, viewSkip(skip, count))
	}
	slices.SortFunc(view.Causes, func(a, b skipCause) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Text, b.Text)) })
	return view
}
