package broker

// An import may have a hundred thousand objects, far too many for one hold of the gate. Yet a
// crash must leave all of them or none, and no message may be lost among half-made routes.
// So it is put in place in steps, of which only the first and the fourth are single holds:
//
//  1. All its definitions are stored. They were encoded beforehand, so this is quick.
//  2. Its records come into force. Rights that it narrows thus never cover its new objects.
//  3. Its queues and exchanges are made as a draft, with the bindings from those exchanges.
//  4. The draft is revealed.
//  5. Exchanges that existed before get their new bindings, as if clients made them one by one.
//
// After a crash in any later step, the restart makes all objects from their definitions.
// Other changes of the topology wait until the last step has ended.

import (
	"cmp"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// update is a set of definitions that is ready to be put in force.
type update struct {
	broker *Broker
	// recovered is nil unless the records are those that a restart has found.
	recovered *store.Recovered
	// deeds are for the audit trail.
	by    Caller
	deeds []deedIn

	definitions []store.Definition
	records     []identified
	// created counts the records that are new.
	created int
	// policies has all that a vhost will have, for each vhost whose policies change.
	policies    map[string]policies
	applyRights func(pause func())
	// drafted are the objects of the third step, and late the bindings of the fifth.
	drafted, late []object
}

// object is an exchange, a queue or a binding that is yet to be made in memory.
type object struct {
	vhost string
	add   func(*shard.Change, *vhost, *shard.Draft) error
}

// prepareUpdate gives ids to what a plan has accepted, encodes it, and matches it against the policies.
func (b *Broker) prepareUpdate(by Caller, p *plan) (*update, error) {
	u := &update{broker: b, by: by}
	ids := map[Key]uint64{}
	for _, r := range p.accepted.records() {
		id := cmp.Or(ids[r.key()], b.records[r.key()].id)
		if id == 0 {
			id = b.shard.Store().NewID()
			u.created++
		}
		ids[r.key()] = id
		u.noteRecord(r)
		u.records = append(u.records, identified{id, r})
		u.definitions = append(u.definitions, store.Definition{ID: id, Fields: encodeRecord(r)})
	}
	if err := u.compileRecords(); err != nil {
		return nil, err
	}
	u.prepareObjects(p)
	return u, nil
}

func (u *update) prepareObjects(p *plan) {
	isNew := map[[2]string]bool{}
	for _, x := range p.newExchanges {
		isNew[[2]string{x.VHost, x.Name}] = true
		id, governance := u.define(x.Durable, x.encode), u.policiesOf(x.VHost).forExchange(x.Name)
		if id != 0 {
			u.note(x.creation())
		}
		u.drafted = append(u.drafted, object{x.VHost, func(c *shard.Change, v *vhost, draft *shard.Draft) error {
			made, err := c.DraftExchange(draft, x.Spec)
			if err == nil {
				made.ID = id
				c.GovernExchange(v.plane, made, governance)
			}
			return err
		}})
	}
	for _, q := range p.newQueues {
		if !q.Attributes.IsZero() {
			q.Attributes = q.Attributes.Created(u.broker.Now())
		}
		id := u.define(shard.IsStored(q.Spec), func() message.Table { return q.encode(false) })
		if id == 0 {
			id = u.broker.shard.Store().NewID() // a queue needs one even if it is not stored
		} else {
			u.note(q.creation())
		}
		setup := shard.QueueSetup{ID: id, Spec: q.Spec, Attributes: q.Attributes, Governance: u.policiesOf(q.VHost).forQueue(q.Spec)}
		u.drafted = append(u.drafted, object{q.VHost, func(c *shard.Change, _ *vhost, draft *shard.Draft) error {
			c.DraftQueue(draft, setup)
			u.broker.warnOfHeldBack(c, q.VHost, q.Spec)
			return nil
		}})
	}
	for _, b := range p.newBindings {
		id := u.define(b.stored, b.encode)
		if id != 0 {
			u.note(deedIn{b.VHost, b.deed("create")})
		}
		binding := object{b.VHost, func(c *shard.Change, v *vhost, draft *shard.Draft) error {
			return v.addBinding(c, draft, id, b.Binding)
		}}
		if isNew[[2]string{b.VHost, b.Source}] {
			u.drafted = append(u.drafted, binding)
		} else {
			u.late = append(u.late, binding)
		}
	}
}

// define adds a definition if it is wanted, and returns its id or else 0.
func (u *update) define(wanted bool, encode func() message.Table) (id uint64) {
	if wanted {
		id = u.broker.shard.Store().NewID()
		u.definitions = append(u.definitions, store.Definition{ID: id, Fields: encode()})
	}
	return id
}

// compileRecords compiles the patterns of the records' rights and policies.
func (u *update) compileRecords() error {
	edit, changed := u.broker.directory.Edit(), map[string][]*policy{}
	for _, r := range u.records {
		grant(edit, r.record)
		if p, isPolicy := r.record.(Policy); isPolicy {
			compiled, err := compilePolicy(p)
			if err != nil {
				return fmt.Errorf("%v: %w", p.key(), err)
			}
			changed[p.VHost] = append(changed[p.VHost], compiled)
		}
	}
	u.applyRights, u.policies = edit.Finish(), map[string]policies{}
	for vhost, some := range changed {
		u.policies[vhost] = u.policiesOf(vhost).with(some...)
	}
	return nil
}

// policiesOf returns those that a vhost will have.
func (u *update) policiesOf(vhost string) policies {
	if changed, ok := u.policies[vhost]; ok {
		return changed
	}
	if v := u.broker.vhosts[vhost]; v != nil {
		return *v.policies.Load()
	}
	return nil
}

func (u *update) keys() (keys []Key) {
	for _, r := range u.records {
		keys = append(keys, r.key())
	}
	return keys
}

// install does the five steps.
func (u *update) install(c *shard.Change) error {
	c.DefineAll(u.definitions)
	u.broker.noteInCatalog(c, u.records, false)
	u.audit(c)
	pause := func() { c.Pace(1) }
	u.installRecords(c, pause)
	u.applyRights(pause)
	u.broker.rightsChanged(c)
	drafts := map[*vhost]*shard.Draft{}
	if err := u.addObjects(c, u.drafted, drafts); err != nil {
		return err
	}
	for _, draft := range drafts {
		c.Reveal(draft)
	}
	return u.addObjects(c, u.late, drafts)
}

func (u *update) addObjects(c *shard.Change, objects []object, drafts map[*vhost]*shard.Draft) error {
	for _, o := range objects {
		v := u.broker.vhosts[o.vhost]
		if drafts[v] == nil {
			drafts[v] = v.plane.NewDraft()
		}
		if err := o.add(c, v, drafts[v]); err != nil {
			// The plan has missed something, so memory and the disk no longer agree.
			u.broker.Fail(fmt.Errorf("definitions that passed their check could not be applied: %w", err))
			return err
		}
		c.Pace(0)
	}
	return nil
}

// installRecords puts all but the rights in force, and calls pause between two records.
func (u *update) installRecords(c *shard.Change, pause func()) {
	b := u.broker
	// The placements go first, since they say which of the vhosts are this shard's.
	for _, placements := range []bool{true, false} {
		for _, r := range u.records {
			key := r.key()
			if (key.Kind == KindPlacement) != placements {
				continue
			}
			b.mu.Lock()
			b.records[key] = r
			if key.Kind == KindVHost && b.vhosts[key.VHost] == nil && b.placementLocked(key.VHost).Shard == b.catalog.shard {
				b.vhosts[key.VHost] = b.newVHost(c, r.id, key.VHost, u.recovered)
			}
			b.mu.Unlock()
			pause()
		}
	}
	for vhost, all := range u.policies {
		b.vhosts[vhost].policies.Store(&all)
	}
}

// grant adds what a record means for users and their rights to an edit.
func grant(edit *access.Edit, r record) {
	switch r := r.(type) {
	case user:
		edit.PutUser(access.User(r))
	case accessKey:
		edit.PutKey(access.Key(r))
	case Permission:
		edit.Grant(r.User, r.VHost, access.Patterns{access.Configure: r.Configure, access.Write: r.Write, access.Read: r.Read})
	case TopicPermission:
		edit.Narrow(r.User, r.VHost, r.Exchange, access.Patterns{access.Write: r.Write, access.Read: r.Read})
	}
}

// revoke is grant for a record that is deleted.
func revoke(edit *access.Edit, key Key) {
	switch key.Kind {
	case KindUser:
		edit.DeleteUser(key.User)
	case KindAccessKey:
		edit.DeleteKey(key.Name)
	case KindVHost:
		edit.DeleteVHost(key.VHost)
	case KindPermission:
		edit.Revoke(key.User, key.VHost)
	case KindTopicPermission:
		edit.Widen(key.User, key.VHost, key.Name)
	}
}
