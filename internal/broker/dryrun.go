package broker

import (
	"fmt"
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
)

// The methods in this file tell what a change would do. They change nothing, and check nobody's rights.

// PolicyEffect is what setting or deleting a policy would do to one queue or exchange.
type PolicyEffect struct {
	Name       string
	IsExchange bool
	// Before and After name the policy in force, of the kind that changes. Either may be empty.
	Before, After string
	// Lost has the keys of the settings that it would no longer have.
	Lost []string
	// Excess is what a queue would give up at once. DeadLettered says that it would be kept or find a queue.
	queue.Excess
	DeadLettered bool
	// Expires says that a queue that nobody consumes would be deleted when unused, or sooner than it is now.
	Expires bool
}

// TryPolicy returns the effect of setting a policy on all that it matches or has governed, in no order.
func (b *Broker) TryPolicy(p Policy) ([]PolicyEffect, error) {
	if _, _, err := b.TryImport(Definitions{Policies: []Policy{p}}); err != nil {
		return nil, err
	}
	compiled, err := compilePolicy(p)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", p.key(), err)
	}
	return b.tryPolicyChange(p.key(), compiled)
}

// TryDeletePolicy returns the effect of deleting a policy on all that it governs, in no order.
func (b *Broker) TryDeletePolicy(key Key) ([]PolicyEffect, error) { return b.tryPolicyChange(key, nil) }

// policyChange compares two sets of policies. Patterns may be slow, so it matches them outside the gate.
type policyChange struct {
	key           Key
	before, after policies
	// wanted holds the policy that is being set, or nothing.
	wanted policies
}

// effectOn reports false for a name that the change does not concern.
func (c policyChange) effectOn(name string, applyTo ...string) (_ PolicyEffect, concerned bool) {
	operator := c.key.Kind == KindOperatorPolicy
	before := c.before.find(name, operator, applyTo...).Name
	if before != c.key.Name && c.wanted.find(name, operator, applyTo...).Name == "" {
		return PolicyEffect{}, false
	}
	return PolicyEffect{Name: name, Before: before, After: c.after.find(name, operator, applyTo...).Name}, true
}

func (b *Broker) tryPolicyChange(key Key, wanted *policy) (effects []PolicyEffect, err error) {
	change := policyChange{key: key}
	var queues []*Queue
	var exchanges []*exchangeNode
	err = b.inspect(key.VHost, func(v *vhost) error {
		if wanted == nil && b.records[key].id == 0 {
			return fault.NotFound.Errorf("there is no %v", key)
		}
		change.before, queues, exchanges = slices.Clone(v.policies), v.allQueues(), slices.Collect(v.exchanges.All())
		return nil
	})
	if change.after = slices.Clone(change.before).without(key); wanted != nil {
		change.after, change.wanted = change.after.with(wanted), policies{wanted}
	}
	routes := deadLetterRoutes{}
	for _, q := range queues {
		if effect, concerned := change.effectOn(q.spec.Name, applyToQueues, applyToType[q.spec.Type()]); concerned {
			b.foresee(q, change, routes, &effect)
			effects = append(effects, effect)
		}
	}
	for _, x := range exchanges {
		if effect, concerned := change.effectOn(x.Name, applyToExchanges); concerned && x.Name != "" && key.Kind == KindPolicy {
			had, has := change.before.forExchange(x).Definition, change.after.forExchange(x).Definition
			if name := exchange.AlternateKey; had.Get(name).Present() && !has.Get(name).Present() && !x.Arguments.Get(name).Present() {
				effect.Lost = []string{name}
			}
			effect.IsExchange = true
			effects = append(effects, effect)
		}
	}
	return effects, err
}

// foresee fills in what a change does to a queue's settings and messages.
func (b *Broker) foresee(q *Queue, change policyChange, routes deadLetterRoutes, effect *PolicyEffect) {
	before, after := change.before.forQueue(q.spec).Definition, change.after.forQueue(q.spec).Definition
	effect.Lost = q.spec.Lost(before, after)
	settings := q.spec.Settings(after)
	b.visitQueues([]*Queue{q}, func(q *Queue) {
		if q.engine.Deleted() {
			return
		}
		effect.Excess = q.engine.Excess(q.spec, after, b.now())
		effect.Expires = q.engine.ConsumerCount() == 0 && settings.ExpiresSooner(q.spec.Settings(before))
		if target, has := settings.DeadLetterTarget(); has && effect.Messages > 0 {
			// A letter that would come back to its own queue is dropped as a cycle.
			effect.DeadLettered = target.AtLeastOnce || slices.ContainsFunc(routes.of(q.vhost, target), func(to *Queue) bool { return to != q })
		}
	})
}

// deadLetterRoutes remembers where dead letters may go, since many queues share a target.
type deadLetterRoutes map[dlx.Target][]*Queue

// of needs the gate.
func (r deadLetterRoutes) of(v *vhost, target dlx.Target) []*Queue {
	queues, known := r[target]
	if x, err := v.exchanges.Lookup(target.Exchange); !known && err == nil {
		var key *string
		if target.HasKey {
			key = &target.Key
		}
		queues = v.exchanges.QueuesInReach(x, key)
		r[target] = queues
	}
	return queues
}

// QueueDependents is what deleting a queue would change beyond the queue itself. Each list is in order of name.
type QueueDependents struct {
	Bindings int
	// Exchanges are the auto-delete ones that would go with it, and Scheduled is how many messages wait at them.
	Exchanges []string
	Scheduled int64
	// DeadLetterSources are the other queues whose dead letters may be routed to it.
	DeadLetterSources []string
}

// TryDeleteQueue returns what depends on a queue.
func (b *Broker) TryDeleteQueue(vhostName, name string) (d QueueDependents, err error) {
	var doomed *Queue
	var queues []*Queue
	var bindings bindingListing
	err = b.inspect(vhostName, func(v *vhost) (err error) {
		if doomed, err = v.queue(name); err != nil {
			return err
		}
		queues, bindings = v.allQueues(), v.exchanges.BindingsTo(exchange.Destination[*Queue]{Queue: doomed})
		scheduled := v.scheduler.counts()
		for _, x := range v.exchanges.LeftUnused(doomed) {
			d.Exchanges, d.Scheduled = append(d.Exchanges, x.Name), d.Scheduled+scheduled[x.Name]
		}
		return nil
	})
	for range bindings.All {
		d.Bindings++
	}
	sources := map[dlx.Target][]string{}
	b.visitQueues(queues, func(q *Queue) {
		if target, has := q.spec.Settings(q.governance.Definition).DeadLetterTarget(); has && q != doomed {
			sources[target] = append(sources[target], q.spec.Name)
		}
	})
	for target, names := range sources {
		b.store.Gate.RLock()
		if slices.Contains(deadLetterRoutes{}.of(doomed.vhost, target), doomed) {
			d.DeadLetterSources = append(d.DeadLetterSources, names...)
		}
		b.store.Gate.RUnlock()
	}
	slices.Sort(d.Exchanges)
	slices.Sort(d.DeadLetterSources)
	return d, err
}
