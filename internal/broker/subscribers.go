package broker

import (
	"errors"
	"time"

	"github.com/cairnmq/cairnmq/internal/fault"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/message"
	"github.com/cairnmq/cairnmq/store"
)

// TopicExchange is where MQTT's topics live.
const TopicExchange = "amq.topic"

// offlineBytes bounds the bodies that wait for a client that is away.
const offlineBytes = 1 << 30

// ErrSuperseded refuses a Visit whose session has ended, or has been taken over.
var ErrSuperseded = errors.New("the session has ended, or another connection has it")

// subscriber is an MQTT session. Its Queue is in no list of queues, and drives a mailbox.
// The gate guards the fields, and the Queue's lock what is inside the mailbox.
type subscriber struct {
	*Queue
	mailbox  *mailbox.Mailbox
	clientID string
	// rights is the user's access, for when the client is away.
	rights *Session

	visit  *Visit // nil while the client is away
	leftAt int64
	expiry time.Duration
	will   *Will

	ended bool
	// heirs are the shared subscriptions that it had when it ended, until they have got its messages.
	heirs []shareKey
}

// Will is a message to publish for a client that has gone without a word.
type Will struct {
	Message message.Message
	Delay   time.Duration
}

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
			sub = v.addSubscriber(v.store.NewID(), a.ClientID, s.user, a.Expiry > 0, nil)
		}
		visit.subscriber, sub.visit, sub.expiry = sub, visit, a.Expiry
		sub.setWill(a.Will)
		epoch = sub.define()
		return nil
	})
	wills.flush()
	return visit, firstError(err, v.Wait(epoch))
}

func (v *vhost) addSubscriber(id uint64, clientID, user string, durable bool, recovered *store.Recovered) *subscriber {
	q := &Queue{vhost: v, id: id, durable: durable}
	sub := &subscriber{Queue: q, clientID: clientID, rights: &Session{vhost: v, user: user, clientID: clientID}}
	q.spec.Name, q.task, q.subscriber = "MQTT session "+clientID, v.tasks.NewTask(sub.attend), sub
	sub.mailbox = mailbox.New(v.store, id, durable, v.offlineLimit, recovered, store.WaiterFunc(q.task.Wake))
	q.worker, v.subscribers[clientID] = sub.mailbox, sub
	v.weight += sessionWeight
	return sub
}

// define stores a durable session, and returns the epoch that has it.
func (sub *subscriber) define() Epoch {
	if !sub.durable {
		return 0
	}
	fields := []message.Field{
		text("vhost", sub.vhost.name), text("name", sub.clientID), text("user", sub.rights.user), integer("expiry", int64(sub.expiry)),
	}
	if sub.visit == nil {
		fields = append(fields, integer("left_at", sub.leftAt))
	}
	if sub.will != nil {
		fields = append(fields, text("will", sub.will.Message.Record()), integer("will_delay", int64(sub.will.Delay)))
	}
	sub.vhost.define(sub.id, "mqtt_session", fields...)
	return sub.vhost.store.Epoch()
}

func (v *vhost) restoreSubscriber(id uint64, d stored, recovered *store.Recovered) error {
	sub := v.addSubscriber(id, d.text("name"), d.text("user"), true, recovered)
	sub.expiry, sub.leftAt = time.Duration(d.integer("expiry")), d.integer("left_at")
	if d.Get("will").Present() {
		will, err := message.FromRecord(d.text("will"))
		if err != nil {
			return err
		}
		sub.setWill(&Will{will, time.Duration(d.integer("will_delay"))})
	}
	if sub.leftAt == 0 { // it was connected when the broker crashed
		sub.leftAt = v.now()
		sub.define()
	}
	sub.task.Wake()
	return nil
}

func (sub *subscriber) leave(now int64) {
	sub.visit, sub.leftAt = nil, now
	sub.mailbox.Detach()
}

func (sub *subscriber) endsAt() int64 {
	if sub.visit != nil || sub.ended {
		return store.Never
	}
	return sub.leftAt + int64(sub.expiry)
}

