package broker

import (
	"cmp"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/shard"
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

// Administration changes records in somebody's name, which goes in the audit trail. It checks nobody's rights.
type Administration struct {
	broker *Broker
	by     Caller
}

// As returns the Administration of a caller.
func (b *Broker) As(by Caller) Administration { return Administration{b, by} }

// Apply checks definitions, then puts them in place: all or none, also across
// a crash. Records replace those of the same key;
// exchanges and queues that exist must be equivalent. It returns how many of
// the records are new. An error names the object that caused it.
func (a Administration) Apply(d Definitions) (created int, err error) {
	created, _, err = a.broker.checkAndApply(a.by, d, false)
	return created, err
}

// Import is Apply, but for the objects that it returns: it passes over those, and applies all the rest or none.
func (a Administration) Import(d Definitions) (omissions []Omission, err error) {
	_, omissions, err = a.broker.checkAndApply(a.by, d, true)
	return omissions, err
}

// TryImport returns what Import would apply and what it would pass over, and changes nothing.
func (b *Broker) TryImport(d Definitions) (accepted Definitions, omissions []Omission, err error) {
	if err := b.tryPatterns(d.Policies); err != nil {
		return accepted, nil, err
	}
	err = b.shard.Freeze(func(frozen shard.Frozen) error {
		p, err := b.checkDefinitions(frozen, d, true)
		if err == nil {
			accepted, omissions = p.accepted, p.omissions
		}
		return err
	})
	return accepted, omissions, err
}

// checkAndApply does its long work outside the gate, so messages flow meanwhile. The freeze
// makes other changes of the topology wait, so that what it has checked stays true.
func (b *Broker) checkAndApply(by Caller, d Definitions, mayOmit bool) (created int, omissions []Omission, err error) {
	b.administering.Lock()
	defer b.administering.Unlock()
	return b.applyLocked(by, d, mayOmit)
}

// applyLocked needs the caller to hold administering.
func (b *Broker) applyLocked(by Caller, d Definitions, mayOmit bool) (created int, omissions []Omission, err error) {
	defer b.noteShovelsChanged()
	if err := b.tryPatterns(d.Policies); err != nil {
		return 0, nil, err
	}
	var u *update
	d = b.PlaceNew(d)
	err = b.shard.Freeze(func(frozen shard.Frozen) error {
		p, err := b.checkDefinitions(frozen, d, mayOmit)
		if err != nil {
			return err
		}
		omissions = p.omissions
		u, err = b.prepareUpdate(by, p)
		if err != nil {
			return err
		}
		return frozen.Change(u.install)
	})
	if err != nil {
		return 0, nil, err
	}
	return u.created, omissions, b.enforce(u.keys())
}

func (b *Broker) tryPatterns(policies []Policy) error {
	for _, p := range policies {
		if err := b.tryPattern(p); err != nil {
			return fmt.Errorf("%v: %w", p.key(), err)
		}
	}
	return nil
}

// Delete removes a record, with all that depends on it. A protected vhost is refused with a fault.Precondition.
func (a Administration) Delete(key Key) error {
	b := a.broker
	b.administering.Lock()
	defer b.administering.Unlock()
	return b.deleteLocked(a.by, key)
}

// deleteLocked needs the caller to hold administering.
func (b *Broker) deleteLocked(by Caller, key Key) error {
	if b.records[key].id == 0 {
		return fault.NotFound.Errorf("there is no %v", key)
	}
	if v, _ := lookup[VHost](b, key); v.Protected {
		return fault.Precondition.Errorf("Refusing to delete virtual host '%s' because it is protected from deletion", v.Name)
	}
	return b.remove(by, key)
}

// remove is deleteLocked for a record that exists, and whatever its protection.
func (b *Broker) remove(by Caller, key Key) error {
	defer b.noteShovelsChanged()
	empties := key.Kind == KindVHost && b.vhosts[key.VHost] != nil
	removed := []Key{key}
	for other := range b.records {
		if other != key && (key.Kind == KindVHost && other.VHost == key.VHost || key.Kind == KindUser && other.User == key.User) {
			removed = append(removed, other)
		}
	}
	edit := b.directory.Edit()
	for _, key := range removed {
		revoke(edit, key)
	}
	applyRights := edit.Finish()
	err := b.shard.Change(func(c *shard.Change) error {
		deed := key.deed("delete", "")
		b.auditChange(c, by, deed.vhost, deed.Deed)
		b.uninstall(c, removed)
		applyRights(func() {})
		b.rightsChanged(c)
		if empties {
			b.removeVHost(c, key.VHost)
		}
		return nil
	})
	if empties {
		b.finishEmptying()
	}
	if key.Kind == KindVHost {
		return cmp.Or(err, b.discardStaleArrival())
	}
	return cmp.Or(err, b.enforce(removed))
}

// uninstall removes records from the disk and from memory.
func (b *Broker) uninstall(c *shard.Change, keys []Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var gone []identified
	for _, key := range keys {
		c.Undefine(b.records[key].id)
		gone = append(gone, b.records[key])
		delete(b.records, key)
	}
	b.noteInCatalog(c, gone, true)
	// A vhost's policies go with it, so there is at most this one to take out of force.
	if len(keys) == 1 && (keys[0].Kind == KindPolicy || keys[0].Kind == KindOperatorPolicy) {
		v := b.vhosts[keys[0].VHost]
		v.policies.Store(new(v.policies.Load().without(keys[0])))
	}
}

// removeVHost deletes a vhost that nobody can use any more: its records have gone, or it is closed.
func (b *Broker) removeVHost(c *shard.Change, name string) {
	b.mu.Lock()
	v := b.vhosts[name]
	v.deleted.Store(true)
	b.emptying = v
	delete(b.vhosts, name)
	b.mu.Unlock()
	v.mqtt.DropRetained(c)
	b.disconnectBarred(v)
	b.dropTasksOf(name)
	v.empty(c)
}

func (b *Broker) finishEmptying() {
	totals := b.emptying.info().Totals
	b.mu.Lock()
	defer b.mu.Unlock()
	b.deletedVHosts.Add(totals)
	b.emptying = nil
}

// enforce brings open connections, queues and exchanges into line with records that have changed.
func (b *Broker) enforce(changed []Key) (err error) {
	done := map[Key]bool{}
	for _, key := range changed {
		v, once := b.vhosts[key.VHost], Key{Kind: key.Kind, VHost: key.VHost}
		if done[once] || v == nil {
			continue
		}
		done[once] = true
		switch key.Kind {
		case KindPermission:
			b.disconnectBarred(v)
			err = cmp.Or(err, v.plane.CancelBarredConsumers())
			fallthrough
		case KindTopicPermission:
			v.plane.CloseBarredTaps()
			err = cmp.Or(err, v.mqtt.Enforce())
		case KindPolicy, KindOperatorPolicy:
			err = cmp.Or(err, v.enforcePolicies())
		}
	}
	return err
}
