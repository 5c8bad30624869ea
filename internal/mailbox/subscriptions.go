package mailbox

import (
	"iter"
	"maps"
	"strings"
)

// Subscription is a filter with the client's options, which do not change once it is added.
type Subscription struct {
	// Filter is one of binding.NewFilters. Share names the group of a shared subscription.
	Filter, Share string
	// QoS 0 makes it live: what the client has no room for is dropped, and nothing waits.
	QoS                  byte
	NoLocal, KeepsRetain bool
	// Identifier is the client's, or 0.
	Identifier uint32

	// The mailbox sets the rest, and the broker stores it. ID is one of the store's.
	ID uint64
	// The messages that it has brought have sequences in the lane from Since up to, but without, Until.
	Since, Until uint64

	indexedAt int // its place in filterIndex.all
}

// SameOptions reports whether one subscription would do just what another does with a filter.
func (s *Subscription) SameOptions(other *Subscription) bool {
	return s.QoS == other.QoS && s.NoLocal == other.NoLocal && s.KeepsRetain == other.KeepsRetain && s.Identifier == other.Identifier
}

func (s *Subscription) needsIndex() bool {
	return s.Share != "" || strings.ContainsAny(s.Filter, "+#")
}

type subscriptionKey struct{ share, filter string }

type subscriptions struct {
	byKey map[subscriptionKey]*Subscription
	index filterIndex
	// lastExact is the subscription that matching last found by its key, or nil. In a
	// broadcast each session's map is out of the processor's cache, and this spares the visit.
	lastExact *Subscription
}

// Subscription returns the one of that share and filter, or nil.
func (s *subscriptions) Subscription(share, filter string) *Subscription {
	return s.byKey[subscriptionKey{share, filter}]
}

// Subscriptions yields them all. The caller may remove those that it has seen.
func (s *subscriptions) Subscriptions() iter.Seq[*Subscription] { return maps.Values(s.byKey) }

// SubscriptionCount returns how many there are, with the former ones that are still needed.
func (m *Mailbox) SubscriptionCount() int { return len(m.byKey) + len(m.former) }

// Subscribe adds one whose share and filter are new.
func (m *Mailbox) Subscribe(added *Subscription) {
	added.ID = m.store.NewID()
	for m.byNumber[added.number()] != nil { // numbers have fewer bits than ids
		added.ID = m.store.NewID()
	}
	added.Since, added.Until = 0, 0
	if m.Backlog() > 0 {
		_, added.Since = m.span()
	}
	m.add(added)
	m.trace(added)
}

// Restore adds a stored subscription, and reports whether it has to be stored again.
func (m *Mailbox) Restore(s *Subscription, former bool) (changed bool) {
	// The lane has forgotten the sequences of transient messages at its end, and will use them again.
	_, next := m.span()
	changed = s.Since > next || s.Until > next
	s.Since, s.Until = min(s.Since, next), min(s.Until, next)
	if !former {
		s.Until = next
	}
	m.trace(s)
	if former || m.ended {
		m.keepFormer(s)
	} else {
		m.add(s)
	}
	return changed
}

// Unsubscribe removes one. What it has brought is still delivered or handed over,
// and if that needs it, it is kept as a former one until TakeSpent returns it.
func (m *Mailbox) Unsubscribe(removed *Subscription) (kept bool) {
	m.remove(removed)
	_, next := m.span()
	removed.Until = min(removed.Until, next) // the last message that it matched may have been dropped
	kept = m.StillNeeds(removed)
	if kept {
		m.keepFormer(removed)
	} else {
		m.untrace(removed)
	}
	return kept
}

func (s *subscriptions) add(added *Subscription) {
	if s.byKey == nil {
		s.byKey = map[subscriptionKey]*Subscription{}
	}
	s.lastExact = nil
	s.byKey[subscriptionKey{added.Share, added.Filter}] = added
	if added.needsIndex() {
		s.index.add(added)
	}
}

func (s *subscriptions) remove(removed *Subscription) {
	s.lastExact = nil
	delete(s.byKey, subscriptionKey{removed.Share, removed.Filter})
	if removed.needsIndex() {
		s.index.remove(removed)
	}
}

// matching yields the subscriptions that a key matches, but for the shared ones.
func (s *subscriptions) matching(key string) iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
		if len(s.byKey) > len(s.index.all) {
			if s.lastExact == nil || s.lastExact.Filter != key {
				s.lastExact = s.Subscription("", key)
			}
			if s.lastExact != nil && !yield(s.lastExact) {
				return
			}
		}
		for one := range s.index.matching(key) {
			if one.Share == "" && !yield(one) {
				return
			}
		}
	}
}

// match returns the terms that a message is taken on, with the QoS that was granted.
// It merges overlapping subscriptions, so that the client gets one copy.
func (m *Mailbox) match(key string, shared *Subscription, local bool) (t terms, found bool) {
	if shared != nil {
		m.extend(shared)
		return terms{qos: shared.QoS, retain: shared.KeepsRetain, shared: true, number: shared.number()}, true
	}
	for one := range m.matching(key) {
		if local && one.NoLocal {
			t.local = true
			continue
		}
		m.extend(one)
		t.qos, t.retain, found = max(t.qos, one.QoS), t.retain || one.KeepsRetain, true
	}
	return t, found
}

// extend includes the lane's next message in what a subscription has brought.
func (m *Mailbox) extend(s *Subscription) {
	_, next := m.span()
	s.Until = next + 1
}
