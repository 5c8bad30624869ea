package queue

import (
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

func (a argument) policyKey() string { return strings.TrimPrefix(a.name, "x-") }

func argumentFor(policyKey string) (argument, bool) {
	i := slices.IndexFunc(arguments, func(a argument) bool { return a.policy != noPolicy && a.policyKey() == policyKey })
	if i < 0 {
		return argument{}, false
	}
	return arguments[i], true
}

// IsPolicyKey reports whether a key of a policy's definition is one for queues.
func IsPolicyKey(key string) bool {
	_, known := argumentFor(key)
	return known
}

// CheckPolicy checks the keys of a policy's definition that are for queues.
func CheckPolicy(definition message.Table) error {
	for key, value := range definition.All() {
		if known, ok := argumentFor(key); ok {
			if problem := known.check(value); problem != "" {
				return fault.Precondition.Errorf("invalid value of '%s': %s", key, problem)
			}
		}
	}
	if key, problem := retryProblem(definition, ""); problem != "" {
		return fault.Precondition.Errorf("invalid value of '%s': %s", key, problem)
	}
	if key, problem := jobProblem(definition, ""); problem != "" {
		return fault.Precondition.Errorf("invalid value of '%s': %s", key, problem)
	}
	return nil
}

// retryProblem checks the retry settings against each other. Their names start with the prefix.
func retryProblem(settings message.Table, prefix string) (name, problem string) {
	prefix += "delayed-retry-"
	kind, _ := settings.Get(prefix + "type").Text()
	lowest, hasMin := settings.Get(prefix + "min").Int()
	highest, hasMax := settings.Get(prefix + "max").Int()
	switch {
	case kind != "" && kind != retryDisabled && !hasMin:
		return prefix + "type", "it needs " + prefix + "min"
	case hasMax && highest < lowest:
		return prefix + "max", "it is below " + prefix + "min"
	}
	return "", ""
}

// overrules reports whether a second value of an argument holds in place of the first.
func (a argument) overrules(second, first message.Value) bool {
	if !second.Present() || !first.Present() {
		return second.Present()
	}
	n, _ := second.Int()
	m, _ := first.Int()
	return a.policy == lowerWins && uint64(n) < uint64(m) // A negative number means no limit, and so compares as the largest.
}

// MergePolicies returns what a policy and an operator policy say together: of
// two limits the lower, and otherwise the operator's value.
func MergePolicies(policy, operator message.Table) message.Table {
	policy, operator = inOnePeriod(policy, "", operator)
	for key, value := range operator.All() {
		if known, _ := argumentFor(key); !known.overrules(policy.Get(key), value) {
			policy = policy.With(message.Field{Name: key, Value: value})
		}
	}
	return policy
}

// Setting is an argument as it holds for a queue.
type Setting struct {
	// Name is the argument's name less "x-".
	Name       string
	Value      message.Value
	FromPolicy bool
}

// Effective returns the known arguments that the declaration or a policy gives the queue.
func (s Spec) Effective(policy message.Table) (settings []Setting) {
	declared, policy := inOnePeriod(s.usableArguments(), "x-", policy)
	for _, known := range arguments {
		setting := Setting{Name: known.policyKey(), Value: declared.Get(known.name)}
		offered := policy.Get(setting.Name)
		if known.policy != noPolicy && slices.Contains(known.types, s.Type()) && known.overrules(offered, setting.Value) {
			setting.Value, setting.FromPolicy = offered, true
		}
		if setting.Value.Present() {
			settings = append(settings, setting)
		}
	}
	return settings
}

func (s Spec) withPolicy(policy message.Table) Spec {
	if policy.Empty() {
		s.Arguments = s.usableArguments()
		return s
	}
	var fields []message.Field
	for _, setting := range s.Effective(policy) {
		fields = append(fields, message.Field{Name: "x-" + setting.Name, Value: setting.Value})
	}
	s.Arguments = message.NewTable(fields...)
	return s
}

// Configure gives the queue the settings that a change of policy has led to, and
// reports whether they differ. Messages keep the deadlines that they have.
func (q *Queue) Configure(spec Spec, policy message.Table, now int64) (changed bool) {
	settings := spec.Settings(policy).within(q.store.Format())
	if settings == q.settings {
		return false
	}
	if settings.expires != q.settings.expires {
		q.Renew(now)
	}
	before, retention := q.settings.jobSettings, q.settings.rules.Retention
	q.settings = settings
	if !settings.deadLetters {
		for _, d := range q.dying {
			q.end(d.ref)
		}
		q.dying, q.passLeft = nil, 0
	}
	for _, l := range q.stored {
		l.StoreFirst(settings.deduplicates())
	}
	q.configureKeys(before, now)
	q.configureIDs(now)
	q.configureRetention(retention)
	return true
}
