package mqttsession

import (
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// sessionWeight is about the memory that an idle session takes.
const sessionWeight = 2 << 10

// session is what the broker remembers of one client id, also while the client is away.
// The gate guards the fields, and the driver's lock what is inside the mailbox.
type session struct {
	driver   shard.Driver
	endpoint shard.Endpoint
	registry *Registry
	id       uint64
	durable  bool
	mailbox  *mailbox.Mailbox
	// actor has the client id, and the user's rights for when the client is away.
	actor *shard.Actor

	handle *Handle // nil while the client is away
	leftAt int64
	expiry time.Duration
	will   *Will

	ending
}

func (r *Registry) newSession(id uint64, clientID string, account *access.Account, durable bool, recovered *store.Recovered) *session {
	s := &session{registry: r, id: id, durable: durable, actor: r.vhost.NewActor(account)}
	s.actor.ClientID, s.endpoint.Destination = clientID, s
	s.driver.Start(r.vhost, s, s.run, func(owner store.Waiter) shard.Machine {
		s.mailbox = mailbox.New(r.shard.Store(), id, durable, r.offlineLimit, recovered, owner)
		return s.mailbox
	})
	r.charge(sessionWeight)
	return s
}

func (s *session) clientID() string { return s.actor.ClientID }

func (s *session) String() string {
	return "MQTT session '" + s.clientID() + "' in vhost '" + s.registry.vhost.Name() + "'"
}

// Accept takes a message that one or more of the session's own subscriptions match.
func (s *session) Accept(b *shard.Batch, a queue.Arrival) shard.Acceptance {
	return s.post(b, entryOf(b, a), nil, b.Publisher(), a.Run)
}

func entryOf(b *shard.Batch, a queue.Arrival) store.Entry {
	return store.Entry{Message: a.Message, Deadline: mailbox.DeadlineOf(a.Message, b.Now()), SharedID: a.SharedID}
}

// post puts a message in the mailbox. Unless it is nil, shared is the shared subscription that brought it.
// A run of a series is not sent before its commit, unless the subscription has QoS 0 and so keeps nothing.
func (s *session) post(b *shard.Batch, entry store.Entry, shared *mailbox.Subscription, publisher string, run bool) shard.Acceptance {
	b.Lock(&s.driver)
	if run {
		s.mailbox.FenceEnd()
		if entry.Deadline == b.Now() {
			entry.Deadline += queue.RunGrace
		}
	}
	taken, stored := s.mailbox.Post(entry, shared, s.clientID() == publisher, b.Now())
	s.driver.Unlock()
	return shard.Acceptance{Taken: taken, Stored: stored}
}

// detach is for a session whose client has gone.
func (s *session) detach(now int64) {
	s.handle, s.leftAt = nil, now
	s.mailbox.Detach()
	if s.mailbox.HandingOver() {
		s.driver.Wake()
	}
}

func (s *session) endsAt() int64 {
	if s.handle != nil || s.ended {
		return store.Never
	}
	return s.leftAt + int64(s.expiry)
}

// nextDue returns when the will is to be published, or the session to end.
func (s *session) nextDue() int64 {
	if s.will != nil && s.handle == nil {
		return min(s.endsAt(), s.leftAt+int64(s.will.Delay))
	}
	return s.endsAt()
}

// update makes a change to the session, unless that reports false, and then does
// what has fallen due: the will, or the end. It does not wait for its last commit.
func (s *session) update(alter func(now int64) (made bool)) {
	wills := s.actor.NewBatch()
	s.registry.screenWill(wills, s.clientID())
	s.registry.shard.Exclusively(func(c *shard.Change) {
		now := c.Now()
		if !alter(now) {
			return
		}
		ends := s.endsAt() <= now
		due := s.takeWill(now, ends)
		if ends {
			s.end(c)
		} else {
			s.define(c)
			s.driver.WakeAt(s.nextDue())
		}
		s.publishWill(c, wills, due)
	})
}

// run is the session's work in the background.
func (s *session) run() {
	s.driver.Run()
	s.handOver()
	var due int64
	var untidy bool
	s.inspect(func() { due, untidy = s.nextDue(), s.mailbox.HasSpent() || s.isDrained() })
	if untidy {
		s.registry.shard.Exclusively(s.tidy)
	}
	if due <= s.registry.shard.Now().UnixNano() {
		s.update(func(now int64) bool { return s.nextDue() <= now })
	} else {
		s.driver.WakeAt(due)
	}
}

// inspect runs a function that reads the session or its mailbox.
func (s *session) inspect(look func()) {
	s.registry.shard.View(func() {
		s.driver.Lock()
		defer s.driver.Unlock()
		look()
	})
}
