package broker

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// restoration rebuilds the topology, and finishes the changes that a crash cut
// between two slices. Those leave orphans: definitions that refer to what has been
// deleted. Definitions come in order of id, so an orphan comes before whatever has
// since taken the name that it refers to, and is known by finding nothing.
type restoration struct {
	broker    *Broker
	change    *shard.Change
	recovered *store.Recovered
	sessions  *mqttsession.Restorer
	// deleted are vhosts that had not been emptied yet.
	deleted map[string]*vhost
	// unbound are the auto-delete exchanges that have lost an orphan.
	unbound map[*shard.Exchange]*vhost
}

func (b *Broker) restore(recovered *store.Recovered) error {
	definitions, foreign := b.restoreCatalog(recovered.Definitions)
	records, objects, err := b.sortRecovered(recovered, definitions)
	if err != nil {
		return err
	}
	// No task may run before all is restored, so this change does not pause until then.
	err = b.shard.Change(func(c *shard.Change) error {
		for _, id := range foreign {
			c.Undefine(id)
		}
		return b.restoreAll(c, records, objects, func() {})
	})
	if err != nil {
		return err
	}
	for name, v := range b.vhosts {
		b.followPlacement(name)
		err = cmp.Or(err, v.mqtt.Enforce())
	}
	return cmp.Or(err, b.discardStaleArrival())
}

// sortRecovered parts the records, which it makes ready to be installed, from the other definitions.
func (b *Broker) sortRecovered(recovered *store.Recovered, definitions []store.Definition) (records *update, objects []store.Definition, _ error) {
	records = &update{broker: b, recovered: recovered}
	for _, d := range definitions {
		if r := decodeRecord(stored.Fields{Table: d.Fields}); r != nil {
			b.warnOfRefusedPatterns(r)
			records.records = append(records.records, identified{d.ID, r})
		} else {
			objects = append(objects, d)
		}
	}
	if err := records.compileRecords(); err != nil {
		return nil, nil, fmt.Errorf("cannot restore stored %w", err)
	}
	return records, objects, nil
}

func (b *Broker) restoreAll(c *shard.Change, records *update, objects []store.Definition, pause func()) error {
	// Records go first, so that a queue starts under its policy.
	records.installRecords(c, pause)
	records.applyRights(pause)
	b.rightsChanged(c)
	for _, r := range records.records {
		if v := b.vhosts[r.key().VHost]; v != nil && r.key().Kind == KindVHost {
			for builtIn := range v.plane.Exchanges().All() {
				c.GovernExchange(v.plane, builtIn, v.policies.Load().forExchange(builtIn.Name))
			}
		}
	}
	recovered := records.recovered
	r := restoration{b, c, recovered, mqttsession.NewRestorer(c, recovered, b.directory), map[string]*vhost{}, map[*shard.Exchange]*vhost{}}
	return r.restoreObjects(objects, pause)
}

// warnOfRefusedPatterns names the patterns that an earlier release stored, and that this one would not take.
func (b *Broker) warnOfRefusedPatterns(r record) {
	var sources []string
	effect := "a stored pattern is no longer accepted, and allows nothing until it is replaced"
	switch r := r.(type) {
	case Permission:
		sources = []string{r.Configure, r.Write, r.Read}
	case TopicPermission:
		sources = []string{r.Write, r.Read}
	case Policy:
		sources, effect = []string{r.Pattern}, "a stored pattern is no longer accepted, and keeps its earlier meaning until it is replaced"
	}
	for _, source := range sources {
		if err := checkPattern(source); err != nil {
			b.log.Warn().Stringer("in", r.key()).Str("pattern", source).Err(err).Msg(effect)
		}
	}
}

func (r restoration) restoreObjects(objects []store.Definition, pause func()) error {
	for _, definition := range objects {
		d := stored.Fields{Table: definition.Fields}
		if err := r.restoreObject(definition.ID, d); errors.Is(err, fault.NotFound) {
			r.change.Undefine(definition.ID)
		} else if err != nil {
			return fmt.Errorf("cannot restore stored %s %q: %w", d.Kind(), d.Text("name"), err)
		}
		pause()
	}
	r.recovered.DropUnclaimed()
	for x, v := range r.unbound {
		_ = r.change.DeleteExchange(v.plane, x.Name, true) // one that has other bindings stays
	}
	for _, v := range r.deleted {
		v.empty(r.change)
	}
	return nil
}

func (r restoration) vhostNamed(name string) *vhost {
	if v := r.broker.vhosts[name]; v != nil {
		return v
	}
	if r.deleted[name] == nil {
		r.deleted[name] = r.broker.newVHost(r.change, r.change.NewID(), name, nil)
	}
	return r.deleted[name]
}

func (r restoration) restoreObject(id uint64, d stored.Fields) error {
	if d.Kind() == kindAudit {
		r.broker.restoreAuditEntry(id, d)
		return nil
	}
	v := r.vhostNamed(d.Text("vhost"))
	if d.Kind() != kindQueue && isTransient(d.Table) {
		id = 0 // an exchange or a binding has one only if it is stored
	}
	switch d.Kind() {
	case kindQueue:
		spec, paused := decodeQueue(d)
		setup := shard.QueueSetup{ID: id, Spec: spec, Governance: v.policies.Load().forQueue(spec), Recovered: r.recovered}
		setup.Attributes = attribute.Decode(d.Get(attributesField))
		r.change.Pause(r.change.AddQueue(v.plane, setup), paused)
		r.broker.warnOfHeldBack(r.change, v.plane.Name(), spec)
		return nil
	case kindExchange:
		spec := decodeExchange(d)
		return v.addExchange(r.change, id, spec, v.policies.Load().forExchange(spec.Name))
	case kindBinding:
		return r.restoreBinding(v, id, decodeBinding(d))
	case mqttsession.KindSession:
		return r.sessions.Session(v.mqtt, id, d)
	case mqttsession.KindSubscription:
		return r.sessions.Subscription(v.mqtt, id, d)
	default:
		return errors.New("this release does not know that kind")
	}
}

func (r restoration) restoreBinding(v *vhost, id uint64, b Binding) error {
	err := v.addBinding(r.change, v.plane, id, b)
	if source, missing := v.plane.Exchange(b.Source); err != nil && missing == nil && source.AutoDelete {
		r.unbound[source] = v
	}
	return err
}
