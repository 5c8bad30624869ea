package store

import "time"

// Messages with one time to live expire in the order that they came, so it is
// enough to watch the head. With several, a message deep in the gap may expire
// first, and finding it would mean reading the backlog. Such a message is called
// early. It is stored by its deadline in a dueSet, and its chunk holds a stub.
// Append tells the two kinds apart by the ceiling: the highest deadline ahead.
//
// To deliver a backlog of stubs would cost a read at a random place for each. So an early message
// that is likely to be delivered is stored in its chunk as well. The record in the dueSet still says
// whether it has expired, but that needs looking up only if a later deadline has already been reached.

// earlySlack is how late an expiry may be to spare a message the early path.
// Publishers on two connections read the clock in one order and append in another.
const earlySlack = int64(2 * time.Millisecond)

// expiryLead is how far expiry at the head and of early messages may run ahead of
// each other. So a pile of them leaves in order of deadline, yet in batches.
const expiryLead = int64(50 * time.Millisecond)

// isWorthACopy reports whether an early message is also stored in its chunk. If it expires
// after all, that copy takes disk space until the messages ahead of it have gone. So there is none
// if its life is short, or far shorter than theirs, as in a queue that serves to delay messages.
func isWorthACopy(deadline int64, entered Stamp, ceiling int64) bool {
	const shortLife, farShorter = int64(10 * time.Second), 16
	start := int64(entered) * int64(time.Millisecond)
	return entered != 0 && deadline-start > max(shortLife, (ceiling-start)/farShorter)
}

// ceiling bounds the deadlines of a lane's unsettled messages. A message that
// does not expire before it needs nothing but a timer on the head.
type ceiling struct {
	deadline int64
	holder   uint64 // the last sequence with that deadline
	behind   int64  // the highest deadline after holder, which takes over when it is settled
	timed    bool   // some message has had a deadline since the lane was last empty
}

// admitDeadline reports whether the next message would expire before one ahead of it.
func (l *Lane) admitDeadline(deadline int64) (early bool) {
	c := &l.ceiling
	if l.IsEmpty() {
		*c = ceiling{}
	} else if deadline < c.deadline && l.lowWater() > c.holder {
		c.deadline, c.holder, c.behind = c.behind, l.next-1, 0
	}
	c.timed = c.timed || deadline != Never
	if deadline >= c.deadline {
		c.deadline, c.holder, c.behind = deadline, l.next, 0
		return false
	}
	c.behind = max(c.behind, deadline)
	return deadline < c.deadline-earlySlack
}

func (l *Lane) earlySet() *dueSet {
	if l.early == nil {
		l.early = new(l.store.newDueSet(l.series, l.owner))
		l.store.shares.Lanes.Charge(dueSetBytes)
	}
	return l.early
}

// NextDeadline returns a time before which no waiting message expires.
func (l *Lane) NextDeadline() int64 {
	if l.waiting.count == 0 || !l.ceiling.timed {
		return Never
	}
	if !l.seekHead() {
		return l.gap.deadline
	}
	if c := l.current; c.entries != nil {
		return c.entries[l.cursor-c.first].Deadline
	}
	return l.evictedHeadDeadline
}

// HeadExpired reports whether the first waiting message is the next to expire, and its time has come.
func (l *Lane) HeadExpired(now int64) bool {
	deadline := l.NextDeadline()
	return deadline <= now && deadline-expiryLead <= l.NextEarly()
}

// earlyBound returns the time up to which early messages may expire now.
func (l *Lane) earlyBound(now int64) int64 { return min(now-expiryLead, l.NextDeadline()) + expiryLead }

// NextEarly returns when a Read should next look for early messages that have expired.
func (l *Lane) NextEarly() int64 {
	if l.early == nil || l.waiting.count == 0 {
		return Never
	}
	return l.early.from.Due
}
