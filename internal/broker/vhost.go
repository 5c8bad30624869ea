package broker

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// vhost is the parts of one virtual host.
type vhost struct {
	plane *shard.VHost
	mqtt  *mqttsession.Registry
	// policies is replaced as a whole, inside the gate, so that it can be matched outside.
	policies atomic.Pointer[policies]
	// deleted takes away the rights of tokens, whose accounts the directory does not know.
	deleted atomic.Bool
}

// newVHost returns a vhost, which claims its part of what was recovered, if that is not nil.
func (b *Broker) newVHost(c *shard.Change, id uint64, name string, recovered *store.Recovered) *vhost {
	v := &vhost{plane: c.NewVHost(id, name, recovered)}
	v.mqtt = mqttsession.NewRegistry(v.plane, b.mqtt)
	v.policies.Store(&policies{})
	return v
}

// empty removes all that is in a deleted vhost, in slices.
func (v *vhost) empty(c *shard.Change) {
	v.mqtt.Empty(c)
	c.Empty(v.plane)
}

func (b *Broker) vhost(name string) (*vhost, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if v := b.vhosts[name]; v != nil {
		return v, nil
	}
	// One that has a placement here is still arriving.
	if b.records[Key{Kind: KindVHost, VHost: name}].id != 0 && (b.catalog.shard != 0 || b.records[Key{Kind: KindPlacement, VHost: name}].id != 0) {
		return nil, errElsewhere(name)
	}
	return nil, fault.NotFound.Errorf("vhost %s not found", name)
}

func (b *Broker) allVHosts() []*vhost {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.Collect(maps.Values(b.vhosts))
}

// contents returns the vhost's queues and exchanges at one moment. What they were declared with may be read outside the gate.
func (v *vhost) contents() (queues []*shard.Queue, exchanges []*shard.Exchange) {
	v.plane.Shard().View(func() { queues, exchanges = v.plane.AllQueues(), slices.Collect(v.plane.Exchanges().All()) })
	return queues, exchanges
}
