package stream

import (
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

const (
	// A group, or a consumer without one, has a cursor in each partition.
	maxGroups, maxCursors = 100_000, 1 << 20

	// Positions are written at this rate at most, so that many groups cost the disk little more than one.
	savedBytesPerSecond        = 16 << 10
	minSavePause, maxSavePause = 20 * time.Millisecond, 5 * time.Second
)

// AllPartitions stands for each of them, in MoveGroup.
const AllPartitions = -1

type group struct {
	name    string
	cursors []cursor
	// departed have left, and still have deliveries to settle.
	members, departed []*reader
	missed            uint64
	unsaved           bool
	placedIn          store.Epoch
}

func newGroup(name string, missed uint64, offsets []uint64) *group {
	g := &group{name: name, missed: missed, cursors: make([]cursor, len(offsets))}
	for p, offset := range offsets {
		c := &g.cursors[p]
		c.item, c.partition, c.next = c, p, offset
	}
	return g
}

func (s *Stream) addGroup(name string, start Start) (*group, error) {
	if limit := min(maxGroups, maxCursors/s.settings.partitions); len(s.groups)+s.loners >= limit {
		return nil, fault.Precondition.Errorf("has %d groups and consumers without a group, which is the most for its number of partitions", limit)
	}
	offsets := make([]uint64, s.settings.partitions)
	for p := range offsets {
		offsets[p] = start.offsetIn(s.log, p)
	}
	g := newGroup(name, 0, offsets)
	if name == "" {
		s.loners++
	} else {
		s.groups[name], g.placedIn = g, s.store.Epoch()
		s.save(g)
	}
	return g, nil
}

// HasGroup reports whether the stream keeps a position for the name.
func (s *Stream) HasGroup(name string) bool { return s.groups[name] != nil }

// eachHeld visits the deliveries that are tied to a group's cursors.
func (g *group) eachHeld(visit func(*slot)) {
	for _, r := range slices.Concat(g.members, g.departed) {
		for i := range r.slots {
			if r.slots[i].cursor != nil {
				visit(&r.slots[i])
			}
		}
	}
}

// positions returns the lowest offset in each partition that the group has yet to ack and that is still there.
func (s *Stream) positions(g *group) []uint64 {
	positions := make([]uint64, len(g.cursors))
	for p := range g.cursors {
		positions[p] = g.cursors[p].peek(g, s.log.First(p))
	}
	g.eachHeld(func(held *slot) {
		if p := held.cursor.partition; !held.void {
			positions[p] = max(min(positions[p], held.offset), s.log.First(p))
		}
	})
	return positions
}

func (s *Stream) markUnsaved(g *group) {
	if !g.unsaved {
		g.unsaved, s.unsaved = true, append(s.unsaved, g)
	}
}

func (s *Stream) save(g *group) (bytes int) {
	positions := s.positions(g) // which may add to missed
	g.unsaved = false
	return s.store.Mark(store.Bookmark{Owner: s.id, Name: g.name, Numbers: append([]uint64{g.missed}, positions...)})
}

// savePositions returns when it is next needed.
func (s *Stream) savePositions(now int64) (wakeAt int64) {
	switch {
	case len(s.unsaved) == 0:
	case !s.saves.allows(now):
		return s.saves.next
	default:
		pause := time.Duration(s.saveAll()) * time.Second / savedBytesPerSecond
		s.saves.ran(now, min(max(pause, minSavePause), maxSavePause))
	}
	return store.Never
}

func (s *Stream) saveAll() (bytes int) {
	for _, g := range s.unsaved {
		if g.unsaved {
			bytes += s.save(g)
		}
	}
	s.unsaved = nil
	return bytes
}

// EndDeliveries stores the groups' exact positions, for a clean stop.
func (s *Stream) EndDeliveries() { s.saveAll() }

// MoveGroup sets a group's position, no further than the end, and creates the
// group if need be. Its members keep what they hold, but that is no longer owed.
func (s *Stream) MoveGroup(name string, partition int, to Start, now int64) (created bool, err error) {
	if partition < AllPartitions || partition >= s.settings.partitions {
		return false, fault.Precondition.Errorf("has no partition %d: they go from 0 to %d", partition, s.settings.partitions-1)
	}
	g := s.groups[name]
	if created = g == nil; created {
		if g, err = s.addGroup(name, Start{}); err != nil {
			return false, err
		}
	}
	moves := func(c *cursor) bool { return partition == AllPartitions || c.partition == partition }
	g.eachHeld(func(held *slot) { held.void = held.void || moves(held.cursor) })
	for p := range g.cursors {
		if c := &g.cursors[p]; moves(c) {
			c.peek(g, s.log.First(p)) // what it has missed so far stays counted
			c.next, c.returned = min(to.offsetIn(s.log, p), s.log.Next(p)), nil
			s.review(c, now)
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
	if len(g.members) > 0 {
		return fault.Precondition.Errorf("has %d consumers in group '%s': stop them first", len(g.members), name)
	}
	g.eachHeld(func(held *slot) { *held = slot{} })
	g.unsaved = false
	delete(s.groups, name)
	s.store.Mark(store.Bookmark{Owner: s.id, Name: name})
	return nil
}

// Ends returns the offset that each partition's next message will get.
func (s *Stream) Ends() []uint64 {
	ends := make([]uint64, s.settings.partitions)
	for p := range ends {
		ends[p] = s.log.Next(p)
	}
	return ends
}

// GroupState is a group at one moment.
type GroupState struct {
	Name string
	// Missed is how many messages retention took before the group got them.
	Missed  uint64
	Members []*queue.Consumer
	// Positions and Owners are by partition. An owner is nil if the group has no members.
	Positions []uint64
	Owners    []*queue.Consumer
}

// Groups returns the groups, in no order.
func (s *Stream) Groups() (all []GroupState) {
	for _, g := range s.groups {
		state := GroupState{Name: g.name, Positions: s.positions(g), Owners: make([]*queue.Consumer, len(g.cursors))}
		for _, r := range g.members {
			state.Members = append(state.Members, r.consumer)
		}
		for p := range g.cursors {
			if owner := g.cursors[p].owner; owner != nil {
				state.Owners[p] = owner.consumer
			}
		}
		state.Missed = g.missed
		all = append(all, state)
	}
	return all
}
