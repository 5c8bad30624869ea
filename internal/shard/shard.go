// Package shard is the data plane: it publishes, routes, delivers, dead-letters and
// releases. A Shard is a gate, a store with its committer, and some vhosts.
//
// The packages below it (queue, stream, schedule, exchange, dlx) decide what should
// happen to a message. This one takes the locks, reads the clock and carries that out. Of
// users it knows only an access.Principal, and of policies only what they have decided.
//
// It is the only user of the gate, and offers three ways through it, which gate.go explains:
// View to look, a Batch to move messages, and a Change to alter the topology.
//
// Lock order: Shard.topology, the gate, a queue's dead-letter lock, then one Driver's lock, then
// the schedule's, and last whatever a queue.Sink takes.
package shard

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/task"
	"github.com/cairnmq/cairnmq/store"
)

// Options configures a Shard.
type Options struct {
	Store store.Options
	// Now drives message time: TTLs, delays and expiry. Nil means the real clock.
	Now func() time.Time
	// OnRelease, unless nil, is told how late each scheduled message is routed. It must not block.
	OnRelease func(lateness time.Duration)
	// Principal returns what a user, by id, may do in a vhost now. A series runs only while its publisher has the right.
	Principal func(user, vhost string) *access.Principal
	// Alarm, unless nil, pauses series while it is raised.
	Alarm *alarm.Alarm
	Log   zerolog.Logger
}

// Shard is one running data plane.
type Shard struct {
	store     *store.Store
	shares    *budget.Shares
	tasks     *task.Runner
	clock     func() time.Time
	log       zerolog.Logger
	onRelease func(time.Duration)
	principal func(user, vhost string) *access.Principal
	alarm     *alarm.Alarm

	gate gate
	// topology is held shared by whoever changes queues, exchanges or bindings, and exclusively by Freeze.
	topology sync.RWMutex
	// definedIn is the last epoch that changed a definition.
	definedIn atomic.Uint64

	shedder shedder
	reaper  reaper

	stopping  atomic.Bool
	stopBegun chan struct{}
}

// Open starts a shard that has no vhosts yet, and returns what its store has recovered.
func Open(options Options) (*Shard, *store.Recovered, error) {
	s := &Shard{clock: options.Now, log: options.Log, onRelease: options.OnRelease, stopBegun: make(chan struct{})}
	s.principal, s.alarm = options.Principal, options.Alarm
	if s.clock == nil {
		s.clock = time.Now
	}
	s.gate.opened, s.gate.budget = time.Now(), DefaultBudget
	options.Store.Log, options.Store.OnSeal, options.Store.Now = options.Log, s.gate.noteSeal, s.clock
	opened, recovered, err := store.Open(options.Store)
	if err != nil {
		return nil, nil, err
	}
	s.store, s.shares, s.gate.lock = opened, opened.Shares(), &opened.Gate
	s.tasks = task.NewRunner(s.now)
	s.shedder.task = s.tasks.NewTaskIn(task.Housekeeping, s.shed)
	s.reaper.task = s.tasks.NewTaskIn(task.Housekeeping, s.reap)
	return s, recovered, nil
}

// Store returns the shard's store. Whatever changes it needs a Batch or a Change.
func (s *Shard) Store() *store.Store { return s.store }

// Tasks returns the runner of background work, which goes by the clock of messages.
func (s *Shard) Tasks() *task.Runner { return s.tasks }

// Now returns the time by the clock that messages live by.
func (s *Shard) Now() time.Time { return s.clock() }

func (s *Shard) now() int64 { return s.clock().UnixNano() }

// Quiesce returns once all that is due has been done, and is on disk. It is for
// a caller that moves the clock, and may never return under a steady load.
func (s *Shard) Quiesce() error {
	for runs := s.tasks.Drain(); ; {
		// The second commit starts only when the first has woken all its waiters.
		if err := errors.Join(s.store.Sync(), s.store.Sync()); err != nil {
			return err
		}
		before := runs
		runs = s.tasks.Drain()
		if runs == before {
			return nil
		}
	}
}

// BeginStop says that clients are about to be disconnected through no fault of
// theirs: it counts as no attempt, and deletes no auto-delete queue. Each Receive returns.
func (s *Shard) BeginStop() {
	if !s.stopping.Swap(true) {
		close(s.stopBegun)
	}
}

// Stopping is closed by BeginStop.
func (s *Shard) Stopping() <-chan struct{} { return s.stopBegun }

// Close stops the background work, makes a last change, and then flushes and closes the store.
func (s *Shard) Close(last func(*Change)) error {
	s.tasks.Stop()
	s.Exclusively(last)
	return s.store.Close()
}
