package broker

// The broker only stores shovels. Package shovel reads their values, and runs them as any client would.

import (
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/base/stored"
)

// Shovel moves messages from one broker or vhost to another.
type Shovel struct {
	VHost, Name string
	// Value is RabbitMQ's parameter, in JSON. It may hold passwords.
	Value string
	// Creator is the stored user who last started it, with whose rights its local sides act.
	Creator string
	Stopped bool
	// Route says from where to where, without passwords. It is for the audit trail.
	Route string
}

// Upstream is a parameter of RabbitMQ's federation. It is kept for the tools that set it, and does nothing.
type Upstream struct{ VHost, Name, Value string }

func (s Shovel) key() Key   { return Key{KindShovel, s.VHost, "", s.Name} }
func (u Upstream) key() Key { return Key{KindUpstream, u.VHost, "", u.Name} }

func (s Shovel) check() error   { return checkNamed(s.Name) }
func (u Upstream) check() error { return checkNamed(u.Name) }

func (s Shovel) addTo(d *Definitions)   { d.Shovels = append(d.Shovels, s) }
func (u Upstream) addTo(d *Definitions) { d.Upstreams = append(d.Upstreams, u) }

func (s Shovel) fields() []message.Field {
	return []message.Field{stored.Text("value", s.Value), stored.Text("creator", s.Creator), stored.Flag("stopped", s.Stopped), stored.Text("route", s.Route)}
}

func (u Upstream) fields() []message.Field { return []message.Field{stored.Text("value", u.Value)} }

// Shovel returns one by its name.
func (b *Broker) Shovel(vhost, name string) (Shovel, bool) {
	return lookup[Shovel](b, Key{KindShovel, vhost, "", name})
}

// Shovels returns all, in no order.
func (b *Broker) Shovels() (all []Shovel) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, r := range b.records {
		if s, isShovel := r.record.(Shovel); isShovel {
			all = append(all, s)
		}
	}
	return all
}

// ShovelsChanged gets a signal after each change of records, which may have been one of shovels. It is for one reader.
func (b *Broker) ShovelsChanged() <-chan struct{} { return b.shovelsChanged }

func (b *Broker) noteShovelsChanged() {
	select {
	case b.shovelsChanged <- struct{}{}:
	default:
	}
}

// ReplaceShovel puts another in the place of a shovel, or with nil deletes it. It refuses if somebody has changed it meanwhile.
func (a Administration) ReplaceShovel(old Shovel, with *Shovel) error {
	b := a.broker
	b.administering.Lock()
	defer b.administering.Unlock()
	if current, _ := b.Shovel(old.VHost, old.Name); current != old {
		return fault.Conflict.Errorf("the %v has just been changed: try again", old.key())
	}
	if with == nil {
		return b.deleteLocked(a.by, old.key())
	}
	_, _, err := b.applyLocked(a.by, Definitions{Shovels: []Shovel{*with}}, false)
	return err
}