// nextDue returns when the will is to be published, or the session to end.
func (sub *subscriber) nextDue() int64 {
	if sub.will != nil && sub.visit == nil {
		return min(sub.endsAt(), sub.leftAt+int64(sub.will.Delay))
	}
	return sub.endsAt()
}

func (sub *subscriber) setWill(will *Will) {
	sub.vhost.weight += will.weight() - sub.will.weight()
	sub.will = will
}

func (sub *subscriber) takeWill(now int64, ending bool) (due *Will) {
	if ending || sub.nextDue() <= now {
		due = sub.will
		sub.setWill(nil)
	}
	return due
}

// publishWill needs the exclusive hold of the gate that took the will, so that a
// crash cannot fall between the two. The caller flushes the batch once outside.
func (b *Batch) publishWill(will *Will, now int64) {
	if will == nil {
		return
	}
	b.open, b.now = true, now
	_, err := b.publishTopic(will.Message)
	if b.finish(); err != nil {
		b.vhost.log.Warn().Str("client_id", b.session.clientID).Err(err).Msg("a will was not published")
	}
}

// lapse makes a change to the session, then does what has fallen due. It does not wait for its last commit.
func (sub *subscriber) lapse(change func(now int64) (made bool)) {
	wills := sub.rights.NewBatch()
	sub.vhost.exclusively(func() {
		now := sub.vhost.now()
		if !change(now) {
			return
		}
		ends := sub.endsAt() <= now
		due := sub.takeWill(now, ends)
		if ends {
			sub.end()
		} else {
			sub.define()
			sub.task.WakeAt(sub.nextDue())
		}
		wills.publishWill(due, now)
	})
	wills.flush()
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

// attend is the session's turn in the background.
func (sub *subscriber) attend() {
	sub.work()
	gate := &sub.vhost.store.Gate
	gate.RLock()
	due, bequeathing := sub.nextDue(), len(sub.heirs) > 0
	gate.RUnlock()
	switch {
	case bequeathing:
		sub.bequeath()
	case due <= sub.vhost.now():
		sub.lapse(func(now int64) bool { return sub.nextDue() <= now })
	default:
		sub.task.WakeAt(due)
	}
}

// end removes the session, and its will if that has not been taken. It is a part of a change.
func (sub *subscriber) end() {
	v := sub.vhost
	if sub.visit != nil {
		sub.visit.visitor.Evict(false)
	}
	if delete(v.subscribers, sub.clientID); sub.durable {
		v.undefine(sub.id)
	}
	sub.visit, sub.ended = nil, true
	sub.setWill(nil)
	v.weight -= sessionWeight
	v.counters.deletedQueues.Add(sub.mailbox.Totals())
	sub.mailbox.End()
	v.afterwards(sub.windUp)
}

// windUp removes an ended session's subscriptions in slices, then its messages.
func (sub *subscriber) windUp() {
	var heirs []shareKey
	for s := range sub.mailbox.Subscriptions() {
		if sub.unsubscribe(s); s.Share != "" && sub.mailbox.Backlog() > 0 {
			heirs = append(heirs, shareKey{s.Share, s.Filter})
		}
		sub.vhost.pace(1)
	}
	if sub.heirs = heirs; len(heirs) > 0 {
		sub.task.Wake()
	} else {
		sub.discard()
	}
	sub.vhost.pace(1)
}

func (sub *subscriber) discard() {
	sub.mailbox.Drop()
	sub.task.Cancel()
	sub.vhost.shedder.forget(sub.Queue)
}

// enforceSubscribers ends the sessions of users who have lost the vhost, and the subscriptions that they may no longer have.
func (v *vhost) enforceSubscribers() {
	for _, sub := range v.subscribers {
		if v.grants[sub.rights.user] == nil {
			sub.end()
			v.pace(removalCost)
			continue
		}
		for s := range sub.mailbox.Subscriptions() {
			if sub.rights.allowFilter(s.Filter) != nil {
				if sub.unsubscribe(s); sub.visit != nil {
					sub.visit.visitor.Evict(false)
				}
			}
			v.pace(1)
		}
	}
}
