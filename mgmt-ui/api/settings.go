package api

import (
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/queue"
)

type settingsView struct {
	Effective []setting        `json:"effective_settings"`
	Defaults  []setting        `json:"default_settings" jsonschema:"in force, though no argument or policy gives them"`
	Ignored   []ignoredSetting `json:"ignored_settings" jsonschema:"arguments and keys of policies that have no effect, named as they were written"`
}

type setting struct {
	Name   string `json:"name"`
	Value  any    `json:"value"`
	Source string `json:"source" jsonschema:"argument, policy or operator_policy, and for a default, default"`
}

type ignoredSetting struct {
	setting
	Reason string `json:"reason"`
}

func (c *call) viewSettings(q broker.QueueInfo) settingsView {
	var operator broker.Policy
	if q.OperatorPolicy != "" {
		policies := c.broker.Accounts().Policies
		if i := slices.IndexFunc(policies, func(p broker.Policy) bool {
			return p.Operator && p.VHost == q.VHost && p.Name == q.OperatorPolicy
		}); i >= 0 {
			operator = policies[i]
		}
	}
	view := func(s queue.Setting) setting {
		source := "argument"
		if s.FromPolicy && operator.Definition.Get(s.Name) == s.Value {
			source = "operator_policy"
		} else if s.FromPolicy {
			source = "policy"
		}
		return setting{s.Name, tablejson.Value(s.Value), source}
	}
	return settingsView{
		convert(q.Effective(q.Definition), view),
		convert(q.Defaults(q.Definition), func(s queue.Setting) setting { return setting{s.Name, tablejson.Value(s.Value), "default"} }),
		convert(q.Ignored(q.Definition), func(s queue.Ignored) ignoredSetting { return ignoredSetting{view(s.Setting), s.Reason} }),
	}
}
