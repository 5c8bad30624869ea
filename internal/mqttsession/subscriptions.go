package mqttsession

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
)

const maxSubscriptions = 10_000

// subscriptionWeight is about the memory that one takes.
func subscriptionWeight(s *mailbox.Subscription) int64 {
	const bare, perLevel, perGroup = 384, 96, 512
	// The trie that routes by a filter may hold a second copy of it.
	return int64(bare + 2*len(s.Filter) + len(s.Share) + perLevel*strings.Count(s.Filter, ".") + perGroup*min(len(s.Share), 1))
}

// judge checks what a binding with the same meaning would need of the exchange.
func (s *session) judge(subscription *mailbox.Subscription) shard.Listening {
	return s.actor.JudgeListening(TopicExchange, strings.ReplaceAll(subscription.Filter, "+", "*"))
}

// Subscribed is the outcome of one subscription.
type Subscribed struct {
	Err error
	New bool
	// Subscription is the one that is in force, which is the old one if it was asked for again.
	Subscription *mailbox.Subscription
}

// Subscribe adds subscriptions, each in place of any with its share and filter, and returns once they are on disk.
func (h *Handle) Subscribe(wanted []*mailbox.Subscription) (outcomes []Subscribed, err error) {
	s := h.session
	verdicts := make([]shard.Listening, len(wanted))
	for i, subscription := range wanted {
		verdicts[i] = s.judge(subscription)
	}
	err = h.each(len(wanted), func(c *shard.Change, i int) {
		outcomes = append(outcomes, s.subscribe(c, wanted[i], verdicts[i].Err(s.registry.topics)))
	})
	return outcomes, err
}

func (s *session) subscribe(c *shard.Change, wanted *mailbox.Subscription, refusal error) Subscribed {
	old := s.mailbox.Subscription(wanted.Share, wanted.Filter)
	if old != nil && old.SameOptions(wanted) {
		return Subscribed{Err: refusal, Subscription: old}
	}
	// One that replaces another takes no more room, unless waiting messages keep the old one.
	if old == nil || s.mailbox.StillNeeds(old) {
		refusal = cmp.Or(refusal, s.checkSubscriptionCount(), s.registry.shard.CheckTopologyRoom())
	}
	if refusal == nil {
		if old != nil {
			s.unsubscribe(c, old)
		}
		s.mailbox.Subscribe(wanted)
		s.defineSubscription(c, wanted, false)
		s.registry.charge(subscriptionWeight(wanted))
		s.route(wanted)
	}
	return Subscribed{refusal, old == nil, wanted}
}

func (s *session) checkSubscriptionCount() error {
	if s.mailbox.SubscriptionCount() >= maxSubscriptions {
		return shard.NoRoom("a session may have %d subscriptions, with those that it has ended and whose messages still wait", maxSubscriptions)
	}
	return nil
}

// Unsubscribe removes the subscriptions with these shares and filters, and reports which there were.
func (h *Handle) Unsubscribe(unwanted []*mailbox.Subscription) (existed []bool, err error) {
	s := h.session
	err = h.each(len(unwanted), func(c *shard.Change, i int) {
		old := s.mailbox.Subscription(unwanted[i].Share, unwanted[i].Filter)
		existed = append(existed, old != nil)
		if old != nil {
			s.unsubscribe(c, old)
		}
	})
	return existed, err
}

// each goes through the items of a request in slices, for as long as the handle has its session, and waits for the disk.
func (h *Handle) each(items int, alter func(c *shard.Change, item int)) (err error) {
	r := h.session.registry
	r.shard.Exclusively(func(c *shard.Change) {
		for i := range items {
			if h.session.handle != h {
				err = ErrSuperseded
				return
			}
			alter(c, i)
			c.Pace(shard.StepCost)
		}
	})
	if err != nil {
		return err
	}
	return r.shard.Wait(r.shard.Defined())
}

// barredSubscriptions returns those that the user may no longer have. It needs the gate to be free.
func (s *session) barredSubscriptions() (barred []*mailbox.Subscription) {
	s.inspect(func() { barred = slices.Collect(s.mailbox.Subscriptions()) })
	return slices.DeleteFunc(barred, func(one *mailbox.Subscription) bool { return s.judge(one).Err(s.registry.topics) == nil })
}

// revoke removes those of some subscriptions that the session still has. MQTT has no way to tell a client that, but to disconnect it.
func (s *session) revoke(c *shard.Change, barred []*mailbox.Subscription) {
	for _, subscription := range barred {
		if !s.ended && s.mailbox.Subscription(subscription.Share, subscription.Filter) == subscription {
			s.unsubscribe(c, subscription)
			if s.handle != nil {
				s.handle.connection.Evict(false)
			}
		}
		c.Pace(shard.StepCost)
	}
}

// route lets messages find a subscription.
func (s *session) route(subscription *mailbox.Subscription) {
	if subscription.Share == "" {
		s.registry.topics.AddFilter(subscription.Filter, &s.endpoint)
	} else {
		s.registry.join(member{s, subscription})
	}
}

func (s *session) unsubscribe(c *shard.Change, subscription *mailbox.Subscription) {
	if subscription.Share == "" {
		s.registry.topics.RemoveFilter(subscription.Filter, &s.endpoint)
	} else {
		s.registry.leave(member{s, subscription})
	}
	// The mailbox keeps it, as a former one, while messages that it brought still wait.
	if kept := s.mailbox.Unsubscribe(subscription); !kept {
		s.forget(c, subscription)
		return
	}
	s.defineSubscription(c, subscription, true)
	if subscription.Share != "" {
		s.driver.Wake()
	}
}

func (s *session) forget(c *shard.Change, subscription *mailbox.Subscription) {
	s.registry.charge(-subscriptionWeight(subscription))
	if s.durable {
		c.Undefine(subscription.ID)
	}
}

// forgetSpent removes, in slices, the former subscriptions whose messages have all gone.
func (s *session) forgetSpent(c *shard.Change) {
	for spent := s.mailbox.TakeSpent(); spent != nil; spent = s.mailbox.TakeSpent() {
		s.forget(c, spent)
		c.Pace(shard.StepCost)
	}
}
