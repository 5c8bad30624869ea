package broker

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/stream"
	"github.com/cairnmq/cairnmq/queue"
)

// aboutStream puts the stream's name before what it has refused.
func (q *Queue) aboutStream(err error) error {
	if errors.Is(err, queue.ErrExclusiveUse) {
		return fault.AccessRefused.Errorf("%s %v", q.describe(), err)
	}
	if kind, ok := errors.AsType[fault.Kind](err); ok {
		return kind.Errorf("%s %v", q.describe(), err)
	}
	return err
}

func (q *Queue) requireStream() error {
	if q.stream == nil {
		return fault.Precondition.Errorf("%s is not a stream", q.describe())
	}
	return nil
}

// streamChange is work on a stream that may first need a time looked up on disk.
type streamChange struct {
	// located is the stream that start was looked up in. Another may have its name by now.
	located *Queue
	start   stream.Start
	// search, unless nil, is run with no lock held, and then the work again.
	search func() (stream.Start, error)
	// stored, unless 0, has to be committed before the caller is answered.
	stored Epoch
}

// locate reports false if the work has to return, and will be called again.
func (c *streamChange) locate(q *Queue, start stream.Start) bool {
	if c.located != q {
		c.located, c.start = q, start
	}
	c.search = q.stream.Locate(c.start)
	return c.search == nil
}

func (s *Session) changeStream(name string, work func(*streamChange, *Queue, int64) error) (err error) {
	for c := (streamChange{}); ; c.search = nil {
		err = s.withQueue(name, func(q *Queue, now int64) error { return work(&c, q, now) }, read)
		if err != nil || c.search == nil {
			return firstError(err, s.vhost.Wait(c.stored))
		}
		if c.start, err = c.search(); err != nil {
			s.vhost.store.Fail(err)
			return err
		}
	}
}

func (c *streamChange) subscribe(s *Session, q *Queue, consumer *queue.Consumer, started func(*Subscription), now int64) error {
	group, start, err := stream.ParseArguments(consumer.Arguments(), q.describe(), s.vhost.Now())
	switch {
	case consumer.Prefetch == 0:
		return fault.Precondition.Errorf("consumer prefetch count is not set for stream %s", q.describe())
	case consumer.AutoAck:
		return fault.Unsupported.Errorf("automatic acknowledgement not supported by stream %s", q.describe())
	case err != nil:
		return err
	case !q.stream.HasGroup(group) && !c.locate(q, start):
		return nil
	}
	await, err := q.stream.AddConsumer(consumer, group, c.start, now)
	if err != nil {
		return q.aboutStream(err)
	}
	if await != 0 {
		c.search = func() (stream.Start, error) { return c.start, s.vhost.Wait(await) }
		return nil
	}
	q.enrol(s, consumer, started)
	return nil
}

// MoveGroup sets a group's position in one partition, or in stream.AllPartitions,
// and returns once that is on disk. It creates a group that does not exist.
func (s *Session) MoveGroup(name, group string, partition int, to stream.Start) (created bool, err error) {
	err = s.changeStream(name, func(c *streamChange, q *Queue, now int64) (err error) {
		if err := firstError(q.requireStream(), stream.CheckGroupName(group)); err != nil || !c.locate(q, to) {
			return err
		}
		c.stored = s.vhost.store.Epoch()
		created, err = q.stream.MoveGroup(group, partition, c.start, now)
		return q.aboutStream(err)
	})
	return created, err
}

// DeleteGroup forgets a group that has no members, and returns once that is on disk.
func (s *Session) DeleteGroup(name, group string) error {
	return s.changeStream(name, func(c *streamChange, q *Queue, _ int64) error {
		if err := q.requireStream(); err != nil {
			return err
		}
		c.stored = s.vhost.store.Epoch()
		return q.aboutStream(q.stream.DeleteGroup(group))
	})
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
func (b *Broker) Groups(vhostName, name string) (infos []GroupInfo, err error) {
	var ends []uint64
	var groups []stream.GroupState
	consumers := map[*queue.Consumer]ConsumerInfo{}
	err = b.inspect(vhostName, func(v *vhost) error {
		q, err := v.queue(name)
		if err != nil {
			return err
		}
		if err := q.requireStream(); err != nil {
			return err
		}
		q.mu.Lock()
		defer q.mu.Unlock()
		ends, groups = q.stream.Ends(), q.stream.Groups()
		for sub := range q.subscriptions {
			consumers[sub.consumer] = sub.info()
		}
		return nil
	})
	for _, g := range groups {
		infos = append(infos, describeGroup(g, ends, consumers))
	}
	slices.SortFunc(infos, func(a, b GroupInfo) int { return cmp.Compare(a.Name, b.Name) })
	return infos, err
}

func describeGroup(g stream.GroupState, ends []uint64, consumers map[*queue.Consumer]ConsumerInfo) GroupInfo {
	info, assigned := GroupInfo{Name: g.Name, Missed: g.Missed}, map[*queue.Consumer][]int{}
	for p, offset := range g.Positions {
		lag := max(ends[p], offset) - offset
		info.Lag, info.Positions = info.Lag+lag, append(info.Positions, PositionInfo{offset, lag})
		assigned[g.Owners[p]] = append(assigned[g.Owners[p]], p)
	}
	for _, member := range g.Members {
		info.Members = append(info.Members, MemberInfo{consumers[member], assigned[member]})
	}
	slices.SortFunc(info.Members, func(a, b MemberInfo) int { return compareConsumers(a.ConsumerInfo, b.ConsumerInfo) })
	return info
}
