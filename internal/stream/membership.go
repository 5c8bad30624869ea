package stream

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// The members of a group share its partitions, and a partition keeps its order only if one member
// at a time works on it. So a partition has an owner, who is to get its next messages, and a holder,
// who has its unsettled ones. Usually they are the same. When a member joins or leaves, rebalance
// changes owners at once, but a new owner gets nothing until the holder has settled all that it has:
//
//	             B joins               A settles its last, or the handover times out
//	owner A  ------------->  owner B  ----------------------------------------------->  owner B
//	holder A                 holder A: nothing is delivered                             holder B
//
// Without that wait, B would work on message 8 while A could still fail on message 7. Without the
// timeout, a member that hangs would stop the partition for good. When it passes, the holder's
// deliveries are returned to the cursor, and whatever the holder says of them later is ignored.

// AddConsumer subscribes a consumer, as a member of the named group unless that
// is "". The start places a consumer without a group, or a group that is new.
// If it returns an epoch, the group is not on disk yet: the caller waits for that, and calls again.
func (s *Stream) AddConsumer(consumer *queue.Consumer, name string, start Start, now int64) (await store.Epoch, err error) {
	if s.subscribed > 0 && (s.exclusive || consumer.Exclusive) {
		return 0, queue.ErrExclusiveUse
	}
	if share := &s.store.Shares().Clients; share.Full() {
		return 0, noMemoryFor("consumer", share, "close")
	}
	g := s.groups[name]
	if g == nil {
		g, err = s.addGroup(name, start)
		if err != nil {
			return 0, err
		}
	}
	// If a crash took the group, it would be placed anew, past messages that this consumer was promised.
	if !s.store.IsCommitted(g.placedIn) {
		return g.placedIn, nil
	}
	r := &reader{consumer: consumer, group: g, subscribed: true}
	r.item = r
	s.readers[consumer] = r
	s.memory.clients.Add(r.bytes())
	s.exclusive = consumer.Exclusive
	s.subscribed++
	g.members++
	if len(g.active) == len(g.cursors) {
		g.standby.toBack(&r.link)
		return 0, nil
	}
	g.active = append(g.active, r)
	s.rebalance(g, now)
	return 0, nil
}

// RemoveConsumer ends a subscription. What it was given can still be settled.
func (s *Stream) RemoveConsumer(consumer *queue.Consumer, now int64) {
	r := s.reader(consumer)
	if r == nil || !r.subscribed {
		return
	}
	g := r.group
	r.subscribed = false
	r.leave()
	s.subscribed--
	g.members--
	if g.name == "" {
		s.ungrouped--
	}
	if r.owned > 0 {
		g.active = slices.DeleteFunc(g.active, func(member *reader) bool { return member == r })
		if successor := g.standby.first(); successor != nil {
			successor.leave()
			g.active = append(g.active, successor)
		}
		s.rebalance(g, now)
	}
	s.forgetIfDone(r)
}

// forgetIfDone is the one place where a reader ends: when it has left, and has nothing to settle.
func (s *Stream) forgetIfDone(r *reader) {
	if r.subscribed || r.unsettled() > 0 {
		return
	}
	delete(s.readers, r.consumer)
	s.recent = nil
	s.shrinkSlots(r)
	s.memory.clients.Add(-r.bytes())
	if r.group.unsaved.listed() {
		s.save(r.group)
	}
}

// ConsumerCount returns how many consumers the stream has.
func (s *Stream) ConsumerCount() int { return s.subscribed }

// Active reports whether a consumer has a partition.
func (s *Stream) Active(consumer *queue.Consumer) bool {
	r := s.reader(consumer)
	return r != nil && r.owned > 0
}

// Unsettled returns how many of its deliveries a consumer has not settled.
func (s *Stream) Unsettled(consumer *queue.Consumer) int {
	if r := s.reader(consumer); r != nil {
		return r.unsettled()
	}
	return 0
}

// rebalance spreads a group's partitions evenly over its members, and moves as few as it can.
func (s *Stream) rebalance(g *group, now int64) {
	// Where the quotas differ by one, the larger go to those who have the most already.
	slices.SortStableFunc(g.active, func(a, b *reader) int { return cmp.Compare(b.owned, a.owned) })
	quota := make(map[*reader]int, len(g.active))
	for i, r := range g.active {
		quota[r] = len(g.cursors) / len(g.active)
		if i < len(g.cursors)%len(g.active) {
			quota[r]++
		}
	}
	var loose []*cursor
	// A member gives up first the partitions that it holds nothing of, which can move at once.
	for _, busyOnes := range []bool{false, true} {
		for i := range slices.Backward(g.cursors) {
			c := &g.cursors[i]
			if busy := c.held > 0 && c.holder == c.owner; busy != busyOnes {
				continue
			}
			if c.owner != nil && c.owner.owned > quota[c.owner] {
				c.owner.owned, c.owner = c.owner.owned-1, nil
				loose = append(loose, c)
			} else if c.owner == nil && !busyOnes {
				loose = append(loose, c)
			}
		}
	}
	// A partition goes back to its holder if that has room for it, which spares it a handover.
	for _, c := range loose {
		if c.held > 0 && c.holder.owned < quota[c.holder] {
			c.owner, c.holder.owned = c.holder, c.holder.owned+1
		}
	}
	takers := g.active
	for _, c := range slices.Backward(loose) {
		for len(takers) > 0 && takers[0].owned >= quota[takers[0]] {
			takers = takers[1:]
		}
		if c.owner == nil && len(takers) > 0 {
			c.owner, takers[0].owned = takers[0], takers[0].owned+1
		}
		s.relist(c, now)
	}
}

// relist moves a cursor to the list that fits its owner and its holder.
func (s *Stream) relist(c *cursor, now int64) {
	switch {
	case c.owner == nil:
		c.waitingSince = 0
		c.leave()
	case c.held == 0 || c.holder == c.owner:
		c.waitingSince = 0
		s.offer(c)
	case c.waitingSince == 0:
		c.waitingSince = now
		s.handovers.toBack(&c.link)
	}
}

// forceHandovers takes back the deliveries that have kept a partition from its
// new owner for too long, and returns the next deadline, which has passed if it was cut short.
func (s *Stream) forceHandovers(now int64) int64 {
	timeout := int64(s.settings.handoverTimeout)
	overdue := func(c *cursor) bool { return c.waitingSince != 0 && c.waitingSince+timeout <= now }
	s.steps = 0
	for c := s.handovers.first(); c != nil; c = s.handovers.first() {
		if !overdue(c) || s.steps >= maxSteps {
			return c.waitingSince + timeout
		}
		r := c.holder
		s.steps += len(r.slots)
		for i := range r.slots {
			if held := &r.slots[i]; held.cursor != nil && overdue(held.cursor) {
				s.untie(r.group, held, queue.Interrupted, now)
			}
		}
	}
	return store.Never
}
