package store

import "unsafe"

// Everything that a lane keeps in memory is charged to a share:
//
//	Lanes       the lane itself, from NewLane until Drop; for a line, its queue charges Keys
//	Messages    its chunks while they have their messages, and its read under way
//	Deliveries  what is left of an evicted chunk while one of its messages is unsettled
//
// Shedding can free only the second kind, so the other two must not count against
// the paging budget: the shedder would never come to rest.
//
// One function, chunk.memory, says what a chunk takes in its present state, and
// whatever changes that state calls account. The lane adds up the differences, and
// Tidy passes them on to the shares, so that no single message writes to a
// counter that all cores contend for.

const (
	// A lane also stands for its owner's record of it, and for its short lists of chunks.
	laneBytes   = int64(unsafe.Sizeof(Lane{})) + 128
	dueSetBytes = int64(unsafe.Sizeof(dueSet{}))

	entryBytes   = int(unsafe.Sizeof(Entry{}))
	attemptBytes = 4
	originBytes  = 8
	dueBytes     = 8
)

// usage is memory, by the share that it is charged to.
type usage struct {
	resident int // Shares.Messages
	pinned   int // Shares.Deliveries
}

func (c *chunk) memory() usage {
	notes := cap(c.attempts)*attemptBytes + cap(c.earlyDue)*dueBytes + cap(c.origins)*originBytes + c.times.bytes
	switch {
	case c.place == nowhere:
		return usage{}
	case c.entries != nil:
		return usage{resident: c.size - c.cached + (cap(c.entries)-len(c.entries))*entryBytes + notes}
	case c.place == inTaken:
		return usage{pinned: chunkOverhead + notes}
	default: // It is all settled, and still in line.
		return usage{resident: chunkOverhead + notes}
	}
}

// account follows any change to a chunk's memory.
func (l *Lane) account(c *chunk) {
	now := c.memory()
	l.used.resident += now.resident - c.charged.resident
	l.used.pinned += now.pinned - c.charged.pinned
	c.charged = now
}

// report brings the shares up to date.
func (l *Lane) report() {
	if change := l.used.resident - l.reported.resident; change != 0 {
		l.store.shares.Messages.Charge(int64(change))
	}
	if change := l.used.pinned - l.reported.pinned; change != 0 {
		l.store.shares.Deliveries.Charge(int64(change))
	}
	l.reported = l.used
}

// adoptEntries makes the entries that were read from the disk part of the lane's memory.
func (l *Lane) adoptEntries(c *chunk) {
	if c.shared {
		for i := range c.entries {
			c.cached += l.store.bodies.hold(&c.entries[i])
		}
	}
	l.account(c)
}

// evict frees a chunk's messages, and keeps its record.
func (l *Lane) evict(c *chunk) {
	for i := 0; c.cached > 0; i++ {
		c.cached -= l.store.bodies.drop(&c.entries[i])
	}
	c.entries = nil
	l.account(c)
}

// forget frees a chunk that the lane no longer lists.
func (l *Lane) forget(c *chunk) {
	c.place = nowhere
	l.evict(c)
}

// emptiedIfSmall is emptied for a list that each of very many lanes may have.
// It keeps no more than laneBytes allows for.
func emptiedIfSmall[T any](used []T) []T {
	const maxKept = 4
	if cap(used) > maxKept {
		return nil
	}
	return emptied(used)
}
