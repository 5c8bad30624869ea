package shard

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/store"
)

// The parts of a vhost's graph of exchanges.
type (
	// Graph is the exchanges of a vhost, and their bindings.
	Graph = exchange.Graph[*Endpoint]
	// Exchange is one of them.
	Exchange = exchange.Exchange[*Endpoint]
	// Target is where a binding leads.
	Target = exchange.Destination[*Endpoint]
)

// VHost is a namespace of queues and exchanges, with its scheduled messages. It is guarded by the gate.
type VHost struct {
	shard     *Shard
	id        uint64
	name      string
	queues    map[string]*Queue
	exchanges *Graph
	// run tells receipts from those that were given out before a restart, or before the vhost was in another shard.
	run uint64
	// graphCharge is what the exchanges and bindings have been charged to their share of memory.
	graphCharge int64
	// replyQueues are those of direct reply-to, which only the default exchange sees.
	replyQueues map[string]*Queue
	taps        map[*Exchange]taps

	schedule    *schedule.Schedule
	releaseTask *task.Task
	countTask   *task.Task
	resumption  resumption
	// upSince is when the vhost was made or restored. quietUntil belongs to releaseTask.
	upSince, quietUntil int64

	stranding stranding
	counters  counters

	// closing is closed while the vhost is.
	closing atomic.Pointer[chan struct{}]
	// tasks are all that change the vhost's messages in the background.
	tasks *task.Group
}

// NewVHost returns a vhost, which claims its part of what was recovered, if that is not nil.
func (c *Change) NewVHost(id uint64, name string, recovered *store.Recovered) *VHost {
	s := c.shard
	v := &VHost{shard: s, id: id, name: name, run: rand.Uint64(), queues: map[string]*Queue{}, replyQueues: map[string]*Queue{}, taps: map[*Exchange]taps{}}
	v.tasks = s.tasks.NewGroup()
	v.Reopen()
	c.noteNew(v)
	v.stranding.queues = map[*queueEngine]struct{}{}
	v.exchanges = exchange.NewGraph(name, v.endpointNamed)
	v.releaseTask = v.tasks.NewTask(task.Punctual, v.releaseDue)
	v.schedule = schedule.New(s.store, id, recovered, store.WaiterFunc(v.releaseTask.Wake))
	v.releaseTask.WakeAt(v.schedule.NextDue())
	v.upSince, v.resumption.task = s.now(), v.tasks.NewTask(task.Housekeeping, v.resumeSeries)
	v.resumeAt(0)
	v.countTask = v.tasks.NewTask(task.Housekeeping, v.countOld)
	v.CountOldMessages()
	c.work += QueueCost
	return v
}

// endpointNamed is how the default exchange routes.
func (v *VHost) endpointNamed(name string) (*Endpoint, bool) {
	q := v.queues[name]
	if q == nil {
		q = v.replyQueues[name]
	}
	if q == nil {
		return nil, false
	}
	return &q.endpoint, true
}

// Empty removes all that is in a vhost, in slices. Nobody may have any right left in it.
func (c *Change) Empty(v *VHost) {
	for _, set := range v.taps {
		for t := range set.all {
			t.remove()
		}
	}
	for _, queues := range []map[string]*Queue{v.queues, v.replyQueues} {
		for _, q := range queues {
			c.RemoveQueue(q)
			c.Pace(0)
		}
	}
	for x := range v.exchanges.All() {
		c.finishRemoval(v, v.exchanges.RemoveExchange(x))
		c.Pace(StepCost)
	}
	// The schedule goes last, since dead letters may have added to it until now.
	v.schedule.Drop()
	v.releaseTask.Cancel()
	v.resumption.task.Cancel()
}

// EndDeliveries is for a clean stop: it stores exactly which messages have been delivered.
func (c *Change) EndDeliveries(v *VHost) {
	for _, q := range v.queues {
		q.engine.EndDeliveries()
	}
}

// Shard returns the one that the vhost lives in.
func (v *VHost) Shard() *Shard { return v.shard }

// ID returns the number under which the vhost is stored.
func (v *VHost) ID() uint64 { return v.id }

// Name returns the vhost's name.
func (v *VHost) Name() string { return v.name }

// Exchanges returns the graph, to be read inside the gate. A Change has the methods that alter it.
func (v *VHost) Exchanges() *Graph { return v.exchanges }

// Exchange finds an exchange. The caller holds the gate.
func (v *VHost) Exchange(name string) (*Exchange, error) { return v.exchanges.Lookup(name) }

// Queue finds a queue. The caller holds the gate.
func (v *VHost) Queue(name string) (*Queue, error) {
	if q := v.queues[name]; q != nil {
		return q, nil
	}
	return nil, fault.NotFound.Errorf("no %s", fault.Object("queue", name, v.name))
}

// QueueCount returns how many queues there are. The caller holds the gate.
func (v *VHost) QueueCount() int { return len(v.queues) }

// AllQueues returns the queues, in no order. The caller holds the gate.
func (v *VHost) AllQueues() []*Queue {
	return slices.AppendSeq(make([]*Queue, 0, len(v.queues)), maps.Values(v.queues))
}

// Locked returns RabbitMQ's refusal of an exclusive queue.
func (v *VHost) Locked(queueName string) error {
	return fault.Locked.Errorf("cannot obtain exclusive access to locked %s. "+
		"Another connection owns it, or it was declared with another exclusive flag.", fault.Object("queue", queueName, v.name))
}
