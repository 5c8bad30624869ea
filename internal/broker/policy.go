package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access/pattern"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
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
	return firstError(checkNamed(p.Name), checkChoice("apply-to", p.ApplyTo, choices...),
		checkPattern(p.Pattern), checkStorable(p.Definition), queue.CheckPolicy(p.Definition))
}

// policy is a Policy that is in force.
type policy struct {
	Policy
	pattern *pattern.Pattern
}

// tryPattern refuses a pattern that is too slow on the names that exist, before it gets to run inside the gate.
func (b *Broker) tryPattern(p Policy) error {
	compiled, err := pattern.Compile(p.Pattern)
	if err != nil {
		return err
	}
	var names []string
	_ = b.inspect(p.VHost, func(v *vhost) error { // a vhost that is yet to be made has none
		names = slices.AppendSeq(make([]string, 0, len(v.queues)+v.exchanges.Len()), maps.Keys(v.queues))
		for x := range v.exchanges.All() {
			names = append(names, x.Name)
		}
		return nil
	})
	return compiled.Try(names)
}

// tryName refuses a new name on which a policy's pattern gives up, since it would escape that policy.
func (v *vhost) tryName(name string) error {
	for _, p := range v.policies {
		if err := p.pattern.Try([]string{name}); err != nil {
			return fault.Precondition.Errorf("%v: %v", p.key(), err)
		}
	}
	return nil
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

func (v *vhost) setPolicy(p Policy) error {
	compiled, err := compilePolicy(p)
	if err == nil {
		v.policies = v.policies.without(p.key()).with(compiled)
	}
	return err
}

// policies are those of a vhost, the highest priority first. Like append, with and without reuse the slice.
type policies []*policy

func (all policies) with(p *policy) policies {
	all = append(all, p)
	slices.SortFunc(all, func(a, b *policy) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
	})
	return all
}

func (all policies) without(key Key) policies {
	return slices.DeleteFunc(all, func(p *policy) bool { return p.key() == key })
}

// Governance is what policies say of a queue or an exchange.
type Governance struct {
	// Policy and OperatorPolicy are names, or empty.
	Policy, OperatorPolicy string
	// Definition is what the two say together.
	Definition message.Table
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
	return Governance{ordinary.Name, operator.Name, queue.MergePolicies(ordinary.Definition, operator.Definition)}
}

func (all policies) forExchange(x *exchangeNode) Governance {
	if x.Name == "" {
		return Governance{}
	}
	p := all.find(x.Name, false, applyToExchanges)
	return Governance{Policy: p.Name, Definition: p.Definition}
}

func (v *vhost) governExchange(x *exchangeNode) { x.ApplyPolicy(v.policies.forExchange(x).Definition) }

func (v *vhost) enforcePolicies() {
	for x := range v.exchanges.All() {
		v.governExchange(x)
		v.pace(1)
	}
	for _, q := range v.queues {
		q.governance = v.policies.forQueue(q.spec)
		if q.engine.Configure(q.spec, q.governance.Definition, v.now()) {
			q.task.Wake()
		}
		v.pace(1 + len(v.policies)/4) // each pattern may be tried
	}
	v.retryStranded()
}
