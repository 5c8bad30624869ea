// Package broker holds the vhosts and their topology. It looks things up, takes
// locks, and carries out what queues, exchanges and dlx decide. Every protocol
// is a front on its Session and Batch.
//
// Lock order: Broker.administering, the store's gate, a queue's burial lock, one
// queue's lock, then whatever a Sink takes. Topology changes hold the gate
// exclusively, so holding it shared is all that routing needs.
package broker

import (
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/store"
)

// Options configures a Broker.
type Options struct {
	Store store.Options
	// Now drives message time: TTLs, delays and expiry. Nil means the real clock.
	Now func() time.Time
	// FirstUser is created, with every right, in a new data folder. Nil means access.NewGuest.
	FirstUser func() access.User
	// OnRelease, unless nil, is told how late each scheduled message is routed.
	OnRelease func(lateness time.Duration)
	// OfflineMessages bounds those that wait for an MQTT client that is away.
	OfflineMessages int64
	// TopologyBudget bounds the memory of queues, exchanges, bindings, and MQTT's sessions and subscriptions.
	// ClientBudget bounds that of connections, channels and consumers. Zero is no limit.
	TopologyBudget, ClientBudget int64
	Log                          zerolog.Logger
}

// Broker is the running core.
type Broker struct {
	store     *store.Store
	tasks     *task.Runner
	clock     func() time.Time
	log       zerolog.Logger
	onRelease func(time.Duration)
	startedAt time.Time

	offlineLimit                 mailbox.Limit
	topologyBudget, clientBudget int64

	// administering is held over a change of records, and the slices in which it is enforced.
	administering sync.Mutex

	// These are guarded by the gate.
	vhosts        map[string]*vhost
	records       records
	deletedVHosts Totals
	// emptying is a vhost that has been deleted and still has queues, or nil.
	emptying *vhost
	hold     hold
	// rightsVersion changes whenever a user's rights may have.
	rightsVersion uint64
	// definedIn is the last epoch that changed a definition.
	definedIn store.Epoch

	verifier  *access.Verifier
	clients   clients
	shedder   shedder
	stopping  atomic.Bool
	stopBegun chan struct{}
	// run tells receipts from those of earlier runs.
	run uint64
}

// Open starts a broker on a data folder.
func Open(options Options) (*Broker, error) {
	options.Store.Log = options.Log
	s, recovered, err := store.Open(options.Store)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		store: s, clock: options.Now, log: options.Log, onRelease: options.OnRelease, startedAt: time.Now(),
		stopBegun: make(chan struct{}), run: rand.Uint64(), offlineLimit: mailbox.Limit{Messages: options.OfflineMessages, Bytes: offlineBytes},
		vhosts: map[string]*vhost{}, records: records{}, verifier: access.NewVerifier(),
		topologyBudget: options.TopologyBudget, clientBudget: options.ClientBudget,
		clients: clients{byName: map[string]*Session{}, usage: map[Key]int{}}, hold: hold{slice: changeSlice},
	}
	if options.FirstUser == nil {
		options.FirstUser = access.NewGuest
	}
	if b.clock == nil {
		b.clock = time.Now
	}
	b.tasks = task.NewRunner(b.now)
	b.shedder.task = b.tasks.NewTask(b.shed)
	if recovered.Fresh {
		_, err = b.Apply(firstDefinitions(options.FirstUser()))
	} else {
		err = b.change(func() error { return b.restore(recovered) })
	}
	if err != nil {
		b.tasks.Stop()
		return nil, errors.Join(err, s.Close())
	}
	return b, nil
}

// Shares returns the shares of memory, for the fronts to charge.
func (b *Broker) Shares() *budget.Shares { return b.store.Shares() }

// Now returns the time by the clock that messages live by.
func (b *Broker) Now() time.Time { return b.clock() }

func (b *Broker) now() int64 { return b.clock().UnixNano() }

// NewTask returns background work that can be set to run by that clock.
func (b *Broker) NewTask(run func()) *task.Task { return b.tasks.NewTask(run) }

// vhost finds a vhost. The caller holds the gate.
func (b *Broker) vhost(name string) (*vhost, error) {
	if v := b.vhosts[name]; v != nil {
		return v, nil
	}
	return nil, fault.NotFound.Errorf("vhost %s not found", name)
}

// Epoch identifies a commit. The zero Epoch counts as committed.
type Epoch = store.Epoch

// Committed reports whether an epoch is on disk.
func (b *Broker) Committed(epoch Epoch) bool { return b.store.IsCommitted(epoch) }

// Notify tells a waiter, which must not block, when an epoch is on disk.
func (b *Broker) Notify(epoch Epoch, waiter store.Waiter) { b.store.Notify(epoch, waiter) }

// Wait returns when an epoch is on disk.
func (b *Broker) Wait(epoch Epoch) error { return b.store.Wait(epoch) }

// Halted is closed when the store has failed, or the broker is closed.
func (b *Broker) Halted() <-chan struct{} { return b.store.Halted() }

// Fail halts the store: nothing is committed or confirmed afterwards.
func (b *Broker) Fail(cause error) { b.store.Fail(cause) }

// Quiesce returns once all that is due has been done, and is on disk. It is for
// a caller that moves the clock, and may never return under a steady load.
func (b *Broker) Quiesce() error {
	for runs := b.tasks.Drain(); ; {
		// The second commit starts only when the first has woken all its waiters.
		if err := errors.Join(b.store.Sync(), b.store.Sync()); err != nil {
			return err
		}
		before := runs
		if runs = b.tasks.Drain(); runs == before {
			return nil
		}
	}
}

// NextDue returns a time before which nothing falls due.
func (b *Broker) NextDue() time.Time { return time.Unix(0, b.tasks.NextDue()) }

// BeginStop says that clients are about to be disconnected through no fault of
// theirs: it counts as no attempt, and deletes no auto-delete queue.
// Each Receive returns.
func (b *Broker) BeginStop() {
	if !b.stopping.Swap(true) {
		close(b.stopBegun)
	}
}

// Stopping is closed by BeginStop.
func (b *Broker) Stopping() <-chan struct{} { return b.stopBegun }

// SpareDisk is store.Store.Spare.
func (b *Broker) SpareDisk(reserve int64) (spare int64, known bool) { return b.store.Spare(reserve) }

// Backup writes all that is stored, as of now.
func (b *Broker) Backup(w io.Writer) error { return b.store.Backup(w) }

// Close flushes and closes the store. Every session must have been closed.
func (b *Broker) Close() error {
	b.awaitHandovers()
	b.tasks.Stop()
	b.store.Gate.Lock()
	for _, v := range b.vhosts {
		for _, q := range v.queues {
			q.engine.EndDeliveries()
		}
		for _, sub := range v.subscribers {
			sub.mailbox.EndDeliveries()
		}
	}
	b.store.Gate.Unlock()
	return b.store.Close()
}
