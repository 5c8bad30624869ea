package shard

import (
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// Actor is a client as the data plane sees it: an account in one vhost, and the exclusive queues that it owns.
// Calls that are made for it check its rights as they are at that moment. They take the gate,
// so the caller must have no Batch open.
type Actor struct {
	// ClientID is that of an MQTT client, or empty. It is set before the actor is used.
	ClientID string
	// Auditor, unless nil, is told of what the actor removes or moves without consuming it. It is set likewise.
	Auditor func(Deed)

	vhost   *VHost
	account *access.Account
	// connection is empty until Attach.
	connection string
	// exclusive is guarded by the gate.
	exclusive map[*Queue]struct{}
}

// NewActor returns an actor that has the rights of an account.
func (v *VHost) NewActor(account *access.Account) *Actor { return &Actor{vhost: v, account: account} }

// Attach says, before the actor is used, that it is a lasting connection of that name.
func (a *Actor) Attach(connection string) {
	a.connection = connection
	a.vhost.counters.connectionsOpened.Add(1)
}

// Account returns what the actor was made with.
func (a *Actor) Account() *access.Account { return a.account }

// User returns the name of the actor's user.
func (a *Actor) User() string { return a.account.Principal().Name() }

// UserID returns what tells the actor's user from others of that name.
func (a *Actor) UserID() string { return a.account.Principal().ID() }

// Close deletes the actor's exclusive queues.
func (a *Actor) Close() error {
	s := a.vhost.shard
	var owned []*Queue
	s.View(func() { owned = slices.Collect(maps.Keys(a.exclusive)) })
	if len(owned) == 0 {
		return nil
	}
	for _, q := range owned {
		q.awaitPostponed()
	}
	return s.Change(func(c *Change) error {
		for q := range a.exclusive {
			c.RemoveQueue(q)
			c.Pace(0)
		}
		return nil
	})
}

// Queue finds a queue that is not another actor's. The caller holds the gate.
func (a *Actor) Queue(name string) (*Queue, error) {
	q, err := a.vhost.Queue(name)
	if err == nil && q.owner != nil && q.owner != a {
		return nil, a.vhost.Locked(name)
	}
	return q, err
}

// Exchange finds an exchange. The caller holds the gate.
func (a *Actor) Exchange(name string) (*Exchange, error) { return a.vhost.Exchange(name) }

// InspectQueue is a passive declaration, which needs no right.
func (a *Actor) InspectQueue(name string) (status QueueStatus, err error) {
	if IsReplyName(name) {
		return a.vhost.inspectReplyName(name)
	}
	batch := a.NewBatch()
	defer batch.End()
	err = batch.withQueue(name, func(q *Queue, now int64) error {
		status = q.renewLocked(now)
		return nil
	})
	return status, err
}

// withQueue runs a function on a locked queue that is up to date.
func (b *Batch) withQueue(name string, use func(q *Queue, now int64) error) error {
	b.Enter()
	q, err := b.actor.Queue(name)
	if err != nil {
		return err
	}
	b.advance(&q.driver)
	b.Lock(&q.driver)
	defer q.driver.Unlock()
	return use(q, b.now)
}

// read runs a function on a locked queue that the actor may read, and then advances the queue.
func (a *Actor) read(name string, use func(q *Queue, now int64) error) error {
	return a.withRevived(name, a.account.JudgeRight(access.Read, "queue", name), use)
}

// withRevived is read for any right. After a restart, it first waits until the queue has found its messages that are in flight.
func (a *Actor) withRevived(name string, allowed access.Verdict, use func(q *Queue, now int64) error) error {
	batch := a.NewBatch()
	defer batch.End()
	for {
		batch.Enter()
		if err := allowed.Err(); err != nil {
			return err
		}
		var reviving *queueEngine
		err := batch.withQueue(name, func(q *Queue, now int64) error {
			if e, isQueue := q.engine.(*queueEngine); isQueue && e.Reviving() {
				reviving = e
				return nil
			}
			return use(q, now)
		})
		if reviving == nil {
			return err
		}
		if err := batch.awaitBackground(reviving, reviving.Reviving); err != nil {
			return err
		}
	}
}

// awaitBackground returns when a queue is no longer busy with something that its task goes on with.
func (b *Batch) awaitBackground(e *queueEngine, busy func() bool) error {
	return b.withDisk(e, func() (done bool) {
		if busy() {
			e.of.driver.Wake() // Any batch may finish the work, but only a run of the task ends the wait for it.
		}
		return !busy()
	})
}

// How the calls that get at single messages refuse a stream.
const (
	streamIsNotRead   = "%v is a stream: only a consumer can read it, and only retention removes from it"
	streamIsNotLeased = "%v is a stream, and only classic and quorum queues lease messages"
)

// readMessages is read for a function that needs a classic or a quorum queue.
func (a *Actor) readMessages(name, refusal string, use func(e *queueEngine, now int64) error) error {
	return a.read(name, func(q *Queue, now int64) error {
		engine, ok := q.engine.(*queueEngine)
		if !ok {
			return fault.Unsupported.Errorf(refusal, q)
		}
		return use(engine, now)
	})
}

// CountConfirms records that the actor's protocol has confirmed so many publishes.
func (a *Actor) CountConfirms(n int64) { a.vhost.counters.confirmed.Add(n) }
