package broker

import (
	"sync"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

type exchangeNode = exchange.Exchange[*Queue]

// vhost is a namespace of queues and exchanges. It is guarded by the gate.
type vhost struct {
	*Broker
	id        uint64
	name      string
	queues    map[string]*Queue
	exchanges *exchange.Graph[*Queue]
	// replyQueues are those of direct reply-to, which only the default exchange sees.
	replyQueues map[string]*Queue
	// weight sums that of queues, and of subscribers and their subscriptions.
	weight int64

	subscribers map[string]*subscriber   // by client id
	ending      map[*subscriber]struct{} // sessions that have ended, and are not yet discarded
	shares      map[shareKey]*share
	taps        map[*exchangeNode]taps
	// retaining guards retainedIn, the last epoch that set or cleared a retained message.
	retaining  sync.Mutex
	retainedIn Epoch

	grants   map[string]*grant // by user
	policies policies

	counters  counters
	scheduler scheduler
	stranding stranding
}

// newVHost returns a vhost, which claims its part of what was recovered, if that is not nil.
func (b *Broker) newVHost(id uint64, name string, recovered *store.Recovered) *vhost {
	v := &vhost{Broker: b, id: id, name: name, queues: map[string]*Queue{}, replyQueues: map[string]*Queue{}}
	v.grants, v.stranding.queues = map[string]*grant{}, map[*Queue]struct{}{}
	v.subscribers, v.shares, v.taps = map[string]*subscriber{}, map[shareKey]*share{}, map[*exchangeNode]taps{}
	v.ending = map[*subscriber]struct{}{}
	v.exchanges = exchange.NewGraph(name, func(name string) (*Queue, bool) {
		q, found := v.queues[name]
		if !found {
			q, found = v.replyQueues[name]
		}
		return q, found
	})
	v.startScheduler(recovered)
	return v
}

func (v *vhost) described() VHost {
	described, _ := lookup[VHost](v.records, Key{Kind: KindVHost, VHost: v.name})
	return described
}

// removeVHost deletes a vhost whose records have gone, so that its sessions have no rights left.
func (b *Broker) removeVHost(v *vhost) {
	delete(b.vhosts, v.name)
	b.store.DropRetained(v.id)
	b.emptying = v
	v.disconnectBarred()
	v.enforceTaps()
	v.empty()
	b.deletedVHosts.Add(v.counters.totals())
	b.emptying = nil
}

// empty removes all that is in a deleted vhost, in slices.
func (v *vhost) empty() {
	v.enforceSubscribers()
	v.discardEnding()
	for _, queues := range []map[string]*Queue{v.queues, v.replyQueues} {
		for _, q := range queues {
			v.removeQueue(q)
			v.pace(removalCost)
		}
	}
	for x := range v.exchanges.All() {
		v.forget(v.exchanges.RemoveExchange(x))
		v.pace(1)
	}
	v.scheduler.drop() // last, since dead letters may have added to it
}

func (v *vhost) newQueue(id uint64, spec queue.Spec, governance Governance, recovered *store.Recovered) *Queue {
	// An exclusive queue ends with its connection, so nothing of it need outlast a restart.
	q := &Queue{vhost: v, id: id, spec: spec, governance: governance, durable: spec.Durable && !spec.Exclusive}
	q.task = v.tasks.NewTask(q.work)
	if owner := store.WaiterFunc(q.task.Wake); spec.Type() == queue.TypeStream {
		q.stream = stream.New(v.store, id, spec, governance.Definition, recovered, owner, v.now())
		q.engine, q.worker = q.stream, q.stream
	} else {
		q.state = queue.New(v.store, id, q.durable, spec.Settings(governance.Definition), recovered, owner, v.now())
		q.engine, q.worker = q.state, q.state
	}
	return q
}

// addQueue creates a queue, which claims its part of what was recovered, if that is not nil.
func (v *vhost) addQueue(id uint64, spec queue.Spec, recovered *store.Recovered) *Queue {
	q := v.newQueue(id, spec, v.policies.forQueue(spec), recovered)
	v.queues[spec.Name] = q
	v.weight += queueWeight(spec)
	if q.state != nil && q.state.RetryStranded() {
		v.stranding.add(q)
	}
	return q
}

// removeQueue deletes a queue, with its bindings and the auto-delete exchanges that they held.
func (v *vhost) removeQueue(q *Queue) {
	if v.queues[q.spec.Name] == q {
		v.weight -= queueWeight(q.spec)
	} else if v.replyQueues[q.spec.Name] == q {
		v.clients.weight.Add(-queueWeight(q.spec))
	}
	delete(v.queues, q.spec.Name)
	delete(v.replyQueues, q.spec.Name)
	delete(v.stranding.queues, q)
	if q.owner != nil {
		delete(q.owner.exclusive, q)
	}
	if q.durable {
		v.undefine(q.id)
	}
	v.forget(v.exchanges.RemoveQueue(q))
	for _, consumer := range q.engine.Delete() {
		consumer.Sink.Cancelled()
	}
	for sub := range q.subscriptions {
		q.strikeOff(sub)
	}
	v.counters.deletedQueues.Add(q.engine.Totals())
	q.task.Cancel()
	q.releaseGetters()
	v.shedder.forget(q)
}

// removeQueueIf deletes a queue if a condition, seen earlier, still holds.
func (v *vhost) removeQueueIf(q *Queue, condition func() bool) error {
	return v.change(func() error {
		if !q.engine.Deleted() && condition() {
			v.removeQueue(q)
		}
		return nil
	})
}

// forget carries out a removal. What does not fit in this hold of the gate becomes a chore.
func (v *vhost) forget(removal *exchange.Removal[*Queue]) {
	step := func() bool {
		removed, done := removal.Next(v.hold.slice - v.hold.spent)
		v.hold.spent += len(removed.Bindings)
		v.forgetRemoved(removed)
		return done
	}
	if !step() {
		v.afterwards(func() {
			for done := false; !done; done = step() {
				v.pace(0)
			}
		})
	}
}

func (v *vhost) forgetRemoved(removed exchange.Removed[*Queue]) {
	for _, binding := range removed.Bindings {
		v.undefine(binding.ID)
	}
	for _, x := range removed.Exchanges {
		v.undefine(x.ID)
		for t := range v.taps[x].all {
			t.remove()
		}
	}
	// A binding that led nowhere may have kept letters from an alternate exchange.
	if len(removed.Bindings) > 0 {
		v.retryStranded()
	}
}
