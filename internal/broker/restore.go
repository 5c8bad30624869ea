package broker

import (
	"errors"
	"fmt"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// restoration rebuilds the topology, and finishes the changes that a crash cut
// between two slices. Those leave orphans: definitions that refer to what has been
// deleted. Definitions come in order of id, so an orphan comes before whatever has
// since taken the name that it refers to, and is known by finding nothing.
type restoration struct {
	*Broker
	recovered *store.Recovered
	// deleted are vhosts that had not been emptied yet.
	deleted map[string]*vhost
	// unbound are the auto-delete exchanges that have lost an orphan.
	unbound map[*exchangeNode]*vhost
	// sessions has the latest MQTT session of each name so far, which may be one that has ended.
	sessions map[sessionName]*subscriber
}

func (b *Broker) restore(recovered *store.Recovered) error {
	r := restoration{b, recovered, map[string]*vhost{}, map[*exchangeNode]*vhost{}, map[sessionName]*subscriber{}}
	// Records go first, so that a queue starts under its policy.
	for _, records := range []bool{true, false} {
		for _, definition := range recovered.Definitions {
			d := stored{definition.Fields}
			var err error
			if record := decodeRecord(d); record != nil && records {
				b.warnOfRefusedPatterns(record)
				err = b.install(definition.ID, record, recovered)
			} else if record == nil && !records {
				err = r.restoreTopology(definition.ID, d)
			}
			if errors.Is(err, fault.NotFound) {
				b.undefine(definition.ID)
			} else if err != nil {
				return fmt.Errorf("cannot restore stored %s %q: %w", d.text("kind"), d.text("name"), err)
			}
		}
	}
	recovered.DropUnclaimed()
	r.finishChanges()
	return nil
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

func (r restoration) finishChanges() {
	for x, v := range r.unbound {
		if removal, inUse := v.exchanges.Delete(x.Name, true); inUse == nil {
			v.forget(removal)
		}
	}
	for _, v := range r.deleted {
		v.empty()
	}
	for _, v := range r.vhosts {
		v.enforceSubscribers()
	}
}

func (r restoration) vhostNamed(name string) *vhost {
	if v := r.vhosts[name]; v != nil {
		return v
	}
	if r.deleted[name] == nil {
		r.deleted[name] = r.newVHost(r.store.NewID(), name, nil)
	}
	return r.deleted[name]
}

func (r restoration) restoreTopology(id uint64, d stored) error {
	switch v, name := r.vhostNamed(d.text("vhost")), d.text("name"); d.text("kind") {
	case "queue":
		q := v.addQueue(id, queue.Spec{Name: name, Durable: true, AutoDelete: d.flag("auto_delete"), Arguments: d.arguments()}, r.recovered)
		q.engine.Pause(d.flag("paused"))
		q.task.Wake()
	case "exchange":
		x, _, err := v.exchanges.Declare(exchange.Spec{
			Name: name, Type: d.text("type"), Durable: true,
			AutoDelete: d.flag("auto_delete"), Internal: d.flag("internal"), Arguments: d.arguments(),
		})
		if err != nil {
			return err
		}
		x.ID = id
		v.governExchange(x)
	case "binding":
		return r.restoreBinding(v, id, d)
	case "mqtt_session":
		return r.restoreSubscriber(v, id, d)
	case "mqtt_subscription":
		return r.restoreSubscription(v, id, d)
	default:
		return errors.New("this release does not know that kind")
	}
	return nil
}

func (r restoration) restoreBinding(v *vhost, id uint64, d stored) error {
	restored, _, err := v.system().link(Binding{
		Source: d.text("source"), Destination: d.text("destination"), ToExchange: d.flag("to_exchange"),
		Key: d.text("key"), Arguments: d.arguments(),
	})
	if err == nil {
		restored.ID = id
	} else if source, missing := v.exchanges.Lookup(d.text("source")); missing == nil && source.AutoDelete {
		r.unbound[source] = v
	}
	return err
}
