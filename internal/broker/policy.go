package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

const (
	applyToAll       = "all"
	applyToQueues    = "queues"
	applyToExchanges = "exchanges"
)

var applyToType = map[string]string{
	queue.TypeClassic: "classic_queues", queue.TypeQuorum: "quorum_queues", queue.TypeStream: "streams",
}

// inertPolicyKeys are RabbitMQ's, and mean nothing here. They are kept, so that they are exported again.
var inertPolicyKeys = []string{
	"queue-leader-locator", "queue-master-locator", "target-group-size", "initial-cluster-size",
	"max-in-memory-length", "max-in-memory-bytes", "stream-filter-size-bytes",
}

// operatorPolicyKeys are those that limit, and so can be imposed without changing where messages go.
var operatorPolicyKeys = []string{
	"expires", "message-ttl", "max-length", "max-length-bytes", "overflow", "delivery-limit", "queue-version",
	"target-group-size", "max-in-memory-length", "max-in-memory-bytes",
	"rate-limit", "rate-period", "rate-burst", "max-concurrency", "key-rate-limit", "key-concurrency",
}

// PolicyKeyWorks reports whether a key of a policy's definition has an effect.
func PolicyKeyWorks(key string) bool { return queue.IsPolicyKey(key) || key == exchange.AlternateKey }

// PolicyKeyAccepted reports whether a policy, or an operator policy, may have a key.
func PolicyKeyAccepted(key string, operator bool) bool {
	if operator {
		return slices.Contains(operatorPolicyKeys, key)
	}
	return PolicyKeyWorks(key) || slices.Contains(inertPolicyKeys, key)
}

func (p Policy) check() error {
	choices := []string{applyToQueues, "classic_queues", "quorum_queues", "streams", applyToAll, applyToExchanges}
	if p.Definition.Empty() {
		return fault.Precondition.Errorf("its definition is empty")
	}
	for key, value := range p.Definition.All() {
		if !PolicyKeyAccepted(key, p.Operator) {
			return fault.Precondition.Errorf("'%s' is not a recognised %s setting", key, p.key().Kind)
		}
		if _, isText := value.Text(); key == exchange.AlternateKey && !isText {
			return fault.Precondition.Errorf("invalid value of '%s': expected a string, got %s", key, value)
		}
	}
	return cmp.Or(checkNamed(p.Name), checkChoice("apply-to", p.ApplyTo, choices...),
		checkPattern(p.Pattern), stored.CheckArguments(p.Definition), queue.CheckPolicy(p.Definition), p.checkReach())
}

// checkReach refuses a setting for jobs that nothing under the policy could take. Other keys
// are accepted wherever they stand, as in RabbitMQ.
func (p Policy) checkReach() error {
	ofStreams := queue.Spec{}.WithType(queue.TypeStream).Effective(p.Definition)
	for key := range p.Definition.All() {
		streamsTakeIt := slices.ContainsFunc(ofStreams, func(s queue.Setting) bool { return s.Name == key })
		if queue.IsJobSetting(key) && (p.ApplyTo == applyToExchanges || p.ApplyTo == applyToType[queue.TypeStream] && !streamsTakeIt) {
			return fault.Precondition.Errorf("'%s' has no effect on %s", key, p.ApplyTo)
		}
	}
	return nil
}

// policy is a Policy that is in force.
type policy struct {
	Policy
	pattern *pattern.Pattern
}

// tryPattern refuses a pattern that is too slow on the names that exist.
func (b *Broker) tryPattern(p Policy) error {
	compiled, err := pattern.Compile(p.Pattern)
	if err != nil {
		return err
	}
	v, missing := b.vhost(p.VHost)
	if missing != nil || !compiled.Backtracks() { // a vhost that is yet to be made has no names
		return nil
	}
	queues, exchanges := v.contents()
	names := make([]string, 0, len(queues)+len(exchanges))
	for _, q := range queues {
		names = append(names, q.Spec().Name)
	}
	for _, x := range exchanges {
		names = append(names, x.Name)
	}
	return compiled.Try(names)
}

// tryName refuses a new name on which a policy's pattern gives up, since it would escape that policy.
func (all policies) tryName(name string) error {
	for _, p := range all {
		if err := p.pattern.Try([]string{name}); err != nil {
			return fault.Precondition.Errorf("%v: %v", p.key(), err)
		}
	}
	return nil
}

// matchPolicies finds the policies of a new queue or exchange, outside the gate. The function
// that it returns gives the answer inside, and matches again only if the policies have changed since.
func (v *vhost) matchPolicies(name string, match func(policies) Governance) func() (Governance, error) {
	seen := v.policies.Load()
	governance, err := match(*seen), seen.tryName(name)
	return func() (Governance, error) {
		if now := v.policies.Load(); now != seen {
			return match(*now), now.tryName(name)
		}
		return governance, err
	}
}

func compilePolicy(p Policy) (*policy, error) {
	compiled, err := pattern.Compile(p.Pattern)
	if err != nil {
		// An earlier release stored it. If it let go of its queues they would lose
		// its dead-letter exchange, or come under another policy's TTL, and drop messages.
		compiled, err = pattern.CompileLegacy(p.Pattern)
	}
	return &policy{p, compiled}, err
}

// policies are those of a vhost, the highest priority first. A list never changes: with and without return another.
type policies []*policy

// with adds policies, each in place of any with its key.
func (all policies) with(more ...*policy) policies {
	byKey := map[Key]*policy{}
	for _, p := range slices.Concat(all, more) {
		byKey[p.key()] = p
	}
	return slices.SortedFunc(maps.Values(byKey), func(a, b *policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})
}

func (all policies) without(key Key) policies {
	return slices.DeleteFunc(slices.Clone(all), func(p *policy) bool { return p.key() == key })
}

func (all policies) find(name string, operator bool, applyTo ...string) Policy {
	for _, p := range all {
		if p.Operator == operator && (p.ApplyTo == applyToAll || slices.Contains(applyTo, p.ApplyTo)) && p.pattern.Matches(name) {
			return p.Policy
		}
	}
	return Policy{}
}

func (all policies) forQueue(spec queue.Spec) Governance {
	ordinary := all.find(spec.Name, false, applyToQueues, applyToType[spec.Type()])
	operator := all.find(spec.Name, true, applyToQueues, applyToType[spec.Type()])
	return Governance{Policy: ordinary.Name, OperatorPolicy: operator.Name, Definition: queue.MergePolicies(ordinary.Definition, operator.Definition)}
}

func (all policies) forExchange(name string) Governance {
	if name == "" {
		return Governance{}
	}
	p := all.find(name, false, applyToExchanges)
	return Governance{Policy: p.Name, Definition: p.Definition}
}

// enforcePolicies puts the queues and exchanges under the policies that are now in force. Whatever is declared
// meanwhile finds them by itself. Patterns may be slow, so all are matched before the gate is taken.
func (v *vhost) enforcePolicies() error {
	all := *v.policies.Load()
	queues, exchanges := v.contents()
	forQueues, forExchanges := make([]Governance, len(queues)), make([]Governance, len(exchanges))
	for i, q := range queues {
		forQueues[i] = all.forQueue(q.Spec())
	}
	for i, x := range exchanges {
		forExchanges[i] = all.forExchange(x.Name)
	}
	return v.plane.Shard().Change(func(c *shard.Change) error {
		for i, x := range exchanges {
			c.GovernExchange(v.plane, x, forExchanges[i])
			c.Pace(0)
		}
		for i, q := range queues {
			c.Govern(q, forQueues[i])
			c.Pace(0)
		}
		return nil
	})
}
