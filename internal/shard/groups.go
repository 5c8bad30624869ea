package shard

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// Groups is how an actor steers the consumer groups of streams.
type Groups struct{ actor *Actor }

// Groups returns the actor's calls of that kind.
func (a *Actor) Groups() Groups { return Groups{a} }

// Move sets a group's position in one partition, or in stream.AllPartitions,
// and returns once that is on disk. It creates a group that does not exist.
func (g Groups) Move(name, group string, partition int, to stream.Start) (created bool, err error) {
	err = g.actor.readWithLookup(name, func(lookup *streamLookup, q *Queue, now int64) error {
		e, notStream := q.asStream()
		if err := cmp.Or(notStream, stream.CheckGroupName(group)); err != nil || !lookup.locate(e, to) {
			return err
		}
		lookup.stored = q.vhost.shard.openTicket()
		var refusal error
		created, refusal = e.MoveGroup(group, partition, lookup.start, now)
		return e.named(refusal)
	})
	if err == nil {
		g.actor.record("group.move", name, "group '"+group+"'")
	}
	return created, err
}

// Delete forgets a group that has no members, and returns once that is on disk.
func (g Groups) Delete(name, group string) error {
	err := g.actor.readWithLookup(name, func(lookup *streamLookup, q *Queue, _ int64) error {
		e, err := q.asStream()
		if err != nil {
			return err
		}
		lookup.stored = q.vhost.shard.openTicket()
		return e.named(e.DeleteGroup(group))
	})
	if err == nil {
		g.actor.record("group.delete", name, "group '"+group+"'")
	}
	return err
}

// GroupInfo is a consumer group at one moment.
type GroupInfo struct {
	Name string
	// Lag sums that of the positions. Missed is how many messages retention took before the group got them.
	Lag, Missed uint64
	Members     []MemberInfo
	// Positions are by partition.
	Positions []PositionInfo
}

// MemberInfo is a consumer in a group, with the partitions that are assigned to it.
type MemberInfo struct {
	ConsumerInfo
	Partitions []int
}

// PositionInfo is the lowest offset that a group has not acked, and how many messages there are from it on.
type PositionInfo struct{ Offset, Lag uint64 }

// Groups returns a stream's groups, in order of name. It checks nobody's rights.
func (v *VHost) Groups(name string) ([]GroupInfo, error) { return v.groups(name, true) }

// GroupSums is Groups without what it says of each partition, which may take a hundred times the memory.
func (v *VHost) GroupSums(name string) ([]GroupInfo, error) { return v.groups(name, false) }

// groups leaves the gate between one part of them and the next, since a stream may have very many.
func (v *VHost) groups(name string, byPartition bool) (infos []GroupInfo, err error) {
	var ends []uint64
	var groups []stream.GroupState
	var scan *stream.GroupScan
	var readMore func()
	consumers := map[*queue.Consumer]ConsumerInfo{}
	err = v.inspectQueue(name, func(q *Queue) error {
		e, err := q.asStream()
		if err != nil {
			return err
		}
		scan = e.ScanGroups()
		ends, groups = e.Ends(), scan.Next()
		readMore = func() {
			q.driver.Lock()
			defer q.driver.Unlock()
			ends, groups = e.Ends(), scan.Next()
		}
		for sub := range q.subscriptions {
			consumers[sub.consumer] = sub.info()
		}
		return nil
	})
	for err == nil {
		for _, g := range groups {
			infos = append(infos, describeGroup(g, ends, consumers, byPartition))
		}
		if scan.Done() {
			break
		}
		v.shard.View(readMore)
	}
	slices.SortFunc(infos, func(a, b GroupInfo) int { return cmp.Compare(a.Name, b.Name) })
	return infos, err
}

func describeGroup(g stream.GroupState, ends []uint64, consumers map[*queue.Consumer]ConsumerInfo, byPartition bool) GroupInfo {
	info, assigned := GroupInfo{Name: g.Name, Missed: g.Missed}, map[*queue.Consumer][]int{}
	for p, offset := range g.Positions {
		lag := max(ends[p], offset) - offset
		info.Lag += lag
		if byPartition {
			info.Positions = append(info.Positions, PositionInfo{offset, lag})
			assigned[g.Owners[p]] = append(assigned[g.Owners[p]], p)
		}
	}
	for _, member := range g.Members {
		if consumer, known := consumers[member]; known { // or it has joined since the first part
			info.Members = append(info.Members, MemberInfo{consumer, assigned[member]})
		}
	}
	slices.SortFunc(info.Members, func(a, b MemberInfo) int { return compareConsumers(a.ConsumerInfo, b.ConsumerInfo) })
	return info
}
