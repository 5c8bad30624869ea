package shard

import (
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// Queue is what a client declares and consumes from: a classic queue, a quorum queue or a stream.
// Its engine has the messages, and all that differs between those.
type Queue struct {
	driver   Driver
	endpoint Endpoint
	vhost    *VHost
	id       uint64
	spec     queue.Spec
	owner    *Actor // nil unless the queue is exclusive
	// attributes is nil until some are set. Only a Change replaces them.
	attributes atomic.Pointer[attribute.Set]

	// The driver's lock guards the rest.
	engine        engine
	subscriptions map[*Subscription]struct{}
	governance    Governance
}

// Governance is what policies say of a queue or an exchange.
type Governance struct {
	// Policy and OperatorPolicy are names, or empty.
	Policy, OperatorPolicy string
	// Definition is what the two say together.
	Definition message.Table
}

// engine is a queueEngine or a streamEngine.
type engine interface {
	Machine
	Destination
	queue() *Queue

	// subscribe adds a consumer, unless it sets the lookup's search, after which it is called again.
	subscribe(c *queue.Consumer, lookup *streamLookup, now int64) error
	Settle(c *queue.Consumer, ref queue.Ref, outcome queue.Outcome, now int64)
	Resume(*queue.Consumer)
	RemoveConsumer(c *queue.Consumer, now int64)
	Active(*queue.Consumer) bool
	Unsettled(*queue.Consumer) int
	ConsumerCount() int
	EndDeliveries()

	Configure(spec queue.Spec, policy message.Table, now int64) bool
	Excess(spec queue.Spec, policy message.Table, now int64) queue.Excess
	Pause(bool)
	Paused() bool
	// Renew puts off the time that UnusedAt returns, at which x-expires deletes the queue.
	Renew(now int64)
	UnusedAt() int64
	Delete() []*queue.Consumer
	Deleted() bool

	Ready() (count, bytes int64)
	Counts() queue.Counts
	Totals() queue.Totals
	// describe fills in what only this kind of queue has.
	describe(info QueueInfo, now int64) QueueInfo
}

func (q *Queue) String() string { return fault.Object("queue", q.spec.Name, q.vhost.name) }

// ID tells the queue from an earlier one of the same name.
func (q *Queue) ID() uint64 { return q.id }

// Spec returns what the queue was declared with. That never changes, so it needs no lock.
func (q *Queue) Spec() queue.Spec { return q.spec }

// Endpoint returns what bindings to the queue lead to.
func (q *Queue) Endpoint() *Endpoint { return &q.endpoint }

// Stored reports whether the queue outlasts a restart.
func (q *Queue) Stored() bool { return IsStored(q.spec) }

// IsStored is Queue.Stored for one that is yet to be made. An exclusive queue ends with its connection, so it never is.
func IsStored(spec queue.Spec) bool { return spec.Durable && !spec.Exclusive }

// QueueStatus is a queue's name, and its counts at one moment.
type QueueStatus struct {
	Name      string
	Ready     int64
	Consumers int
}

// Renew counts as a use of the queue, as a declaration does. The caller holds the gate.
func (q *Queue) Renew() QueueStatus {
	q.driver.Lock()
	defer q.driver.Unlock()
	return q.renewLocked(q.vhost.shard.now())
}

func (q *Queue) renewLocked(now int64) QueueStatus {
	q.engine.Renew(now)
	ready, _ := q.engine.Ready()
	return QueueStatus{q.spec.Name, ready, q.engine.ConsumerCount()}
}
