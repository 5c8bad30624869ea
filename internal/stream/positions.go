package stream

import (
	"maps"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// A group's position in a partition is the lowest offset that it has yet to ack. Writing that for
// every ack would cost more than the messages do, and losing it only means a redelivery. So an ack
// lists its group as unsaved, and the list is written in rounds. The more a round has written, the
// longer the pause before the next, so that many groups cost the disk little more than one.

const (
	savedBytesPerSecond        = 16 << 10
	minSavePause, maxSavePause = 20 * time.Millisecond, 5 * time.Second
)

// saver is the state of those rounds. One may take several calls of Advance.
type saver struct {
	pacer
	// unsaved wait for the next round, and inRound for their turn in this one.
	unsaved, inRound ring[group]
	// promised wait for no round. Invariant: it is empty whenever the gate is free.
	promised ring[group]
	// roundBytes is what this round has written so far.
	roundBytes int
}

// eachHeld visits the deliveries that are tied to a group's cursors.
func (s *Stream) eachHeld(g *group, visit func(*slot)) {
	seen := map[*reader]bool{}
	for p := range g.cursors {
		r := g.cursors[p].holder
		if g.cursors[p].held == 0 || seen[r] {
			continue
		}
		seen[r] = true
		s.steps += len(r.slots) / slotsPerStep
		for i := range r.slots {
			if r.slots[i].cursor != nil {
				visit(&r.slots[i])
			}
		}
	}
}

// positions returns the lowest offset in each partition that the group has yet to ack and that is still there.
func (s *Stream) positions(g *group) []uint64 {
	s.steps += stepsPerGroup + len(g.cursors)
	positions := make([]uint64, len(g.cursors))
	for p := range g.cursors {
		positions[p] = s.peek(g, &g.cursors[p])
	}
	s.eachHeld(g, func(held *slot) {
		if p := held.cursor.partition; !held.void {
			positions[p] = max(min(positions[p], held.offset), s.log.First(p))
		}
	})
	return positions
}

func (s *Stream) markUnsaved(g *group) {
	if !g.unsaved.listed() {
		s.saver.unsaved.toBack(&g.unsaved)
	}
}

// SaveAtOnce has the next Advance store the position of a consumer's group, because a confirm is going to promise it.
func (s *Stream) SaveAtOnce(consumer *queue.Consumer) {
	if r := s.reader(consumer); r != nil && r.group.unsaved.listed() {
		s.saver.promised.toBack(&r.group.unsaved)
	}
}

func (s *Stream) save(g *group) (bytes int) {
	positions := s.positions(g) // which may add to missed
	g.unsaved.leave()
	return s.store.Mark(store.Bookmark{Owner: s.id, Name: g.name, Numbers: append([]uint64{g.missed}, positions...)})
}

// savePositions begins or goes on with a round, and returns when the next is due.
func (s *Stream) savePositions(now int64) (wakeAt int64) {
	saver := &s.saver
	for !saver.promised.empty() {
		s.save(saver.promised.first())
	}
	if saver.inRound.empty() && saver.allows(now) {
		saver.inRound.takeAll(&saver.unsaved)
	}
	s.steps = 0
	for !saver.inRound.empty() && s.steps < maxSteps {
		saver.roundBytes += s.save(saver.inRound.first())
	}
	if saver.inRound.empty() && saver.roundBytes > 0 {
		pause := time.Duration(saver.roundBytes) * time.Second / savedBytesPerSecond
		saver.ran(now, min(max(pause, minSavePause), maxSavePause))
		saver.roundBytes = 0
	}
	if saver.unsaved.empty() {
		return store.Never
	}
	return max(saver.next, now)
}

// EndDeliveries stores the groups' exact positions, for a clean stop.
func (s *Stream) EndDeliveries() {
	s.saver.inRound.takeAll(&s.saver.unsaved)
	for !s.saver.inRound.empty() {
		s.save(s.saver.inRound.first())
	}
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

// Groups returns them all at once, in no order. A caller that holds the gate should use ScanGroups.
func (s *Stream) Groups() (all []GroupState) {
	for scan := s.ScanGroups(); !scan.Done(); {
		all = append(all, scan.Next()...)
	}
	return all
}

// GroupScan goes through a stream's groups a part at a time, so that its caller can unlock between the parts.
type GroupScan struct {
	stream *Stream
	left   []*group
}

// ScanGroups returns a scan of the groups that there are now, in no order.
func (s *Stream) ScanGroups() *GroupScan {
	return &GroupScan{s, slices.AppendSeq(make([]*group, 0, len(s.groups)), maps.Values(s.groups))}
}

// Done reports whether Next has returned them all.
func (scan *GroupScan) Done() bool { return len(scan.left) == 0 }

// Next returns some more groups, less those that have been deleted meanwhile.
func (scan *GroupScan) Next() (some []GroupState) {
	s := scan.stream
	s.steps = 0
	for ; !scan.Done() && s.steps < maxSteps; s.steps++ {
		g := scan.left[0]
		scan.left = scan.left[1:]
		if s.groups[g.name] == g {
			some = append(some, s.stateOf(g))
		}
	}
	return some
}

func (s *Stream) stateOf(g *group) GroupState {
	state := GroupState{Name: g.name, Positions: s.positions(g), Owners: make([]*queue.Consumer, len(g.cursors))}
	state.Missed = g.missed // only now, since positions may add to it
	for _, r := range slices.AppendSeq(slices.Clone(g.active), g.standby.all) {
		state.Members = append(state.Members, r.consumer)
	}
	for p := range g.cursors {
		if owner := g.cursors[p].owner; owner != nil {
			state.Owners[p] = owner.consumer
		}
	}
	return state
}
