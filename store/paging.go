package store

import (
	"cmp"
	"slices"
)

// A backlog may be a thousand times the memory, so a lane keeps only its two ends
// in memory. This file moves chunks between the four places that lane.go describes:
//
//	       enterNextChunk           Read         Tidy
//	taken <--------------- window <------> gap <------ spill
//	                         ^      Shed                 ^
//	                         +------- startChunk --------+
//
// While consumers keep up, there is no gap and no spill: a chunk starts in the
// window and is never read. Once the window has its part of the paging budget,
// new chunks start in the spill, are written, and become the end of the gap.
//
// That bounds one lane. Many lanes together are bounded by their owners' calls of
// Shed, which turns the window into the front of the gap, and evicts the messages
// of taken chunks. A message can only be freed once its chunk is committed.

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
	front    gapFront
}

func (g *gap) empty() bool { return g.from == g.to }

type paging struct {
	used        usage // by all chunks
	reported    usage // to the shares
	windowBytes int
	// onlyChunk backs a window of one chunk, which spares a queue that keeps up an allocation for each.
	onlyChunk [1]*chunk
	chunkHint int // the length of the last chunk, as a guess at the next one's

	// evictedHeadDeadline answers NextDeadline while the chunk at the cursor is evicted.
	evictedHeadDeadline int64

	// These are what the next Read has to bring: the front of the gap, and taken chunks that were evicted.
	wantsPage    bool
	wantedChunks []*chunk
	// readRefused is guarded by the store's readLimit, which lists the lane while it is set.
	readRefused bool
	// A page must not be read before pageFence is committed: it would bring
	// back what memory has since settled.
	pageFence Epoch
	// gapVersion changes when the gap changes other than by a read or at its end, and voids a read under way.
	gapVersion uint64
	// Early messages with a deadline up to expiredUpTo have expired. A Look that
	// read them before that must not show them.
	expiredUpTo int64
	// lastExpiry is the highest deadline at which an early message has ever expired. Unlike
	// expiredUpTo it never falls, and is stored. Format 1 has no place for it, and no need.
	lastExpiry int64
}

func (s *Store) initPaging(pagingBudget int64) {
	s.SetPagingBudget(cmp.Or(pagingBudget, s.shares.Messages.Limit))
	s.bodies.share, s.bodies.bodies = &s.shares.Messages, map[uint64]cachedBody{}
	s.largeReads.limit = s.PagingBudget() / 2
}

// startChunk puts a new chunk at the end. It goes to the spill when memory is
// short, and also whenever a gap or a spill lies before it, to keep the order.
func (l *Lane) startChunk() *chunk {
	c := &chunk{lane: l, first: l.next, size: chunkOverhead, entries: make([]Entry, 0, max(l.chunkHint, 1))}
	l.closeTail()
	l.tail = c
	budget := l.store.PagingBudget()
	crowded := int64(l.windowBytes) > budget/windowShare || l.windowBytes > 0 && l.store.Resident() > budget ||
		l.line != nil && l.windowBytes > lineWindowBytes
	if crowded || !l.gap.empty() || len(l.spill) > 0 {
		c.place = inSpill
		l.spill = append(l.spill, c)
	} else {
		l.addToWindow(c)
	}
	return c
}

func (l *Lane) addToWindow(c *chunk) {
	if l.window == nil {
		l.onlyChunk[0] = c
		l.window = l.onlyChunk[:]
	} else {
		l.window = append(l.window, c)
		l.onlyChunk[0] = nil // It was full, so append has copied it.
	}
	l.windowBytes += c.size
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
	low := l.windowBytes == 0 || l.line == nil && l.windowBytes < pageBytes
	if !l.gap.empty() && low && l.store.Resident() < l.store.PagingBudget()/2 {
		l.wantsPage = true
	}
}

// Tidy ends each run of changes. It frees the spilled chunks that are now written,
// and brings the shares up to date. It returns the memory that Shed could free,
// leaving out large shared bodies, which other lanes may hold too.
func (l *Lane) Tidy() (resident int) {
	for len(l.spill) > 0 && (l.spill[0].live == 0 || l.spill[0].stored()) {
		var c *chunk
		c, l.spill = popFront(l.spill)
		if l.gap.empty() {
			l.gap = gap{from: c.first, to: c.first, deadline: Never}
		}
		l.gap.noteLast(c)
		l.gap.to, l.gap.deadline = c.end(), min(l.gap.deadline, c.firstDeadline())
		l.forget(c)
	}
	if l.waiting.count == 0 && (!l.gap.empty() || len(l.window) > 0) {
		l.Purge() // All that is left is stubs of expired messages, or an earlier run's transient ones.
	}
	// A chunk that was emptied where it stood would otherwise be passed over by each look at the front.
	for len(l.window) > 0 && l.window[0].live == 0 {
		var c *chunk
		c, l.window = popFront(l.window)
		l.windowBytes -= c.size
		l.forget(c)
	}
	if l.used != l.reported {
		l.report()
	}
	return l.used.resident
}

// spillsMuch reports whether it is worth waking the owner only to free the spill. A little
// can wait for the lane's next change or for Shed, which spares a wake for each message
// when they go to a thousand queues in turn.
func (l *Lane) spillsMuch() bool {
	const little = 4 << 10
	return len(l.spill) > 1 || len(l.spill) == 1 && (l.spill[0].size > little || l.line != nil)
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
			l.gap = gap{to: c.end(), deadline: Never, front: gapFront{from: c.end()}}
		}
		if c.live > 0 {
			l.gap.front = c.asFront()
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
			c.keepSentAt()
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

// fencePages keeps the gap from being read until the lane's changes so far are committed.
func (l *Lane) fencePages() {
	l.pageFence = l.sealedIn
	if l.touched {
		l.pageFence = l.store.Epoch()
	}
}

// discardGap has the next seal delete the gap's chunks, without reading them.
func (l *Lane) discardGap() {
	if !l.gap.empty() {
		w := newSweep(l.series, l.gap.from, l.gap.to, kindBodyRefs)
		if l.line != nil && l.waiting.bytes+l.waiting.count*entryOverhead <= shortLineBytes {
			w = newSweep(l.series, l.gap.from, l.gap.to, kindChunk)
			w.onlyChunks = l.early == nil
		}
		l.discarded = append(l.discarded, w)
		l.store.addPending(sweepWeight)
		l.touch()
	}
	l.gap = gap{}
	l.gapVersion++
}
