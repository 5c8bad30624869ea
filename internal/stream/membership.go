package stream

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// AddConsumer subscribes a consumer, as a member of the named group unless that
// is "". The start places a consumer without a group, or a group that is new.
// If it returns an epoch, the group is not on disk yet: the caller waits for that, and calls again.
func (s *Stream) AddConsumer(consumer *queue.Consumer, name string, start Start, now int64) (await store.Epoch, err error) {
	if s.subscribed > 0 && (s.exclusive || consumer.Exclusive) {
		return 0, queue.ErrExclusiveUse
	}
	g := s.groups[name]
	if g == nil {
		if g, err = s.addGroup(name, start); err != nil {
			return 0, err
		}
	}
	// A group that a crash took would be placed anew, past what its member was told it would get.
	if !s.store.IsCommitted(g.placedIn) {
		return g.placedIn, nil
	}
	r := &reader{consumer: consumer, group: g, subscribed: true}
	r.item, g.members = r, append(g.members, r)
	s.readers[consumer], s.subscribed, s.exclusive = r, s.subscribed+1, consumer.Exclusive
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
	r.subscribed, s.subscribed = false, s.subscribed-1
	r.leave()
	g.members = slices.DeleteFunc(g.members, func(member *reader) bool { return member == r })
	g.departed = append(g.departed, r)
	if s.rebalance(g, now); g.name == "" {
		s.loners--
	}
	s.forgetIfDone(r)
}

func (s *Stream) forgetIfDone(r *reader) {
	if g := r.group; !r.subscribed && r.unsettled() == 0 {
		g.departed = slices.DeleteFunc(g.departed, func(other *reader) bool { return other == r })
		delete(s.readers, r.consumer)
		if s.recent = nil; g.unsaved {
			s.save(g)
		}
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
	// Where the shares differ by one, the larger go to those who have the most already.
	slices.SortStableFunc(g.members, func(a, b *reader) int { return cmp.Compare(b.owned, a.owned) })
	share := make(map[*reader]int, min(len(g.members), len(g.cursors)))
	for i, r := range g.members[:min(len(g.members), len(g.cursors))] {
		if share[r] = len(g.cursors) / len(g.members); i < len(g.cursors)%len(g.members) {
			share[r]++
		}
	}
	var loose []*cursor
	// A member gives up first the partitions that it holds nothing of, which can move at once.
	for _, busyToo := range []bool{false, true} {
		for i := range slices.Backward(g.cursors) {
			c := &g.cursors[i]
			if busy := c.held > 0 && c.holder == c.owner; busy != busyToo {
				continue
			}
			if c.owner != nil && c.owner.owned > share[c.owner] {
				c.owner.owned, c.owner = c.owner.owned-1, nil
				loose = append(loose, c)
			} else if c.owner == nil && !busyToo {
				loose = append(loose, c)
			}
		}
	}
	// One that has not yet left its holder need not, if that has room for it again.
	for _, c := range loose {
		if c.held > 0 && c.holder.owned < share[c.holder] {
			c.owner, c.holder.owned = c.holder, c.holder.owned+1
		}
	}
	takers := g.members
	for _, c := range slices.Backward(loose) {
		for len(takers) > 0 && takers[0].owned >= share[takers[0]] {
			takers = takers[1:]
		}
		if c.owner == nil && len(takers) > 0 {
			c.owner, takers[0].owned = takers[0], takers[0].owned+1
		}
		s.review(c, now)
	}
}

// review lists a cursor where its owner and holder call for.
func (s *Stream) review(c *cursor, now int64) {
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
// new owner for too long, and returns the next deadline.
func (s *Stream) forceHandovers(now int64) int64 {
	timeout := int64(s.settings.handoverTimeout)
	overdue := func(c *cursor) bool { return c.waitingSince != 0 && c.waitingSince+timeout <= now }
	for c := s.handovers.first(); c != nil; c = s.handovers.first() {
		if !overdue(c) {
			return c.waitingSince + timeout
		}
		r := c.holder
		for i := range r.slots {
			if held := &r.slots[i]; held.cursor != nil && overdue(held.cursor) {
				s.release(r.group, held, queue.Interrupted, now)
			}
		}
	}
	return store.Never
}
