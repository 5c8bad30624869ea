package mailbox

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/binding"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A message goes out with the identifiers of the subscriptions that brought it,
// and a shared one may go back to the group that it came by. Both can happen long
// after it came, when the client's subscriptions have changed.
//
// A message that one subscription brought, by a share or as a retained one, has
// that subscription's number in its terms. Any other was brought by all that match
// it and whose range of sequences has its own. A subscription that is removed stays
// as a former one until every message in its range is settled.

// liveSequence stands for a message that does not go through the lane. Only the present subscriptions reach so far.
const liveSequence = math.MaxUint64

// causes is what the mailbox knows of subscriptions with an identifier or a share, present and former.
type causes struct {
	byNumber map[uint32]*Subscription
	// former is in order of Until.
	former []*Subscription
	// identified and shares include the former ones.
	identified, shares, formerShares int
}

// number is 0 if no message needs to be traced to the subscription.
func (s *Subscription) number() uint32 {
	if s.Identifier == 0 && s.Share == "" {
		return 0
	}
	return uint32(s.ID%maxNumber) + 1
}

func (c *causes) count(s *Subscription, change int) {
	if s.Identifier != 0 {
		c.identified += change
	}
	if s.Share != "" {
		c.shares += change
	}
}

func (c *causes) trace(s *Subscription) {
	if s.number() == 0 {
		return
	}
	if c.byNumber == nil {
		c.byNumber = map[uint32]*Subscription{}
	}
	c.byNumber[s.number()] = s
	c.count(s, 1)
}

func (c *causes) untrace(s *Subscription) {
	delete(c.byNumber, s.number())
	c.count(s, -1)
}

func (m *Mailbox) keepFormer(s *Subscription) {
	at, _ := slices.BinarySearchFunc(m.former, s.Until+1, func(other *Subscription, until uint64) int { return cmp.Compare(other.Until, until) })
	m.former = slices.Insert(m.former, at, s)
	if s.Share != "" {
		m.formerShares++
		m.handingOver = true
	}
}

func (m *Mailbox) span() (low, next uint64) {
	if m.lane == nil {
		return 0, 0
	}
	return m.lane.Span()
}

// StillNeeds reports whether a message that is not settled may have to be traced to a subscription.
func (m *Mailbox) StillNeeds(s *Subscription) bool {
	low, _ := m.span()
	return s.number() != 0 && s.Until > low && m.Backlog() > 0 && (s.Share != "" || !m.ended)
}

// HasSpent reports whether TakeSpent has a subscription to return.
func (m *Mailbox) HasSpent() bool { return len(m.former) > 0 && !m.StillNeeds(m.former[0]) }

// TakeSpent forgets a former subscription that is no longer needed, and returns it, or nil.
func (m *Mailbox) TakeSpent() *Subscription {
	if !m.HasSpent() {
		return nil
	}
	spent := m.former[0]
	m.former[0], m.former = nil, m.former[1:]
	m.untrace(spent)
	if spent.Share != "" {
		m.formerShares--
	}
	return spent
}

// sharesOf yields the shared subscription that a message came by. For one that an
// earlier version stored without a number, it yields all that it may have come by.
func (m *Mailbox) sharesOf(body message.Message, t terms) iter.Seq[*Subscription] {
	return func(yield func(*Subscription) bool) {
		if !t.shared {
			return
		}
		if s := m.byNumber[t.number]; s != nil && s.Share != "" {
			yield(s)
			return
		}
		for s := range m.index.matching(body.FullKey()) {
			if s.Share != "" && !yield(s) {
				return
			}
		}
		for _, s := range m.former {
			if s.Share != "" && binding.FilterMatches(s.Filter, body.FullKey()) && !yield(s) {
				return
			}
		}
	}
}

// identifiers returns those of the subscriptions that brought a message.
func (m *Mailbox) identifiers(body message.Message, t terms, sequence uint64) (all []uint32) {
	if m.identified == 0 {
		return nil
	}
	add := func(s *Subscription) {
		if s != nil && s.Identifier != 0 && s.Since <= sequence && (!t.local || !s.NoLocal) {
			all = append(all, s.Identifier)
		}
	}
	switch key := body.FullKey(); {
	case t.shared:
		for s := range m.sharesOf(body, t) {
			add(s)
		}
	case t.replayed:
		add(m.byNumber[t.number])
	default:
		for s := range m.matching(key) {
			add(s)
		}
		for _, s := range m.former {
			if sequence < s.Until && s.Share == "" && binding.FilterMatches(s.Filter, key) {
				add(s)
			}
		}
	}
	return all
}
