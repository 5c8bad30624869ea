package broker

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/fault"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/store"
)

const (
	maxSubscriptions = 10_000
	// shareCandidates is how many connected members a share compares, to pick the least busy.
	shareCandidates = 4
)

// share is a shared subscription. Routing finds its Queue, which stands for one of its members.
type share struct {
	queue   Queue
	members []member
	turn    atomic.Uint64
}

type shareKey struct{ name, filter string }

type member struct {
	*subscriber
	subscription *mailbox.Subscription
}

// pick takes the members in turn, but passes over those that have ended, are away or are busier than the next.
func (s *share) pick() member {
	first := int(s.turn.Add(1) % uint64(len(s.members)))
	best := s.members[first]
	for i, compared := 0, 0; i < len(s.members) && compared < shareCandidates; i++ {
		switch m := s.members[(first+i)%len(s.members)]; {
		case m.ended:
		case m.visit != nil:
			if compared++; best.visit == nil || m.mailbox.Load() < best.mailbox.Load() {
				best = m
			}
		case best.ended || best.visit == nil && best.subscription.QoS == 0:
			best = m // nothing would wait for the other
		}
	}
	return best
}

// post gives a routed message to a session, or to a member of a share.
func (b *Batch) post(q *Queue, entry store.Entry, result *Published) {
	to := member{subscriber: q.subscriber}
	if q.share != nil {
		to = q.share.pick()
	}
	if to.ended { // and its subscriptions are being removed
		return
	}
	b.lock(to.Queue)
	taken, stored := to.mailbox.Post(entry, to.subscription, to.subscriber == b.publisher, b.now)
	if to.mu.Unlock(); taken {
		result.copies++
	}
	if stored {
		result.Epoch = b.Epoch()
	}
}

// bequeath passes a slice of an ended session's messages to those that it shared subscriptions with.
func (sub *subscriber) bequeath() {
	batch := sub.vhost.newBatch()
	defer batch.End()
	batch.lock(sub.Queue)
	heirs := sub.heirs
	entries, done := sub.mailbox.TakeShared(batch.now)
	if done {
		sub.heirs = nil // only this task reads them now
		sub.discard()
	} else {
		sub.task.Wake()
	}
	sub.mu.Unlock()
	for _, entry := range entries {
		i := slices.IndexFunc(heirs, func(key shareKey) bool {
			return sub.vhost.shares[key] != nil && binding.FilterMatches(key.filter, entry.Message.FullKey())
		})
		if i >= 0 {
			batch.post(&sub.vhost.shares[heirs[i]].queue, entry, &Published{})
		}
	}
}

func (v *vhost) topics() *exchangeNode {
	x, _ := v.exchanges.Lookup(TopicExchange) // it is built in
	return x
}

// allowFilter checks what a binding with the same meaning would need of the exchange.
func (s *Session) allowFilter(filter string) error {
	return s.allowListening(s.vhost.topics(), strings.ReplaceAll(filter, "+", "*"))
}

// Subscribed is the outcome of one subscription.
type Subscribed struct {
	Err error
	New bool
}

// Subscribe adds subscriptions, each in place of any with its share and filter, and returns once they are on disk.
func (visit *Visit) Subscribe(wanted []*mailbox.Subscription) (outcomes []Subscribed, err error) {
	sub := visit.subscriber
	v := sub.vhost
	err = v.change(func() error {
		others := v.topologyWeight() - v.weight
		return visit.each(wanted, func(s *mailbox.Subscription) {
			old := sub.mailbox.Subscription(s.Share, s.Filter)
			outcome := Subscribed{sub.rights.allowFilter(s.Filter), old == nil}
			if outcome.New {
				outcome.Err = firstError(outcome.Err, sub.checkSubscriptionCount(), v.checkRoomAt(others+v.weight))
			}
			if outcomes = append(outcomes, outcome); outcome.Err != nil {
				return
			}
			if old != nil {
				sub.unsubscribe(old)
			}
			sub.defineSubscription(s)
			sub.subscribe(s)
		})
	})
	return outcomes, err
}

func (sub *subscriber) checkSubscriptionCount() error {
	if sub.mailbox.SubscriptionCount() >= maxSubscriptions {
		return noRoom{fault.Precondition.Errorf("a session may have %d subscriptions", maxSubscriptions)}
	}
	return nil
}

// Unsubscribe removes the subscriptions with these shares and filters, and reports which there were.
func (visit *Visit) Unsubscribe(unwanted []*mailbox.Subscription) (existed []bool, err error) {
	sub := visit.subscriber
	err = sub.vhost.change(func() error {
		return visit.each(unwanted, func(s *mailbox.Subscription) {
			old := sub.mailbox.Subscription(s.Share, s.Filter)
			if existed = append(existed, old != nil); old != nil {
				sub.unsubscribe(old)
			}
		})
	})
	return existed, err
}

// each goes through a request in slices, for as long as the visit lasts.
func (visit *Visit) each(request []*mailbox.Subscription, alter func(*mailbox.Subscription)) error {
	for _, s := range request {
		if visit.subscriber.visit != visit {
			return ErrSuperseded
		}
		alter(s)
		visit.subscriber.vhost.pace(1)
	}
	return nil
}

func (sub *subscriber) defineSubscription(s *mailbox.Subscription) {
	if v := sub.vhost; sub.durable {
		s.Stored = v.store.NewID()
		v.define(s.Stored, "mqtt_subscription", text("vhost", v.name), text("name", sub.clientID), text("filter", s.Filter), text("share", s.Share),
			integer("qos", int64(s.QoS)), flag("no_local", s.NoLocal), flag("keeps_retain", s.KeepsRetain), integer("identifier", int64(s.Identifier)))
	}
}

func (v *vhost) restoreSubscription(id uint64, d stored) error {
	sub := v.subscribers[d.text("name")]
	if sub == nil {
		return fault.NotFound.Errorf("its session has ended")
	}
	sub.subscribe(&mailbox.Subscription{
		Filter: d.text("filter"), Share: d.text("share"), QoS: byte(d.integer("qos")),
		NoLocal: d.flag("no_local"), KeepsRetain: d.flag("keeps_retain"), Identifier: uint32(d.integer("identifier")), Stored: id,
	})
	return nil
}

func (sub *subscriber) subscribe(s *mailbox.Subscription) {
	v, key := sub.vhost, shareKey{s.Share, s.Filter}
	v.weight += subscriptionWeight(s)
	if sub.mailbox.Subscribe(s); s.Share == "" {
		v.topics().AddFilter(s.Filter, sub.Queue)
		return
	}
	group := v.shares[key]
	if group == nil {
		group = &share{}
		group.queue.share, v.shares[key] = group, group
		v.topics().AddFilter(s.Filter, &group.queue)
	}
	group.members = append(group.members, member{sub, s})
}

func (sub *subscriber) unsubscribe(s *mailbox.Subscription) {
	v, key := sub.vhost, shareKey{s.Share, s.Filter}
	v.undefine(s.Stored)
	v.weight -= subscriptionWeight(s)
	if sub.mailbox.Unsubscribe(s); s.Share == "" {
		v.topics().RemoveFilter(s.Filter, sub.Queue)
		return
	}
	group := v.shares[key]
	if group.members = slices.DeleteFunc(group.members, func(m member) bool { return m.subscriber == sub }); len(group.members) == 0 {
		v.topics().RemoveFilter(s.Filter, &group.queue)
		delete(v.shares, key)
	}
}
