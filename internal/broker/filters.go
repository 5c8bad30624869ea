package broker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
)

const maxSubscriptions = 10_000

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
	// Subscription is the one that is in force, which is the old one if it was asked for again.
	Subscription *mailbox.Subscription
}

// Subscribe adds subscriptions, each in place of any with its share and filter, and returns once they are on disk.
func (visit *Visit) Subscribe(wanted []*mailbox.Subscription) (outcomes []Subscribed, err error) {
	sub := visit.subscriber
	v := sub.vhost
	err = v.change(func() error {
		others := v.topologyWeight() - v.weight
		return visit.each(wanted, func(s *mailbox.Subscription) {
			old := sub.mailbox.Subscription(s.Share, s.Filter)
			if old != nil && old.SameOptions(s) {
				s = old
			}
			outcome := Subscribed{sub.rights.allowFilter(s.Filter), old == nil, s}
			if outcome.New || s != old && sub.mailbox.StillNeeds(old) {
				outcome.Err = firstError(outcome.Err, sub.checkSubscriptionCount(), v.checkRoomAt(others+v.weight))
			}
			if outcomes = append(outcomes, outcome); outcome.Err != nil || s == old {
				return
			}
			if old != nil {
				sub.unsubscribe(old)
			}
			sub.mailbox.Subscribe(s)
			sub.defineSubscription(s, false)
			v.weight += subscriptionWeight(s)
			sub.route(s)
		})
	})
	return outcomes, err
}

func (sub *subscriber) checkSubscriptionCount() error {
	if sub.mailbox.SubscriptionCount() >= maxSubscriptions {
		return noRoom{fault.Precondition.Errorf("a session may have %d subscriptions, with those that it has ended and whose messages still wait", maxSubscriptions)}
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

// defineSubscription stores one. A former one names its session in a field of
// its own, so that a release which knows of none takes it for an orphan and deletes it.
func (sub *subscriber) defineSubscription(s *mailbox.Subscription, former bool) {
	if !sub.durable {
		return
	}
	fields := []message.Field{
		text("vhost", sub.vhost.name), text("filter", s.Filter), text("share", s.Share), integer("qos", int64(s.QoS)), flag("no_local", s.NoLocal),
		flag("keeps_retain", s.KeepsRetain), integer("identifier", int64(s.Identifier)), integer("since", int64(s.Since)),
	}
	if former {
		fields = append(fields, text("former_of", sub.clientID), integer("until", int64(s.Until)))
	} else {
		fields = append(fields, text("name", sub.clientID))
	}
	sub.vhost.define(s.ID, "mqtt_subscription", fields...)
}

func (r restoration) restoreSubscription(v *vhost, id uint64, d stored) error {
	sub, former := r.sessions[sessionName{v, cmp.Or(d.text("name"), d.text("former_of"))}], d.text("name") == ""
	if sub == nil || sub.ended && d.text("share") == "" {
		return fault.NotFound.Errorf("its session has ended")
	}
	s := &mailbox.Subscription{
		Filter: d.text("filter"), Share: d.text("share"), QoS: byte(d.integer("qos")), NoLocal: d.flag("no_local"), KeepsRetain: d.flag("keeps_retain"),
		Identifier: uint32(d.integer("identifier")), ID: id, Since: uint64(d.integer("since")), Until: uint64(d.integer("until")),
	}
	if sub.mailbox.Restore(s, former) {
		sub.defineSubscription(s, former)
	}
	if v.weight += subscriptionWeight(s); !former && !sub.ended {
		sub.route(s)
	}
	return nil
}

// route lets messages find a subscription.
func (sub *subscriber) route(s *mailbox.Subscription) {
	v, key := sub.vhost, shareKey{s.Share, s.Filter}
	if s.Share == "" {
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
	sub.unroute(s)
	if kept := sub.mailbox.Unsubscribe(s); !kept {
		sub.forget(s)
		return
	}
	sub.defineSubscription(s, true)
	if s.Share != "" {
		sub.task.Wake()
	}
}

func (sub *subscriber) forget(s *mailbox.Subscription) {
	if sub.vhost.weight -= subscriptionWeight(s); sub.durable {
		sub.vhost.undefine(s.ID)
	}
}

// forgetSpent removes, in slices, the former subscriptions whose messages have all gone.
func (sub *subscriber) forgetSpent() {
	for s := sub.mailbox.TakeSpent(); s != nil; s = sub.mailbox.TakeSpent() {
		sub.forget(s)
		sub.vhost.pace(1)
	}
}

func (sub *subscriber) unroute(s *mailbox.Subscription) {
	v, key := sub.vhost, shareKey{s.Share, s.Filter}
	if s.Share == "" {
		v.topics().RemoveFilter(s.Filter, sub.Queue)
		return
	}
	group := v.shares[key]
	if group.members = slices.DeleteFunc(group.members, func(m member) bool { return m.subscriber == sub }); len(group.members) == 0 {
		v.topics().RemoveFilter(s.Filter, &group.queue)
		delete(v.shares, key)
	}
}
