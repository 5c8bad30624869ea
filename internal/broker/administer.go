package broker

import (
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/store"
)

// DefaultVHost exists at first start.
const DefaultVHost = "/"

// Everything is the permission's pattern that matches every name.
const Everything = ".*"

func firstDefinitions(first access.User) Definitions {
	return Definitions{
		VHosts:      []VHost{{Name: DefaultVHost, Description: "Default virtual host"}},
		Users:       []access.User{first},
		Permissions: []Permission{{DefaultVHost, first.Name, Everything, Everything, Everything}},
	}
}

// Apply checks definitions, then puts them in place: all or none, also across
// a crash. It checks nobody's rights. Records replace those of the same key;
// exchanges and queues that exist must be equivalent. It returns how many of
// the records are new. An error names the object that caused it.
func (b *Broker) Apply(d Definitions) (created int, err error) {
	created, _, err = b.checkAndApply(d, false)
	return created, err
}

// Import is Apply, but for the objects that it returns: it passes over those, and applies all the rest or none.
func (b *Broker) Import(d Definitions) (omissions []Omission, err error) {
	_, omissions, err = b.checkAndApply(d, true)
	return omissions, err
}

// TryImport returns what Import would apply and what it would pass over, and changes nothing.
func (b *Broker) TryImport(d Definitions) (accepted Definitions, _ []Omission, _ error) {
	if err := b.tryPatterns(d.Policies); err != nil {
		return accepted, nil, err
	}
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	p, err := b.checkDefinitions(d, true)
	if err != nil {
		return accepted, nil, err
	}
	return p.accepted, p.omissions, nil
}

func (b *Broker) checkAndApply(d Definitions, mayOmit bool) (created int, omissions []Omission, err error) {
	b.administering.Lock()
	defer b.administering.Unlock()
	if err := b.tryPatterns(d.Policies); err != nil {
		return 0, nil, err
	}
	err = b.change(func() error {
		p, err := b.checkDefinitions(d, mayOmit)
		if err != nil {
			return err
		}
		omissions = p.omissions
		created, err = b.apply(p.accepted)
		return err
	})
	return created, omissions, err
}

func (b *Broker) tryPatterns(policies []Policy) error {
	for _, p := range policies {
		if err := b.tryPattern(p); err != nil {
			return fmt.Errorf("%v: %w", p.key(), err)
		}
	}
	return nil
}

// apply is for definitions that a plan has accepted.
func (b *Broker) apply(d Definitions) (created int, err error) {
	var changed []Key
	for _, r := range d.records() {
		id := b.records[r.key()].id
		if id == 0 {
			id, created = b.store.NewID(), created+1
		}
		b.defineRecord(id, r)
		err = firstError(err, b.install(id, r, nil))
		changed = append(changed, r.key())
	}
	for _, x := range d.Exchanges {
		err = firstError(err, b.vhosts[x.VHost].system().declareExchange(x.Spec))
	}
	for _, q := range d.Queues {
		if v := b.vhosts[q.VHost]; v.queues[q.Name] == nil {
			v.system().createQueue(withDefaultType(q.Spec, v.described(), false))
		}
	}
	for _, bound := range d.Bindings {
		err = firstError(err, b.vhosts[bound.VHost].system().bind(bound.Binding))
	}
	if err != nil {
		// The check has missed something. Half of a change must not reach the disk.
		b.store.Fail(fmt.Errorf("definitions that passed their check could not be applied: %w", err))
		return created, err
	}
	// Last, since it lets go of the gate, and may delete an auto-delete queue that the check has counted on.
	b.enforce(changed)
	return created, nil
}

// install gives a record its effect in memory.
func (b *Broker) install(id uint64, r record, recovered *store.Recovered) (err error) {
	key := r.key()
	b.records[key] = identified{id, r}
	v := b.vhosts[key.VHost]
	switch r := r.(type) {
	case VHost:
		if v == nil {
			b.vhosts[r.Name] = b.newVHost(id, r.Name, recovered)
		}
	case Permission:
		v.grants[r.User] = compileGrant(r)
	case Policy:
		err = v.setPolicy(r)
		if recovered != nil {
			for builtIn := range v.exchanges.All() {
				v.governExchange(builtIn)
			}
		}
	}
	return err
}

// Delete removes a record, with all that depends on it. A protected vhost is refused with a fault.Precondition.
func (b *Broker) Delete(key Key) error {
	b.administering.Lock()
	defer b.administering.Unlock()
	return b.change(func() error {
		if b.records[key].id == 0 {
			return fault.NotFound.Errorf("there is no %v", key)
		}
		if v, _ := lookup[VHost](b.records, key); v.Protected {
			return fault.Precondition.Errorf("Refusing to delete virtual host '%s' because it is protected from deletion", v.Name)
		}
		removed := []Key{key}
		for other := range b.records {
			if other != key && (key.Kind == KindVHost && other.VHost == key.VHost || key.Kind == KindUser && other.User == key.User) {
				removed = append(removed, other)
			}
		}
		for _, key := range removed {
			b.uninstall(key)
		}
		if key.Kind == KindVHost {
			b.rightsVersion++
			b.removeVHost(b.vhosts[key.VHost])
		} else {
			b.enforce(removed)
		}
		return nil
	})
}

func (b *Broker) uninstall(key Key) {
	b.undefine(b.records[key].id)
	delete(b.records, key)
	switch v := b.vhosts[key.VHost]; key.Kind {
	case KindPermission:
		delete(v.grants, key.User)
	case KindPolicy, KindOperatorPolicy:
		v.policies = v.policies.without(key)
	}
}

// enforce brings open connections, queues and exchanges into line with records that have changed, in slices.
func (b *Broker) enforce(changed []Key) {
	b.rightsVersion++
	done := map[Key]bool{}
	for _, key := range changed {
		v, once := b.vhosts[key.VHost], Key{Kind: key.Kind, VHost: key.VHost}
		if done[once] {
			continue
		}
		switch done[once] = true; key.Kind {
		case KindPermission:
			v.disconnectBarred()
			v.enforceConsumers()
			fallthrough
		case KindTopicPermission:
			v.enforceTaps()
			v.enforceSubscribers()
		case KindPolicy, KindOperatorPolicy:
			v.enforcePolicies()
		}
	}
}
