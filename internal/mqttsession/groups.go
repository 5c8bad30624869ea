package mqttsession

import (
	"slices"
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// groupCandidates is how many connected members a group compares, to pick the least busy.
const groupCandidates = 4

// group is the sessions that share a subscription. Each message goes to one of them.
type group struct {
	endpoint shard.Endpoint
	members  []member
	turn     atomic.Uint64
}

type groupKey struct{ name, filter string }

func groupOf(s *mailbox.Subscription) groupKey { return groupKey{s.Share, s.Filter} }

type member struct {
	*session
	subscription *mailbox.Subscription
}

func (r *Registry) join(m member) {
	key := groupOf(m.subscription)
	g := r.groups[key]
	if g == nil {
		g = &group{}
		g.endpoint.Destination, r.groups[key] = g, g
		r.topics.AddFilter(key.filter, &g.endpoint)
	}
	g.members = append(g.members, m)
}

func (r *Registry) leave(m member) {
	key := groupOf(m.subscription)
	g := r.groups[key]
	g.members = slices.DeleteFunc(g.members, func(other member) bool { return other.session == m.session })
	if len(g.members) == 0 {
		r.topics.RemoveFilter(key.filter, &g.endpoint)
		delete(r.groups, key)
	}
}

// Accept gives a message to one of the members.
func (g *group) Accept(b *shard.Batch, a queue.Arrival) shard.Acceptance {
	to := g.pick()
	return to.post(b, entryOf(b, a), to.subscription, b.Publisher(), a.Run)
}

// pick takes the members in turn, but passes over those that have ended, are away or are busier than the next.
func (g *group) pick() member {
	first := int(g.turn.Add(1) % uint64(len(g.members)))
	best := g.members[first]
	for i, compared := 0, 0; i < len(g.members) && compared < groupCandidates; i++ {
		switch m := g.members[(first+i)%len(g.members)]; {
		case m.ended:
		case m.handle != nil:
			compared++
			if best.handle == nil || m.mailbox.Load() < best.mailbox.Load() {
				best = m
			}
		case best.ended || best.handle == nil && !best.keepsWhileAway():
			best = m
		}
	}
	return best
}

func (m member) keepsWhileAway() bool { return m.subscription.QoS > 0 && !m.mailbox.Full() }

// dropsNothing reports whether pick is sure to find a member that takes any number of messages.
func (g *group) dropsNothing() (connected bool) {
	for _, m := range g.members {
		if m.handle != nil && m.subscription.QoS == 0 {
			return false
		}
		connected = connected || m.handle != nil
	}
	return connected
}

// handOver passes a slice of the session's messages to the groups that it has
// left. Each is removed and posted in one batch, so a crash finds it in one place.
func (s *session) handOver() {
	batch := s.registry.vhost.NewBatch()
	defer batch.End()
	batch.Enter()
	s.driver.Lock()
	// Until an ended session has left all its groups, their messages would look as if they had none.
	due := s.mailbox.HandingOver() && (!s.ended || s.unrouted)
	s.driver.Unlock()
	if !due {
		return
	}
	groups := map[*mailbox.Subscription]*group{}
	hasTaker := func(from *mailbox.Subscription) bool {
		if _, known := groups[from]; !known {
			groups[from] = s.successors(from)
		}
		return groups[from] != nil
	}
	batch.Lock(&s.driver)
	passed, more := s.mailbox.HandOver(batch.Now(), hasTaker)
	s.driver.Unlock()
	for _, one := range passed {
		to := groups[one.From].pick()
		to.post(batch, one.Entry, to.subscription, "", false)
	}
	if more {
		s.driver.Wake()
	}
}

// successors returns the group that is to get what a subscription brought, or nil.
// A session that goes on can still deliver it, and so keeps what the group might drop.
func (s *session) successors(from *mailbox.Subscription) *group {
	if g := s.registry.groups[groupOf(from)]; g != nil && (s.ended || g.dropsNothing()) {
		return g
	}
	return nil
}
