package broker

import (
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

// ErrTooManyOpen refuses a QoS 2 publish while the client has not released so many others.
var ErrTooManyOpen = errors.New("too many QoS 2 publishes are not released")

// ErrSuperseded refuses a Visit whose session has ended, or has been taken over.
var ErrSuperseded = errors.New("the session has ended, or another connection has it")

// Visitor is an MQTT connection. Any goroutine may call its methods, and none blocks.
type Visitor interface {
	mailbox.Sink
	// Evict closes the connection. It has lost its session: to another, or by a change of rights.
	Evict(takenOver bool)
}

// Arrival is what an MQTT client says when it connects.
type Arrival struct {
	ClientID string
	// Fresh discards any session that the client has.
	Fresh bool
	// Expiry is how long the session outlasts the connection. With 0, nothing of it is stored.
	Expiry time.Duration
	Will   *Will
}

// Visit is a connection's hold on its session.
type Visit struct {
	subscriber *subscriber
	visitor    Visitor
	// Resumed is true if the session was there before.
	Resumed bool
}

// Visit gives the client its session, and returns once that is on disk. Deliveries wait for Mailbox.Attach.
func (s *Session) Visit(visitor Visitor, a Arrival) (visit *Visit, err error) {
	v := s.vhost
	s.clientID = a.ClientID
	if a.Will != nil {
		batch := s.NewBatch()
		_, _, err = batch.check(a.Will.Message)
		if batch.End(); err != nil {
			return nil, err
		}
	}
	wills := s.NewBatch()
	var epoch Epoch
	err = v.change(func() error {
		sub, now := v.subscribers[a.ClientID], v.now()
		switch {
		case v.grants[s.user] == nil:
			return refuseVHost(s.user, v.name)
		case sub != nil && sub.rights.user != s.user:
			return fault.AccessRefused.Errorf("client id '%s' has a session of another user", a.ClientID)
		}
		if err := v.checkRoomFor(a); err != nil {
			return err
		}
		if sub != nil {
			if sub.visit != nil {
				sub.visit.visitor.Evict(true)
				sub.leave(now)
			}
			ends := a.Fresh || sub.endsAt() <= now
			due := sub.takeWill(now, ends)
			if ends {
				sub.end()
				sub = nil
			}
			wills.publishWill(due, now)
		}
		visit = &Visit{sub, visitor, sub != nil}
		if sub == nil {
			sub = v.newSubscriber(v.store.NewID(), a.ClientID, s.user, a.Expiry > 0, nil)
			v.subscribers[a.ClientID] = sub
		}
		visit.subscriber, sub.visit, sub.expiry = sub, visit, a.Expiry
		sub.setWill(a.Will)
		epoch = sub.define()
		return nil
	})
	wills.flush()
	return visit, firstError(err, v.Wait(epoch))
}

// Leave ends the visit. The session then lasts for so long, and the will is published unless it is revoked.
func (visit *Visit) Leave(expiry time.Duration, revokeWill bool) {
	sub := visit.subscriber
	sub.lapse(func(now int64) bool {
		if sub.visit != visit {
			return false
		}
		if sub.expiry = expiry; revokeWill {
			sub.setWill(nil)
		}
		sub.leave(now)
		return true
	})
}

// Use runs a function on the session's mailbox, within a batch. It returns the
// epoch that must be committed before the client is told of the outcome.
func (visit *Visit) Use(b *Batch, use func(*mailbox.Mailbox)) (Epoch, error) {
	sub := visit.subscriber
	if b.enter(); sub.visit != visit {
		return 0, ErrSuperseded
	}
	b.lock(sub.Queue)
	defer sub.mu.Unlock()
	if use(sub.mailbox); !sub.durable {
		return 0, nil
	}
	return b.Epoch(), nil
}

// Publish routes a message of the client's, and retains it if it is so marked.
// With a packet id it does that once, however often it is asked before the id is
// released, and also across a crash: the id is stored in the commit that routes it.
func (visit *Visit) Publish(b *Batch, m message.Message, packetID uint16, maxOpen int) (Published, error) {
	if b.enter(); visit.subscriber.visit != visit {
		return Published{}, ErrSuperseded
	}
	if packetID != 0 {
		again, open := false, 0
		_, _ = visit.Use(b, func(box *mailbox.Mailbox) { again, open = box.HasReceived(packetID) }) // it was just checked
		if again {
			return Published{Routed: true, Epoch: b.Epoch()}, nil
		} else if open >= maxOpen {
			return Published{}, ErrTooManyOpen
		}
	}
	result, err := b.publishTopic(m, visit.subscriber.clientID)
	if err != nil || packetID == 0 || result.Refused {
		return result, err
	}
	epoch, err := visit.Use(b, func(box *mailbox.Mailbox) { box.Receive(packetID) })
	result.Epoch = max(result.Epoch, epoch)
	return result, err
}
