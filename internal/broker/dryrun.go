package broker

import (
	"fmt"
	"slices"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/shard"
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
	// Ignored has the keys of its policies that would have no effect on a queue.
	Ignored []string
	// Unbound counts the consumers that need no acks, if the queue would limit concurrency.
	Unbound int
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
	v, err := b.vhost(key.VHost)
	if err != nil {
		return nil, err
	}
	if _, exists := lookup[Policy](b, key); wanted == nil && !exists {
		return nil, fault.NotFound.Errorf("there is no %v", key)
	}
	change := policyChange{key: key, before: *v.policies.Load()}
	change.after = change.before.without(key)
	if wanted != nil {
		change.after, change.wanted = change.after.with(wanted), policies{wanted}
	}
	queues, exchanges := v.contents()
	routes := deadLetterRoutes{}
	for _, q := range queues {
		if effect, concerned := change.effectOn(q.Spec().Name, applyToQueues, applyToType[q.Spec().Type()]); concerned {
			v.foresee(q, change, routes, &effect)
			effects = append(effects, effect)
		}
	}
	for _, x := range exchanges {
		if effect, concerned := change.effectOn(x.Name, applyToExchanges); concerned && x.Name != "" && key.Kind == KindPolicy {
			had, has := change.before.forExchange(x.Name).Definition, change.after.forExchange(x.Name).Definition
			if name := exchange.AlternateKey; had.Get(name).Present() && !has.Get(name).Present() && !x.Arguments.Get(name).Present() {
				effect.Lost = []string{name}
			}
			effect.IsExchange = true
			effects = append(effects, effect)
		}
	}
	return effects, nil
}

// foresee fills in what a change does to a queue's settings and messages.
func (v *vhost) foresee(q *shard.Queue, change policyChange, routes deadLetterRoutes, effect *PolicyEffect) {
	before, after := change.before.forQueue(q.Spec()).Definition, change.after.forQueue(q.Spec()).Definition
	effect.Lost = q.SpecInForce().Lost(before, after)
	for _, ignored := range q.SpecInForce().Ignored(after) {
		if ignored.FromPolicy {
			effect.Ignored = append(effect.Ignored, ignored.Name)
		}
	}
	settings := q.SpecInForce().Settings(after)
	limitsConcurrency := slices.ContainsFunc(q.Spec().Effective(after), func(s queue.Setting) bool {
		return s.Name == "key-concurrency" || s.Name == "max-concurrency"
	})
	v.plane.InspectQueues([]*shard.Queue{q}, func(q *shard.Queue) {
		if q.Deleted() {
			return
		}
		if limitsConcurrency {
			effect.Unbound = q.AutoAckConsumers()
		}
		effect.Excess = q.Excess(after)
		effect.Expires = q.ConsumerCount() == 0 && settings.ExpiresSooner(q.SpecInForce().Settings(before))
		if target, has := settings.DeadLetterTarget(); has && effect.Messages > 0 {
			// A letter that would come back to its own queue is dropped as a cycle.
			effect.DeadLettered = target.AtLeastOnce || slices.ContainsFunc(routes.of(v, target), func(to *shard.Endpoint) bool { return to != q.Endpoint() })
		}
	})
}

// deadLetterRoutes remembers where dead letters may go, since many queues share a target.
type deadLetterRoutes map[dlx.Target][]*shard.Endpoint

// of needs the gate.
func (r deadLetterRoutes) of(v *vhost, target dlx.Target) []*shard.Endpoint {
	queues, known := r[target]
	if x, err := v.plane.Exchange(target.Exchange); !known && err == nil {
		var key *string
		if target.HasKey {
			key = &target.Key
		}
		queues = v.plane.Exchanges().QueuesInReach(x, key)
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
	var doomed *shard.Queue
	var queues []*shard.Queue
	var bindings bindingListing
	var unused []*shard.Exchange
	v, err := b.view(vhostName, func(v *vhost) (err error) {
		doomed, err = v.plane.Queue(name)
		if err == nil {
			graph := v.plane.Exchanges()
			queues, bindings, unused = v.plane.AllQueues(), graph.BindingsTo(shard.Target{Queue: doomed.Endpoint()}), graph.LeftUnused(doomed.Endpoint())
		}
		return err
	})
	if err != nil {
		return d, err
	}
	scheduled := v.plane.ScheduledCounts()
	for _, x := range unused {
		d.Exchanges, d.Scheduled = append(d.Exchanges, x.Name), d.Scheduled+scheduled[x.Name]
	}
	for range bindings.All {
		d.Bindings++
	}
	sources := map[dlx.Target][]string{}
	v.plane.InspectQueues(queues, func(q *shard.Queue) {
		if target, has := q.SpecInForce().Settings(q.Governance().Definition).DeadLetterTarget(); has && q != doomed {
			sources[target] = append(sources[target], q.Spec().Name)
		}
	})
	for target, names := range sources {
		b.shard.View(func() {
			if slices.Contains(deadLetterRoutes{}.of(v, target), doomed.Endpoint()) {
				d.DeadLetterSources = append(d.DeadLetterSources, names...)
			}
		})
	}
	slices.Sort(d.Exchanges)
	slices.Sort(d.DeadLetterSources)
	return d, nil
}
