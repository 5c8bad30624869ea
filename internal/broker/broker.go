// Package broker is what the fronts call. It has the sessions of clients, the definitions that
// administrators make (vhosts, users, permissions, limits, policies), and the means to inspect all that.
//
// It moves no message itself. It ties three packages together: access knows who may do
// what, shard is the data plane, and mqttsession has MQTT's sessions. It stores their
// definitions, restores them at the start, and enforces a change in one on the others.
//
// Lock order: Broker.administering, the shard's locks, then Broker.mu or that of the clients, the tasks or the audit trail.
package broker

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/mqttsession"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/store"
)

// Options configures a Broker.
type Options struct {
	Store store.Options
	// Now drives message time: TTLs, delays and expiry. Nil means the real clock.
	Now func() time.Time
	// FirstUser is created, with every right, in a new data folder. Nil means access.NewGuest.
	FirstUser func() access.User
	// OnRelease, unless nil, is told how late each scheduled message is routed. It must not block.
	OnRelease func(lateness time.Duration)
	// Alarm, unless nil, pauses recurring messages while it is raised.
	Alarm *alarm.Alarm
	// OfflineMessages bounds those that wait for an MQTT client that is away.
	OfflineMessages int64
	// NodesBehind describes the members that keep a cluster from a format. A replicated store needs it.
	NodesBehind func(store.Format) []string
	// Tokens is nil unless clients may log in by token.
	Tokens TokenVerifier
	// Cluster is the id of the one that a replicated store belongs to. Store.Shard says which of its shards this is.
	Cluster string
	Log     zerolog.Logger
}

// Broker is the running core.
type Broker struct {
	// What is done through this Administration has no caller, and is not audited.
	Administration

	shard       *shard.Shard
	directory   *access.Directory
	mqtt        mqttsession.Options
	log         zerolog.Logger
	startedAt   time.Time
	clients     clients
	tasks       tasks
	nodesBehind func(store.Format) []string
	tokens      TokenVerifier
	trail       trail
	churn       churnCounters
	// shovelsChanged holds a signal until somebody takes it.
	shovelsChanged chan struct{}
	visits         visits
	// receiving is held while a vhost is being copied to this shard. It comes before administering.
	receiving sync.Mutex

	// administering is held over a change of records, until it has been enforced. Its holder may read the fields below without mu.
	administering sync.Mutex

	mu      sync.RWMutex
	records records
	// vhosts are those that this shard has. The records know of all.
	vhosts  map[string]*vhost
	catalog catalog
	// emptying is a vhost that has been deleted and still has queues, or nil.
	emptying      *vhost
	deletedVHosts Totals
}

// Open starts a broker on a data folder.
func Open(options Options) (*Broker, error) {
	directory := access.NewDirectory()
	s, recovered, err := shard.Open(shard.Options{
		Store: options.Store, Now: options.Now, OnRelease: options.OnRelease, Alarm: options.Alarm, Log: options.Log,
		Principal: func(id, vhost string) *access.Principal {
			if access.IsTokenHolder(id) {
				return access.FormerHolder(vhost)
			}
			return directory.Account(id, vhost).Principal()
		},
	})
	if err != nil {
		return nil, err
	}
	b := &Broker{
		shard: s, directory: directory, log: options.Log, startedAt: time.Now(), nodesBehind: options.NodesBehind,
		mqtt:    mqttsession.Options{OfflineMessages: options.OfflineMessages, Log: options.Log},
		clients: clients{attached: map[*Session]struct{}{}, byName: map[string]*Session{}, usage: map[Key]int{}},
		tasks:   tasks{endings: TaskCounts{}},
		vhosts:  map[string]*vhost{}, records: records{},
		tokens: options.Tokens, shovelsChanged: make(chan struct{}, 1),
	}
	b.catalog = catalog{cluster: options.Cluster, shard: options.Store.Shard, changed: make(chan struct{}, 1)}
	b.Administration = b.As(Caller{})
	if options.FirstUser == nil {
		options.FirstUser = access.NewGuest
	}
	if recovered.Fresh && options.Store.Shard == 0 {
		_, err = b.Apply(firstDefinitions(options.FirstUser()))
	} else {
		err = b.restore(recovered)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close(func(*shard.Change) {}))
	}
	return b, nil
}

// User returns a user by name.
func (b *Broker) User(name string) (access.User, bool) { return b.directory.User(name) }

// Login checks a user's password. A refusal takes its time.
func (b *Broker) Login(ctx context.Context, name, password string, origin access.Origin) (access.User, bool) {
	return b.directory.Login(ctx, name, password, origin)
}

// Principal returns what a user may do in a vhost now, which may be nothing.
func (b *Broker) Principal(user, vhost string) *access.Principal {
	return b.directory.Account(user, vhost).Principal()
}

// Shares returns the shares of memory, for the fronts to charge.
func (b *Broker) Shares() *budget.Shares { return b.shard.Store().Shares() }

// Now returns the time by the clock that messages live by.
func (b *Broker) Now() time.Time { return b.shard.Now() }

// NewTask returns background work that can be set to run by that clock.
func (b *Broker) NewTask(run func()) *task.Task { return b.shard.Tasks().NewTask(run) }

// NextDue returns a time before which nothing falls due.
func (b *Broker) NextDue() time.Time { return time.Unix(0, b.shard.Tasks().NextDue()) }

// Quiesce returns once all that is due has been done, and is on disk. It is for
// a caller that moves the clock, and may never return under a steady load.
func (b *Broker) Quiesce() error { return b.shard.Quiesce() }

// Committed reports whether a ticket's commit is on disk.
func (b *Broker) Committed(t Ticket) bool { return b.shard.Committed(t) }

// Notify tells a waiter, which must not block, when a ticket's commit is on disk.
func (b *Broker) Notify(t Ticket, waiter store.Waiter) { b.shard.Notify(t, waiter) }

// Wait returns when a ticket's commit is on disk.
func (b *Broker) Wait(t Ticket) error { return b.shard.Wait(t) }

// Halted is closed when the store has failed, or the broker is closed.
func (b *Broker) Halted() <-chan struct{} { return b.shard.Store().Halted() }

// Fail halts the store: nothing is committed or confirmed afterwards.
func (b *Broker) Fail(cause error) { b.shard.Store().Fail(cause) }

// SetPagingBudget is store.Store.SetPagingBudget.
func (b *Broker) SetPagingBudget(bytes int64) { b.shard.Store().SetPagingBudget(bytes) }

// SpareDisk is store.Store.Spare.
func (b *Broker) SpareDisk(reserve int64) (spare int64, known bool) {
	return b.shard.Store().Spare(reserve)
}

// Backup writes all that is stored, as of now.
func (b *Broker) Backup(w io.Writer) error { return b.shard.Store().Backup(w) }

// BeginStop says that clients are about to be disconnected through no fault of
// theirs: it counts as no attempt, and deletes no auto-delete queue. Each Receive returns, and each task ends.
func (b *Broker) BeginStop() {
	b.stopTasks()
	b.shard.BeginStop()
}

// Stopping is closed by BeginStop.
func (b *Broker) Stopping() <-chan struct{} { return b.shard.Stopping() }

// Close flushes and closes the store. Every session must have been closed.
func (b *Broker) Close() error {
	b.stopTasks()
	b.tasks.running.Wait()
	vhosts := b.allVHosts()
	for _, v := range vhosts {
		v.mqtt.AwaitHandovers()
	}
	return b.shard.Close(func(c *shard.Change) {
		for _, v := range vhosts {
			c.EndDeliveries(v.plane)
			v.mqtt.EndDeliveries(c)
		}
	})
}
