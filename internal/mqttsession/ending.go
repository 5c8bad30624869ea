package mqttsession

import "github.com/cairnmq/cairnmq/internal/shard"

// A session ends for its client at once, and is then taken apart in steps:
//
//  1. Its subscriptions are removed, in slices.
//  2. Its task hands what came by shared subscriptions to their other members.
//  3. It is discarded, and whatever is left is counted as dropped.
//
// The second step may have a gigabyte to move. Until it is done, a durable session
// stays stored, as one that has ended, so that a restart goes on with it.

// ending is how far a session has come in that.
type ending struct {
	// ended is set before the first step, and unrouted after it.
	ended, unrouted bool
	storedAsEnded   bool
	// discarded is made when the session ends, and closed after the last step.
	discarded chan struct{}
}

// end removes the session, and its will if that has not been taken.
func (s *session) end(c *shard.Change) {
	if s.handle != nil {
		s.handle.connection.Evict(false)
	}
	s.handle = nil
	s.setWill(nil)
	delete(s.registry.sessions, s.clientID())
	if s.durable && s.mailbox.HoldsShared() {
		s.defineAsEnded(c)
	} else if s.durable {
		c.Undefine(s.id)
	}
	s.beginEnding()
	c.Count(shard.QueueCost)
	c.FollowUp(func() { s.unsubscribeAll(c) })
}

func (s *session) beginEnding() {
	s.ended, s.discarded = true, make(chan struct{})
	s.registry.ending[s] = struct{}{}
	s.registry.charge(-sessionWeight)
	s.mailbox.End()
}

func (s *session) unsubscribeAll(c *shard.Change) {
	for subscription := range s.mailbox.Subscriptions() {
		s.unsubscribe(c, subscription)
		c.Pace(shard.StepCost)
	}
	s.unrouted = true
	if s.mailbox.HandingOver() {
		s.driver.Wake()
	} else {
		s.tidy(c)
	}
	c.Pace(shard.StepCost)
}

// isDrained reports whether the session waits only to be discarded.
func (s *session) isDrained() bool {
	_, ending := s.registry.ending[s]
	return ending && s.unrouted && !s.mailbox.HandingOver()
}

// tidy removes what is no longer needed of a session, or all of it, in slices.
func (s *session) tidy(c *shard.Change) {
	if s.isDrained() {
		s.mailbox.Abandon()
		s.discard(c)
	}
	s.forgetSpent(c)
}

func (s *session) discard(c *shard.Change) {
	delete(s.registry.ending, s)
	if s.storedAsEnded {
		c.Undefine(s.id)
	}
	s.registry.discarded.Add(s.mailbox.Totals())
	c.Stop(&s.driver)
	close(s.discarded)
}
