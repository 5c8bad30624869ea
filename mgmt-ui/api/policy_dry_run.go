package api

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
)

// This file answers what setting or deleting a policy would do, and what depends on a queue. It changes nothing.

// maxEffects bounds the items of an answer, since the web UI asks again at each keystroke in a policy's form.
const maxEffects = 100

type policyOutcome struct {
	Queues       int            `json:"queues" jsonschema:"how many the policy matches, or governs now"`
	Exchanges    int            `json:"exchanges" jsonschema:"likewise"`
	Dropped      int64          `json:"messages_dropped"`
	DeadLettered int64          `json:"messages_dead_lettered"`
	Estimated    bool           `json:"estimated" jsonschema:"a limit in bytes was taken to meet messages of one size"`
	Expiring     int            `json:"queues_expiring" jsonschema:"how many have no consumer, and would be deleted when unused, or sooner than now"`
	Unbound      int            `json:"consumers_unbound" jsonschema:"how many need no acks, and so would escape a limit on concurrency"`
	Displaced    []string       `json:"displaced" jsonschema:"the policies whose place it would take somewhere"`
	Items        []policyEffect `json:"items" jsonschema:"at most 100, those that would lose most first"`
}

type policyEffect struct {
	Name         string   `json:"name"`
	Kind         string   `json:"kind" jsonschema:"queue or exchange"`
	Before       *string  `json:"policy_before"`
	After        *string  `json:"policy_after"`
	Lost         []string `json:"settings_lost"`
	Ignored      []string `json:"settings_ignored" jsonschema:"the keys of its policies that would have no effect on a queue"`
	Dropped      int64    `json:"messages_dropped"`
	DeadLettered int64    `json:"messages_dead_lettered"`
	Expiring     bool     `json:"expiring"`
}

func viewEffect(e broker.PolicyEffect) policyEffect {
	view := policyEffect{e.Name, "queue", orNull(e.Before), orNull(e.After), orEmpty(e.Lost), orEmpty(e.Ignored), e.Messages, 0, e.Expires}
	if e.IsExchange {
		view.Kind = "exchange"
	}
	if e.DeadLettered {
		view.Dropped, view.DeadLettered = 0, e.Messages
	}
	return view
}

func summarize(policy string, effects []broker.PolicyEffect) (outcome policyOutcome) {
	slices.SortFunc(effects, func(a, b broker.PolicyEffect) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), cmp.Compare(len(b.Lost), len(a.Lost)), cmp.Compare(a.Name, b.Name))
	})
	displaced := map[string]bool{}
	for _, e := range effects {
		view := viewEffect(e)
		outcome.Dropped += view.Dropped
		outcome.DeadLettered += view.DeadLettered
		outcome.Unbound += e.Unbound
		outcome.Estimated = outcome.Estimated || e.Estimated
		if e.IsExchange {
			outcome.Exchanges++
		} else {
			outcome.Queues++
		}
		if e.Expires {
			outcome.Expiring++
		}
		if e.After == policy && e.Before != policy && e.Before != "" {
			displaced[e.Before] = true
		}
	}
	outcome.Displaced = orEmpty(slices.Sorted(maps.Keys(displaced)))
	outcome.Items = convert(effects[:min(len(effects), maxEffects)], viewEffect)
	return outcome
}

func tryPutPolicy(kind broker.Kind) func(*call, policySettings) (policyOutcome, error) {
	return func(c *call, settings policySettings) (policyOutcome, error) {
		effects, err := c.broker.TryPolicy(policy{c.vhost, c.path("name"), settings}.record(kind))
		return summarize(c.path("name"), effects), err
	}
}

func tryDeletePolicy(kind broker.Kind) func(*call) (policyOutcome, error) {
	return func(c *call) (policyOutcome, error) {
		effects, err := c.broker.TryDeletePolicy(broker.Key{Kind: kind, VHost: c.vhost, Name: c.path("name")})
		return summarize(c.path("name"), effects), err
	}
}

type queueDependents struct {
	Bindings  int      `json:"bindings" jsonschema:"other than the default exchange's"`
	Exchanges []string `json:"auto_delete_exchanges" jsonschema:"those that would go with it"`
	Scheduled int64    `json:"messages_scheduled" jsonschema:"how many wait at those exchanges"`
	Sources   []string `json:"dead_letter_sources" jsonschema:"the queues whose dead letters may be routed to it"`
}

func tryDeleteQueue(c *call) (queueDependents, error) {
	d, err := c.broker.TryDeleteQueue(c.vhost, c.path("queue"))
	return queueDependents{d.Bindings, orEmpty(d.Exchanges), d.Scheduled, orEmpty(d.DeadLetterSources)}, err
}
