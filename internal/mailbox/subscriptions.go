package mailbox

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/binding"
)

// Subscription does not change once it is added.
type Subscription struct {
	// Filter is one of binding.NewFilters. Share names the group of a shared subscription.
	Filter, Share string
	// QoS 0 makes it live: what the client has no room for is dropped, and nothing waits.
	QoS                  byte
	NoLocal, KeepsRetain bool
	// Identifier is the client's, or 0.
	Identifier uint32
	// Stored belongs to the broker.
	Stored uint64

	searchedAt int // its place in subscriptions.searched
}

func (s *Subscription) needsSearch() bool {
	return s.Share != "" || strings.ContainsAny(s.Filter, "+#")
}

type subscriptionKey struct{ share, filter string }

type subscriptions struct {
	byKey map[subscriptionKey]*Subscription
	// searched are those that a lookup of the key would not find.
	searched   []*Subscription
	identified int
}

// Subscription returns the one of that share and filter, or nil.
func (s *subscriptions) Subscription(share, filter string) *Subscription {
	return s.byKey[subscriptionKey{share, filter}]
}

// Subscriptions yields them all. The caller may remove those that it has seen.
func (s *subscriptions) Subscriptions() iter.Seq[*Subscription] { return maps.Values(s.byKey) }

// SubscriptionCount returns how many there are.
func (s *subscriptions) SubscriptionCount() int { return len(s.byKey) }

// Subscribe adds one whose share and filter are new.
func (s *subscriptions) Subscribe(added *Subscription) {
	if s.byKey == nil {
		s.byKey = map[subscriptionKey]*Subscription{}
	}
	if s.byKey[subscriptionKey{added.Share, added.Filter}] = added; added.needsSearch() {
		added.searchedAt, s.searched = len(s.searched), append(s.searched, added)
	}
	if added.Identifier != 0 {
		s.identified++
	}
}

// Unsubscribe removes one. What it has brought is still delivered.
func (s *subscriptions) Unsubscribe(removed *Subscription) {
	delete(s.byKey, subscriptionKey{removed.Share, removed.Filter})
	if last := len(s.searched) - 1; removed.needsSearch() {
		moved := s.searched[last]
		s.searched[removed.searchedAt], moved.searchedAt = moved, removed.searchedAt
		s.searched = slices.Delete(s.searched, last, last+1)
	}
	if removed.Identifier != 0 {
		s.identified--
	}
}

// matching yields the shared subscriptions that a key matches, or the others.
func (s *subscriptions) matching(key string, shared bool) iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
		if !shared && len(s.byKey) > len(s.searched) {
			if exact := s.Subscription("", key); exact != nil && !yield(exact) {
				return
			}
		}
		for _, one := range s.searched {
			if (one.Share != "") == shared && binding.FilterMatches(one.Filter, key) && !yield(one) {
				return
			}
		}
	}
}

// match merges overlapping subscriptions, so that the client gets one copy.
func (s *subscriptions) match(key string, shared *Subscription, local bool) (qos byte, keepsRetain, found bool) {
	if shared != nil {
		return shared.QoS, shared.KeepsRetain, true
	}
	for one := range s.matching(key, false) {
		if !local || !one.NoLocal {
			qos, keepsRetain, found = max(qos, one.QoS), keepsRetain || one.KeepsRetain, true
		}
	}
	return qos, keepsRetain, found
}

func (s *subscriptions) identifiers(key string, shared bool) (all []uint32) {
	if s.identified == 0 {
		return nil
	}
	for one := range s.matching(key, shared) {
		if one.Identifier != 0 {
			all = append(all, one.Identifier)
		}
	}
	return all
}
