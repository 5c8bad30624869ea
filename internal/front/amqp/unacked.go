package amqp

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

// unacked is a channel's unsettled deliveries, in order of tag. Settling one
// leaves a hole; holes are squeezed out before they outnumber the rest.
type unacked struct {
	entries []unackedEntry
	start   int // all before it are holes
	live    int
}

type unackedEntry struct {
	tag         uint64
	from        *broker.Subscription // nil in a hole
	consumer    *consumer            // nil after a basic.get, which does not count against the channel's prefetch limit
	ref         queue.Ref
	deliveredAt int64
	settleBy    int64 // 0 for no limit
}

func (u *unacked) add(entry unackedEntry) {
	u.entries = append(u.entries, entry)
	u.live++
}

// find returns the index of an unsettled tag.
func (u *unacked) find(tag uint64) (index int, found bool) {
	rest := u.entries[u.start:]
	if len(rest) == 0 || tag < rest[0].tag {
		return 0, false
	}
	// Tags are mostly consecutive.
	if guess := tag - rest[0].tag; guess < uint64(len(rest)) && rest[guess].tag == tag {
		index, found = int(guess), true
	} else {
		index, found = slices.BinarySearchFunc(rest, tag, func(e unackedEntry, tag uint64) int { return cmp.Compare(e.tag, tag) })
	}
	return u.start + index, found && rest[index].from != nil
}

// take moves the entries with tags from first to last into taken, up to its capacity.
func (u *unacked) take(taken []unackedEntry, first, last uint64) []unackedEntry {
	i := u.start
	if first > 0 {
		i, _ = u.find(first)
	}
	for ; i < len(u.entries) && u.entries[i].tag <= last && len(taken) < cap(taken); i++ {
		if entry := &u.entries[i]; entry.from != nil {
			taken = append(taken, *entry)
			*entry = unackedEntry{tag: entry.tag}
			u.live--
		}
	}
	u.squeeze()
	return taken
}

// restore puts back entries that were taken.
func (u *unacked) restore(taken []unackedEntry) {
	if len(taken) > 0 {
		u.entries, u.start = append(slices.DeleteFunc(u.entries, isHole), taken...), 0
		u.live += len(taken)
		slices.SortFunc(u.entries, func(a, b unackedEntry) int { return cmp.Compare(a.tag, b.tag) })
	}
}

func isHole(e unackedEntry) bool { return e.from == nil }

func (u *unacked) firstToTimeOut() (first unackedEntry, found bool) {
	for _, entry := range u.entries[u.start:] {
		if entry.settleBy != 0 && (!found || entry.settleBy < first.settleBy) {
			first, found = entry, true
		}
	}
	return first, found
}

func (u *unacked) squeeze() {
	const slack = 64
	for u.start < len(u.entries) && u.entries[u.start].from == nil {
		u.start++
	}
	if u.live > 0 && len(u.entries) <= 2*u.live+slack {
		return
	}
	u.entries, u.start = slices.DeleteFunc(u.entries, isHole), 0
}

// shrink gives up unused room. Some is kept for the next burst, and the more channels the connection has, the less each keeps.
func (u *unacked) shrink(channels int) {
	const keptByConnection, keptAtMost, keptAlways = 32768, 4096, 16
	if cap(u.entries) > keptAlways+min(keptByConnection/max(channels, 1), keptAtMost)+8*u.live {
		u.entries, u.start = append([]unackedEntry(nil), slices.DeleteFunc(u.entries, isHole)...), 0
	}
}
