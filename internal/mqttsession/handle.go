package mqttsession

import (
	"cmp"
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// ErrTooManyOpen refuses a QoS 2 publish while the client has not released so many others.
var ErrTooManyOpen = errors.New("too many QoS 2 publishes are not released")

// ErrSuperseded refuses a Handle whose session has ended, or has been taken over.
var ErrSuperseded = errors.New("the session has ended, or another connection has it")

// Connection is an MQTT connection. Any goroutine may call its methods, and none blocks.
type Connection interface {
	mailbox.Sink
	// Evict closes the connection. It has lost its session: to another, or by a change of rights.
	Evict(takenOver bool)
}

// Request is what a client asks for when it connects.
type Request struct {
	ClientID string
	// Fresh discards any session that the client has.
	Fresh bool
	// Expiry is how long the session outlasts the connection. With 0, nothing of it is stored.
	Expiry time.Duration
	Will   *Will
}

// Handle is a connection's hold on its session.
type Handle struct {
	session    *session
	connection Connection
	// Resumed is true if the session was there before.
	Resumed bool
}

// Open gives a client its session, and returns once that is on disk. It sets the
// actor's client id. Deliveries wait for Mailbox.Attach.
func (r *Registry) Open(actor *shard.Actor, connection Connection, request Request) (handle *Handle, err error) {
	actor.ClientID = request.ClientID
	wills := actor.NewBatch()
	if err := checkWill(wills, request.Will); err != nil {
		return nil, err
	}
	if err := r.renewToken(actor); err != nil {
		return nil, err
	}
	r.screenWill(wills, request.ClientID)
	var renewed bool
	r.shard.Exclusively(func(c *shard.Change) {
		old := r.sessions[request.ClientID]
		err = r.admit(actor, request, old)
		if err != nil {
			return
		}
		handle = &Handle{connection: connection, Resumed: old != nil && old.takeOver(c, wills, request.Fresh)}
		s := old
		if !handle.Resumed {
			s = r.newSession(c.NewID(), request.ClientID, actor.Account(), request.Expiry > 0, nil)
			r.sessions[request.ClientID] = s
		}
		// Another token of the same subject may have renewed or opened the session since renewToken.
		renewed = handle.Resumed && s.actor.Account().Renew(actor.Account().Principal())
		handle.session, s.handle, s.expiry = s, handle, request.Expiry
		s.setWill(request.Will)
		s.define(c)
	})
	if err != nil {
		return nil, err
	}
	if renewed {
		err = r.enforceOn([]*session{handle.session})
	}
	return handle, cmp.Or(err, r.shard.Wait(r.shard.Defined()))
}

// renewToken gives a session that a token has opened the rights of its holder's new one. It comes
// before the connection has the session, since the loss of a subscription would close that.
func (r *Registry) renewToken(actor *shard.Actor) error {
	renewed := actor.Account().Principal()
	if renewed.Token() == nil {
		return nil
	}
	var old *session
	r.shard.View(func() { old = r.sessions[actor.ClientID] })
	if old == nil || !old.actor.Account().Renew(renewed) {
		return nil
	}
	return r.enforceOn([]*session{old})
}

// admit checks a request against the session that its client id has, which may be nil.
func (r *Registry) admit(actor *shard.Actor, request Request, old *session) error {
	if err := actor.Account().Principal().Admit(); err != nil {
		return err
	}
	if old != nil && !old.actor.Account().SameHolder(actor.Account()) {
		return fault.AccessRefused.Errorf("client id '%s' has a session of another user", request.ClientID)
	}
	// A client may always resume its session. One whose session ends with the connection is
	// limited by the number of connections, unless it brings a large will.
	storesMore := request.Expiry > 0 && (old == nil || !old.durable)
	if storesMore || request.Will.weight() > sessionWeight {
		return r.shard.CheckTopologyRoom()
	}
	return nil
}

// takeOver readies a session for a new connection, and reports false if it has ended it instead.
func (s *session) takeOver(c *shard.Change, wills *shard.Batch, fresh bool) (resumed bool) {
	now := c.Now()
	if s.handle != nil {
		s.handle.connection.Evict(true)
		s.detach(now)
	}
	ends := fresh || s.endsAt() <= now
	due := s.takeWill(now, ends)
	if ends {
		s.end(c)
	}
	s.publishWill(c, wills, due)
	return !ends
}

// Close lets go of the session, which then lasts for so long. The will is published unless it is revoked.
func (h *Handle) Close(expiry time.Duration, revokeWill bool) {
	s := h.session
	s.update(func(now int64) bool {
		if s.handle != h {
			return false
		}
		s.expiry = expiry
		if revokeWill {
			s.setWill(nil)
		}
		s.detach(now)
		return true
	})
}

// Use runs a function on the session's mailbox, within a batch. It returns the
// ticket that must be committed before the client is told of the outcome.
func (h *Handle) Use(b *shard.Batch, use func(*mailbox.Mailbox)) (shard.Ticket, error) {
	s := h.session
	b.Enter()
	if s.handle != h {
		return shard.Ticket{}, ErrSuperseded
	}
	b.Lock(&s.driver)
	defer s.driver.Unlock()
	use(s.mailbox)
	if !s.durable {
		return shard.Ticket{}, nil
	}
	return b.Ticket(), nil
}

// Publish routes a message of the client's, and retains it if it is so marked.
// With a packet id it does that once, however often it is asked before the id is
// released, and also across a crash: the id is stored in the commit that routes it.
func (h *Handle) Publish(b *shard.Batch, m message.Message, packetID uint16, maxOpen int) (shard.Published, error) {
	b.Screen(m)
	b.Enter()
	if h.session.handle != h {
		return shard.Published{}, ErrSuperseded
	}
	if packetID != 0 {
		again, open := false, 0
		_, _ = h.Use(b, func(box *mailbox.Mailbox) { again, open = box.HasReceived(packetID) }) // the handle was just checked
		if again {
			return shard.Published{Routed: true, Ticket: b.Ticket()}, nil
		} else if open >= maxOpen {
			return shard.Published{}, ErrTooManyOpen
		}
	}
	result, err := h.session.publish(b, m)
	if err != nil || packetID == 0 || result.Refused {
		return result, err
	}
	ticket, err := h.Use(b, func(box *mailbox.Mailbox) { box.Receive(packetID) })
	result.Ticket = result.Ticket.Max(ticket)
	return result, err
}
