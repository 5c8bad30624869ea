package broker

import (
	"cmp"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/store"
)

// TopicExchange is where MQTT's topics live.
const TopicExchange = "amq.topic"

// offlineBytes bounds the bodies that wait for a client that is away.
const offlineBytes = 1 << 30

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

	ending
}

func (v *vhost) newSubscriber(id uint64, clientID, user string, durable bool, recovered *store.Recovered) *subscriber {
	q := &Queue{vhost: v, id: id, durable: durable}
	sub := &subscriber{Queue: q, clientID: clientID, rights: &Session{vhost: v, user: user, clientID: clientID}}
	q.spec.Name, q.task, q.subscriber = "MQTT session "+clientID, v.tasks.NewTask(sub.attend), sub
	sub.mailbox = mailbox.New(v.store, id, durable, v.offlineLimit, recovered, store.WaiterFunc(q.task.Wake))
	q.worker = sub.mailbox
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

// sessionName is how a stored subscription refers to its session.
type sessionName struct {
	vhost    *vhost
	clientID string
}

func (r restoration) restoreSubscriber(v *vhost, id uint64, d stored) error {
	sub := v.newSubscriber(id, cmp.Or(d.text("ended"), d.text("name")), d.text("user"), true, r.recovered)
	r.sessions[sessionName{v, sub.clientID}] = sub
	sub.task.Wake()
	if d.text("ended") != "" {
		sub.storedAsEnded, sub.unrouted = true, true
		sub.beginEnding()
		return nil
	}
	v.subscribers[sub.clientID] = sub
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
	return nil
}

func (sub *subscriber) leave(now int64) {
	sub.visit, sub.leftAt = nil, now
	sub.mailbox.Detach()
	if sub.mailbox.HandingOver() {
		sub.task.Wake()
	}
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

// attend is the session's turn in the background.
func (sub *subscriber) attend() {
	sub.work()
	sub.handOver()
	gate := &sub.vhost.store.Gate
	gate.RLock()
	sub.mu.Lock()
	due, untidy := sub.nextDue(), sub.mailbox.HasSpent() || sub.isDrained()
	sub.mu.Unlock()
	gate.RUnlock()
	if untidy {
		sub.vhost.exclusively(sub.tidy)
	}
	if due <= sub.vhost.now() {
		sub.lapse(func(now int64) bool { return sub.nextDue() <= now })
	} else {
		sub.task.WakeAt(due)
	}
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
