package mqttsession

import (
	"maps"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// The methods in this file report sessions, and check nobody's rights.

// Info is a session at one moment.
type Info struct {
	// Expiry is how long the session outlasts its connection.
	Expiry         time.Duration
	HasWill        bool
	Ready, Unacked int64
}

// inspect runs a function on the session that a connection holds, and reports false if it holds none. A
// client id alone does not name it: a connection that is being refused may have given the id of another user's session.
func (r *Registry) inspect(clientID string, connection Connection, look func(*session)) (held bool) {
	r.shard.View(func() {
		s := r.sessions[clientID]
		held = s != nil && s.handle != nil && s.handle.connection == connection
		if held {
			s.driver.Lock()
			defer s.driver.Unlock()
			look(s)
		}
	})
	return held
}

// Info returns the session that a connection holds, if it holds one.
func (r *Registry) Info(clientID string, connection Connection) (info Info, held bool) {
	held = r.inspect(clientID, connection, func(s *session) {
		unacked := s.mailbox.Unacked()
		info = Info{s.expiry, s.will != nil, s.mailbox.Backlog() - unacked, unacked}
	})
	return info, held
}

// Subscriptions returns those of a connection's session, in no order. Only their
// options may be read: the mailbox goes on changing the other fields.
func (r *Registry) Subscriptions(clientID string, connection Connection) (all []*mailbox.Subscription, held bool) {
	held = r.inspect(clientID, connection, func(s *session) { all = slices.Collect(s.mailbox.Subscriptions()) })
	return all, held
}

// Sums is a Registry at one moment.
type Sums struct {
	Sessions int
	// Backlog is how many messages they hold.
	Backlog int64
	// Totals includes the sessions that have gone, so it never falls.
	Totals queue.Totals
}

// Sums looks at every session, a slice in each hold of the gate.
func (r *Registry) Sums() (sums Sums) {
	var all []*session
	r.shard.View(func() {
		sums = Sums{Sessions: len(r.sessions), Totals: r.discarded}
		all = slices.AppendSeq(slices.Collect(maps.Values(r.sessions)), maps.Keys(r.ending))
	})
	for slice := range slices.Chunk(all, shard.InspectionSlice) {
		r.shard.View(func() {
			for _, s := range slice {
				s.driver.Lock()
				sums.Totals.Add(s.mailbox.Totals())
				sums.Backlog += s.mailbox.Backlog()
				s.driver.Unlock()
			}
		})
	}
	return sums
}
