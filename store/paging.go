package store

import (
	"cmp"
	"slices"
)

const (
	// pageBytes is how much of the gap one read brings in while memory is plentiful.
	pageBytes = 1 << 20
	// windowShare limits one lane's window to this fraction of the paging budget.
	windowShare = 3
)

// gap is the range of sequences that are on disk only.
type gap struct {
	from, to uint64
	// deadline is a time before which only early messages in the gap expire.
	deadline int64
}

func (g *gap) empty() bool { return g.from == g.to }

type paging struct {
	used        usage // by all chunks
	reported    usage // to the shares
	windowBytes int
	chunkHint   int // the length of the last chunk, as a guess at the next one's

	evictedHeadDeadline int64

	wantsPage bool
	// readRefused is guarded by the store's readLimit, which lists the lane while it is set.
	readRefused  bool
	wantedChunks []*chunk
	// A page must not be read before pageFence is committed: it would bring
	// back what memory has since settled.
	pageFence Epoch
	// gapVersion changes when the gap changes other than by a read or at its end, and voids a read under way.
	gapVersion uint64
	// Early messages with a deadline up to expiredUpTo have expired, though a Look under way may have read them.
	expiredUpTo int64
}

func (s *Store) initPaging(pagingBudget int64) {
	s.pagingBudget = cmp.Or(pagingBudget, s.shares.Messages.Limit)
	s.bodies.share, s.bodies.bodies = &s.shares.Messages, map[uint64]cachedBody{}
	s.largeReads.limit = s.pagingBudget / 2
}

func (l *Lane) startChunk() *chunk {
	c := &chunk{lane: l, first: l.next, size: chunkOverhead, entries: make([]Entry, 0, max(l.chunkHint, 1))}
	l.closeTail()
	l.tail = c
	budget := l.store.pagingBudget
	crowded := int64(l.windowBytes) > budget/windowShare || l.windowBytes > 0 && l.store.Resident() > budget
	if crowded || !l.gap.empty() || len(l.spill) > 0 {
		c.place = inSpill
		l.spill = append(l.spill, c)
	} else {
		l.window = append(l.window, c)
		l.windowBytes += c.size
	}
	return c
}

func (l *Lane) closeTail() {
	if l.tail != nil {
		l.chunkHint, l.tail = l.tail.count, nil
	}
}

// enterNextChunk moves the cursor to the start of the next live chunk in memory.
func (l *Lane) enterNextChunk() bool {
	l.current = nil
	for {
		var c *chunk
		switch {
		case len(l.window) > 0:
			c, l.window = popFront(l.window)
			l.windowBytes -= c.size
		case l.gap.empty() && len(l.spill) > 0:
			c, l.spill = popFront(l.spill)
		default:
			return false
		}
		if c.live > 0 {
			c.place, c.prev = inTaken, l.newest
			if l.newest != nil {
				l.newest.next = c
			} else {
				l.oldest = c
			}
			l.newest, l.current, l.cursor = c, c, c.first
			return true
		}
		l.forget(c)
	}
}

func popFront(chunks []*chunk) (*chunk, []*chunk) {
	front := chunks[0]
	chunks[0] = nil
	if len(chunks) == 1 {
		return front, nil // An empty slice would keep the whole array alive.
	}
	return front, chunks[1:]
}

// retire lets go of a chunk whose last entry was settled. One that the cursor
// has not reached stays in line, empty, and is skipped.
func (l *Lane) retire(c *chunk) {
	if c.place == inGap {
		return
	}
	if c == l.tail {
		l.closeTail()
	}
	if c == l.current {
		l.current, l.cursor = nil, c.end()
	}
	if c.place != inTaken {
		l.evict(c)
		return
	}
	l.forget(c)
	if c.prev != nil {
		c.prev.next = c.next
	} else {
		l.oldest = c.next
	}
	if c.next != nil {
		c.next.prev = c.prev
	} else {
		l.newest = c.prev
	}
	c.prev, c.next = nil, nil
}

func (l *Lane) want(c *chunk) {
	if !c.wanted {
		c.wanted = true
		l.wantedChunks = append(l.wantedChunks, c)
	}
}

// ReadAhead asks for the next page if the window is running low.
func (l *Lane) ReadAhead() {
	if !l.gap.empty() && l.windowBytes < pageBytes && l.store.Resident() < l.store.pagingBudget/2 {
		l.wantsPage = true
	}
}

// Tidy frees the spilled chunks that are now written, and returns the lane's
// memory, which it also brings up to date in the store's total.
func (l *Lane) Tidy() (resident int) {
	for len(l.spill) > 0 && (l.spill[0].live == 0 || l.spill[0].stored()) {
		var c *chunk
		c, l.spill = popFront(l.spill)
		if l.gap.empty() {
			l.gap = gap{from: c.first, deadline: Never}
		}
		l.gap.to, l.gap.deadline = c.end(), min(l.gap.deadline, c.firstDeadline())
		l.forget(c)
	}
	if l.waiting.count == 0 && (!l.gap.empty() || len(l.window) > 0) {
		l.Purge() // all that is left is stubs, or an earlier run's transient messages
	}
	if l.used != l.reported {
		l.report()
	}
	return l.used.resident
}

// Shed frees all the messages that are on disk, and has the rest written, so
// that the next call frees them too.
func (l *Lane) Shed() {
	for len(l.window) > 0 {
		last := len(l.window) - 1
		c := l.window[last]
		if c.live > 0 && !c.stored() {
			break
		}
		if l.gap.empty() {
			l.gap = gap{to: c.end(), deadline: Never}
		}
		l.gap.from, l.gap.deadline = c.first, min(l.gap.deadline, c.firstDeadline())
		l.gapVersion++
		l.fencePages()
		l.window = slices.Delete(l.window, last, last+1)
		l.windowBytes -= c.size
		l.forget(c)
	}
	if len(l.window) == 0 {
		l.window = nil
	}
	for _, c := range l.window {
		l.writeSoon(c)
	}
	l.evictedHeadDeadline = l.NextDeadline()
	for c := l.oldest; c != nil; c = c.next {
		if c.stored() {
			l.evict(c)
		} else {
			l.writeSoon(c)
		}
	}
}

func (l *Lane) writeSoon(c *chunk) {
	if c.live > 0 && c.written == 0 && !c.dirty {
		l.store.addPending(c.size)
		l.touchChunk(c)
	}
}

func (l *Lane) fencePages() {
	l.pageFence = l.sealedIn
	if l.touched {
		l.pageFence = l.store.Epoch()
	}
}

func (l *Lane) discardGap() {
	if !l.gap.empty() {
		l.discarded = append(l.discarded, l.gap)
		l.touch()
	}
	l.gap = gap{}
	l.gapVersion++
}
