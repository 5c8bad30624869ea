package api

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/tablejson"
	"github.com/cairnmq/cairnmq/queue"
)

type settingsView struct {
	Effective []setting        `json:"effective_settings" jsonschema:"what an argument, a policy or an SQS attribute gives, and has an effect"`
	Defaults  []setting        `json:"default_settings" jsonschema:"in force, though no argument or policy gives them"`
	Ignored   []ignoredSetting `json:"ignored_settings" jsonschema:"arguments and keys of policies that have no effect, named as they were written"`
}

type setting struct {
	Name   string `json:"name"`
	Value  any    `json:"value"`
	Source string `json:"source" jsonschema:"argument, policy, operator_policy or sqs, and for a default, default"`
}

type ignoredSetting struct {
	setting
	Reason string `json:"reason"`
}

func (c *call) viewSettings(q broker.QueueInfo) settingsView {
	ordinary, operator := c.policiesOf(&q)
	view := func(s queue.Setting) setting {
		source := "argument"
		if s.FromPolicy && imposes(operator, ordinary, s) {
			source = "operator_policy"
		} else if s.FromPolicy {
			source = "policy"
		}
		return setting{s.Name, tablejson.Value(s.Value), source}
	}
	effective, defaults, ignored := q.Effective(q.Definition), q.Defaults(q.Definition), q.Ignored(q.Definition)
	if !c.broker.OffersJobs() {
		defaults = keep(defaults, func(s queue.Setting) bool { return !queue.IsJobSetting(s.Name) })
		ignored = append(ignored, heldBack(effective)...)
	}
	effective = slices.DeleteFunc(effective, func(s queue.Setting) bool {
		return slices.ContainsFunc(ignored, func(i queue.Ignored) bool { return i.FromPolicy == s.FromPolicy && i.Name == writtenName(s) })
	})
	return settingsView{
		append(convert(effective, view), settingsFrom("sqs", q.Rules().Settings())...),
		settingsFrom("default", defaults),
		convert(ignored, func(s queue.Ignored) ignoredSetting { return ignoredSetting{view(s.Setting), s.Reason} }),
	}
}

func settingsFrom(source string, settings []queue.Setting) []setting {
	return convert(settings, func(s queue.Setting) setting { return setting{s.Name, tablejson.Value(s.Value), source} })
}

// heldBack returns the settings that wait for the upgrade of a cluster.
func heldBack(settings []queue.Setting) (ignored []queue.Ignored) {
	for _, s := range settings {
		if queue.IsJobSetting(s.Name) {
			s.Name = writtenName(s)
			ignored = append(ignored, queue.Ignored{Setting: s, Reason: "it takes effect once every node of the cluster has been upgraded"})
		}
	}
	return ignored
}

// writtenName is a setting's name as its argument or its policy has it.
func writtenName(s queue.Setting) string {
	if s.FromPolicy {
		return s.Name
	}
	return "x-" + s.Name
}

// policiesOf returns the definitions of a queue's two policies, or none if it has no operator policy to tell from the other.
func (c *call) policiesOf(q *broker.QueueInfo) (ordinary, operator message.Table) {
	if q.OperatorPolicy == "" {
		return ordinary, operator
	}
	for _, p := range c.broker.Accounts().Policies {
		switch {
		case p.VHost != q.VHost:
		case p.Operator && p.Name == q.OperatorPolicy:
			operator = p.Definition
		case !p.Operator && p.Name == q.Policy:
			ordinary = p.Definition
		}
	}
	return ordinary, operator
}

// imposes reports whether a setting that comes from the policies is the operator's.
func imposes(operator, ordinary message.Table, s queue.Setting) bool {
	if s.Name != "rate-limit" && s.Name != "key-rate-limit" {
		return operator.Get(s.Name) == s.Value
	}
	// A rate may have been restated for a longer period, so its number does not tell whose it is.
	return perMillisecond(operator, s.Name) <= perMillisecond(ordinary, s.Name) && operator.Get(s.Name).Present()
}

// perMillisecond returns a policy's rate limit, which is infinite if it has none.
func perMillisecond(definition message.Table, name string) float64 {
	limit, given := definition.Get(name).Int()
	if !given {
		return math.Inf(1)
	}
	period, _ := definition.Get("rate-period").Int()
	return float64(limit) / float64(cmp.Or(period, time.Second.Milliseconds()))
}

// remarkOnRetries follows a declaration of the path's queue. The broker has logged the same, if the queue is new.
func (c *call) remarkOnRetries() {
	if q, _, err := c.broker.Queue(c.vhost, c.path("queue")); err == nil {
		c.remark(broker.RetryWarnings(q.VHost, q.Spec, q.Definition)...)
	}
}
