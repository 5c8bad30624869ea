package stream

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// A group, or a consumer without one, has a cursor in each partition.
const maxGroups, maxCursors = 100_000, 1 << 20

// AllPartitions stands for each of them, in MoveGroup.
const AllPartitions = -1

// group is the consumers that share one pass over the stream. A consumer
// without a group has a nameless one to itself, which is never stored.
type group struct {
	name    string
	cursors []cursor // by partition

	// active are the members that own partitions, and standby the others, oldest first.
	// Invariant: a member stands by only while each partition has an active one to itself.
	active  []*reader
	standby ring[reader]
	members int

	// missed counts the messages that retention took before the group got them.
	missed uint64
	// unsaved is listed while the stored positions are behind.
	unsaved link[group]
	// placedIn is the epoch that stores a new group for the first time.
	placedIn store.Epoch
}

// cursor is a group's place in one partition.
type cursor struct {
	// link is in its owner's ready, in atEnd, behind or handovers, or in none while it has no owner or is delayed.
	link[cursor]
	partition int
	next      uint64
	// returned were delivered and not acked, and go before next. The lowest is last, unless they are unsorted.
	returned []returned
	unsorted bool
	inTurn   int // deliveries since its owner last went on to another partition

	// Invariant: only holder has deliveries that are tied to this cursor, held of
	// them, and no other reader is given any until held is 0.
	owner, holder *reader
	held          int
	waitingSince  int64 // for a handover, or 0

	// While it is in the stream's delays, it delivers nothing.
	inDelays     heap.Position
	delayedUntil int64
}

// returned is a message that a group is to get again.
type returned struct {
	offset uint64
	// attempts is how often the group has given it back. It is not stored, so a restart forgets it.
	attempts uint32
	// deferred is set if it last came back by a deferral. Its count is then sent even if that is 0.
	deferred bool
}

func newGroup(name string, missed uint64, offsets []uint64) *group {
	g := &group{name: name, missed: missed, cursors: make([]cursor, len(offsets))}
	g.unsaved.item = g
	for p, offset := range offsets {
		c := &g.cursors[p]
		c.item, c.partition, c.next = c, p, offset
	}
	return g
}

// keepGroup takes in a named group, whether or not there is memory for it.
func (s *Stream) keepGroup(g *group) {
	s.groups[g.name] = g
	s.memory.topology.Add(g.bytes())
}

func (s *Stream) addGroup(name string, start Start) (*group, error) {
	if limit := min(maxGroups, maxCursors/s.settings.partitions); len(s.groups)+s.ungrouped >= limit {
		return nil, fault.Precondition.Errorf("has %d groups and consumers without a group, which is the most for its number of partitions", limit)
	}
	if share := &s.store.Shares().Topology; name != "" && share.Full() {
		return nil, noMemoryFor("group", share, "delete")
	}
	offsets := make([]uint64, s.settings.partitions)
	for p := range offsets {
		offsets[p] = start.offsetIn(s.log, p)
	}
	g := newGroup(name, 0, offsets)
	if name == "" {
		s.ungrouped++
		return g, nil
	}
	g.placedIn = s.store.Epoch()
	s.keepGroup(g)
	s.save(g)
	return g, nil
}

// HasGroup reports whether the stream keeps a position for the name.
func (s *Stream) HasGroup(name string) bool { return s.groups[name] != nil }

// Ungrouped reports whether a consumer reads by itself, so that nothing which it gives back comes again.
func (s *Stream) Ungrouped(consumer *queue.Consumer) bool {
	r := s.reader(consumer)
	return r != nil && r.group.name == ""
}

// peek returns the offset that a cursor delivers next. It passes over what retention has taken, and counts that as missed.
func (s *Stream) peek(g *group, c *cursor) uint64 {
	first := s.log.First(c.partition)
	if c.next < first {
		g.missed += first - c.next
		c.next = first
	}
	if c.returned == nil {
		return c.next
	}
	if c.unsorted {
		slices.SortFunc(c.returned, func(a, b returned) int { return cmp.Compare(b.offset, a.offset) })
		c.unsorted = false
		s.steps += len(c.returned)
	}
	for len(c.returned) > 0 {
		last := len(c.returned) - 1
		if c.returned[last].offset >= first {
			return c.returned[last].offset
		}
		c.returned = c.returned[:last]
		g.missed++
	}
	s.setReturned(c, nil)
	return c.next
}

// MoveGroup sets a group's position, no further than the end, and creates the
// group if need be. Its members keep what they hold, but that is no longer owed.
func (s *Stream) MoveGroup(name string, partition int, to Start, now int64) (created bool, err error) {
	if partition < AllPartitions || partition >= s.settings.partitions {
		return false, fault.Precondition.Errorf("has no partition %d: they go from 0 to %d", partition, s.settings.partitions-1)
	}
	g := s.groups[name]
	created = g == nil
	if created {
		g, err = s.addGroup(name, Start{})
		if err != nil {
			return false, err
		}
	}
	moves := func(c *cursor) bool { return partition == AllPartitions || c.partition == partition }
	s.eachHeld(g, func(held *slot) { held.void = held.void || moves(held.cursor) })
	for p := range g.cursors {
		if c := &g.cursors[p]; moves(c) {
			s.peek(g, c) // what it has missed so far stays counted
			c.next = min(to.offsetIn(s.log, p), s.log.Next(p))
			s.setReturned(c, nil)
			s.delays.Remove(c)
			s.relist(c, now)
		}
	}
	s.save(g)
	return created, nil
}

// DeleteGroup forgets a group that has no members.
func (s *Stream) DeleteGroup(name string) error {
	g := s.groups[name]
	if g == nil {
		return fault.NotFound.Errorf("has no group '%s'", name)
	}
	if g.members > 0 {
		return fault.Precondition.Errorf("has %d consumers in group '%s': stop them first", g.members, name)
	}
	// Former members may still have deliveries, whose outcomes must not bring the group back.
	s.eachHeld(g, func(held *slot) { *held = slot{} })
	for p := range g.cursors {
		s.setReturned(&g.cursors[p], nil)
		s.delays.Remove(&g.cursors[p])
	}
	g.unsaved.leave()
	delete(s.groups, name)
	s.memory.topology.Add(-g.bytes())
	g.cursors = nil
	s.store.Mark(store.Bookmark{Owner: s.id, Name: name})
	return nil
}
