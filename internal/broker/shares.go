package broker

import (
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/store"
)

// shareCandidates is how many connected members a share compares, to pick the least busy.
const shareCandidates = 4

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
		case best.ended || best.visit == nil && !best.keepsWhileAway():
			best = m
		}
	}
	return best
}

func (m member) keepsWhileAway() bool { return m.subscription.QoS > 0 && !m.mailbox.Full() }

// dropsNothing reports whether pick is sure to find a member that takes any number of messages.
func (s *share) dropsNothing() (connected bool) {
	for _, m := range s.members {
		if m.visit != nil && m.subscription.QoS == 0 {
			return false
		}
		connected = connected || m.visit != nil
	}
	return connected
}

// post gives a routed message to a session, or to a member of a share.
func (b *Batch) post(q *Queue, entry store.Entry, result *Published) {
	to := member{subscriber: q.subscriber}
	if q.share != nil {
		to = q.share.pick()
	}
	b.lock(to.Queue)
	taken, stored := to.mailbox.Post(entry, to.subscription, to.clientID == b.publisher, b.now)
	to.mu.Unlock()
	if taken {
		result.copies++
	}
	if stored {
		result.Epoch = b.Epoch()
	}
}

// handOver passes a slice of the session's messages to the groups that it has
// left. Each is removed and posted in one batch, so a crash finds it in one place.
func (sub *subscriber) handOver() {
	batch := sub.vhost.newBatch()
	defer batch.End()
	batch.enter()
	sub.mu.Lock()
	// Until an ended session has left all its groups, their messages would look as if they had none.
	due := sub.mailbox.HandingOver() && (!sub.ended || sub.unrouted)
	sub.mu.Unlock()
	if !due {
		return
	}
	groups := map[*mailbox.Subscription]*share{}
	hasTaker := func(s *mailbox.Subscription) bool {
		if _, known := groups[s]; !known {
			groups[s] = sub.successors(s)
		}
		return groups[s] != nil
	}
	batch.lock(sub.Queue)
	passed, more := sub.mailbox.HandOver(batch.now, hasTaker)
	sub.mu.Unlock()
	for _, one := range passed {
		batch.post(&groups[one.From].queue, one.Entry, &Published{})
	}
	if more {
		sub.task.Wake()
	}
}

// successors returns the group that is to get what a subscription brought, or nil.
// A session that goes on can still deliver it, and so keeps what the group might drop.
func (sub *subscriber) successors(s *mailbox.Subscription) *share {
	if group := sub.vhost.shares[shareKey{s.Share, s.Filter}]; group != nil && (sub.ended || group.dropsNothing()) {
		return group
	}
	return nil
}
