package store

import (
	"slices"
	"unsafe"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

const (
	// lookBytes is the most that one Look reads. The first of a series reads one chunk, and each next one twice as much.
	lookBytes = 512 << 10
	// browseEntries is where one call of Browse stops taking on further chunks.
	browseEntries = 1024
)

// Seen is a waiting message that was looked at where it stands. Its Ref is good for Remove
// in the same hold of the gate and of the owner's lock, or in a later one in which Waits confirms it.
type Seen struct {
	Message message.Message
	Ref
}

// Look reads a part of a lane's gap, without bringing it into the lane. Any
// number may run beside the lane's own Read.
type Look struct {
	read  Read
	from  uint64
	fence Epoch
	// continues is set if the Look starts where another has ended, and so between two chunks.
	continues bool
}

// Scratch is memory that one Look after another reads into. A long search
// would otherwise make so much garbage that collecting it held up other clients.
type Scratch struct{ bytes []byte }

// keep returns a copy of a value, which is a new one if the Scratch is nil or full.
func (s *Scratch) keep(value []byte) string {
	if !s.hasRoom(len(value)) {
		return string(value)
	}
	return asString(append(s.take(len(value))[:0], value...))
}

// take returns memory for the caller to fill, which is new if the Scratch is nil or full.
func (s *Scratch) take(size int) []byte {
	if !s.hasRoom(size) {
		return make([]byte, size)
	}
	s.bytes = s.bytes[:len(s.bytes)+size]
	return slices.Clip(s.bytes[len(s.bytes)-size:])
}

func (s *Scratch) hasRoom(size int) bool { return s != nil && size <= cap(s.bytes)-len(s.bytes) }

// asString is for bytes that will not change while the string is in use.
func asString(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

// ReadInto comes before Run. The messages of the last Look that read into the Scratch must not be used any more.
func (k *Look) ReadInto(s *Scratch) {
	s.bytes = slices.Grow(s.bytes[:0], k.read.pageLimit+maxChunkBytes)
	k.read.scratch = s
}

// Run reads from the disk, and needs no lock.
func (k *Look) Run() error {
	l, page := k.read.lane, &k.read.page
	if err := l.store.Wait(k.fence); err != nil {
		return err
	}
	// The chunk that holds the sequence may start before it.
	earliest := max(page.from, k.from-min(k.from, maxChunkEntries-1))
	page.from = max(page.from, k.from)
	if !k.continues {
		key, err := l.store.db.LastKey(l.series.key(kindChunk, earliest), l.series.key(kindChunk, page.from+1))
		if err != nil {
			return err
		}
		if key != nil {
			page.from = sequenceOf(key)
		}
	}
	defer k.read.bodies.Close()
	return k.read.readPage()
}

// End returns the sequence that the next message to be appended will have.
func (l *Lane) End() uint64 { return l.next }

// Cursor returns the sequence before which no message is waiting.
func (l *Lane) Cursor() uint64 { return l.cursor }

// Browse returns a run of the waiting messages from a sequence on, and where to
// go on. If it gets no further, the caller runs the Look that it returns and
// calls again with that, or without one waits for the lane's next Read. A caller
// that goes on passes its last Look each time, since that may have more.
func (l *Lane) Browse(from uint64, look *Look) (seen []Seen, next uint64, wanted *Look) {
	from = max(from, l.cursor)
	c := l.chunkFrom(from)
	if l.gap.empty() || from >= l.gap.to || c != nil && c.first < l.gap.from {
		switch {
		case c == nil:
			return nil, l.next, nil
		case c.entries == nil && c.live > 0:
			l.want(c)
			return nil, from, nil
		}
		return l.appendSeen(nil, c, from), c.end(), nil
	}
	if !l.stillHolds(look, from) {
		return nil, from, l.newLook(from, look)
	}
	for _, c := range look.read.paged {
		if len(seen) >= browseEntries {
			return seen, c.first, nil
		}
		if c.first >= l.gap.from && c.end() > from {
			c.place = inGap
			l.dropOutdated(c)
			seen = l.appendSeen(slices.Grow(seen, c.count), c, from)
		}
	}
	return seen, look.read.page.to, nil
}

// newLook returns a Look at the gap from a sequence on. The caller's previous one may be nil.
func (l *Lane) newLook(from uint64, previous *Look) *Look {
	read := Read{lane: l, bodies: l.store.db.Finder(), page: l.gap, pageLimit: maxChunkBytes, gapVersion: l.gapVersion, lastExpiry: l.lastExpiry}
	look := &Look{read, from, l.pageFence, l.isCurrent(previous) && from == previous.read.page.to}
	if !look.continues {
		return look
	}
	look.read.pageLimit = max(min(2*previous.read.pageLimit, lookBytes, int(l.store.PagingBudget()/8)), maxChunkBytes)
	// All that has left the gap since the previous Look was removed through it, and so lies before this one.
	// The exception is an early message, which expires without a change of gapVersion.
	if l.early == nil {
		look.fence = previous.fence
	}
	return look
}

// isCurrent reports whether a Look, which may be nil, knows of every change to the gap.
func (l *Lane) isCurrent(look *Look) bool {
	return look != nil && look.read.lane == l && look.read.gapVersion == l.gapVersion
}

// stillHolds reports whether what a Look has read covers a sequence, and is still true of the gap.
func (l *Lane) stillHolds(look *Look, from uint64) bool {
	return l.isCurrent(look) && look.from <= from && from < look.read.page.to && l.gap.from < look.read.page.to
}

// Waits reports whether a message that Browse returned in an earlier hold, with
// this Look, is still waiting. If that is not known, the caller must browse again.
func (l *Lane) Waits(ref Ref, look *Look) (waits, known bool) {
	c := ref.chunk
	switch {
	case ref.Sequence() < l.cursor:
		return false, true
	case c.place == nowhere, c.place == inGap && (c.first < l.gap.from || !l.stillHolds(look, ref.Sequence())):
		return false, false
	}
	return !c.settled.has(int(ref.index)) && !l.hasExpiredInGap(c, int(ref.index)), true
}

// AwaitsPage reports whether the owner has asked for the front of the gap. Each Remove there voids or delays that read.
func (l *Lane) AwaitsPage() bool { return l.wantsPage && !l.gap.empty() }

func (l *Lane) hasExpiredInGap(c *chunk, index int) bool {
	due := c.earlyDueAt(index)
	return c.place == inGap && due != 0 && due <= l.expiredUpTo
}

// dropOutdated settles, in a chunk that was read but stays in the gap, the
// entries that the lane's counts no longer include.
func (l *Lane) dropOutdated(c *chunk) {
	for i := range c.count {
		if c.settled.has(i) {
			continue
		}
		if persistent := l.persists(c.entries[i].Message); persistent || c.first >= l.firstOfRun {
			c.persistent = c.persistent || persistent
		} else if c.earlyDueAt(i) == 0 { // an early one is left to its own expiry
			c.settled.set(i)
			c.live--
		}
	}
}

func (l *Lane) appendSeen(seen []Seen, c *chunk, from uint64) []Seen {
	for i := int(max(from, c.first) - c.first); i < c.count; i++ {
		if c.settled.has(i) {
			continue
		}
		entry := &c.entries[i]
		traits := l.traitsOf(entry.Message)
		if traits&isPersistent == 0 && c.first < l.firstOfRun || l.hasExpiredInGap(c, i) {
			continue
		}
		ref := Ref{c, entry.Deadline, entryFacts{uint32(len(entry.Message.Body())), uint8(i), traits}, 0}
		seen = append(seen, Seen{entry.Message, ref})
	}
	return seen
}

// Remove deletes a waiting message that Browse has returned.
func (l *Lane) Remove(ref Ref) {
	l.removeWaiting(ref.Sequence(), ref.BodySize(), ref.traits, ref.entryTime())
	l.settleEntry(ref.chunk, int(ref.index), ref.BodySize())
	if due := ref.chunk.earlyDueAt(int(ref.index)); due != 0 {
		// Until its deletion is committed, a read could still find it, and expire it as well.
		l.early.fenceUpTo(Moment{due, ref.Sequence()})
	}
	// A chunk ahead of the cursor may be read again, so even a transient removal is written.
	if ref.chunk.written != 0 {
		l.touchChunk(ref.chunk)
	}
	// A spilled chunk may join the gap before this removal is committed.
	if ref.chunk.place == inGap || ref.chunk.place == inSpill {
		l.gapVersion++
	}
	l.fencePages()
}

// RemoveThrough is Remove for a caller that goes on with its Look. That stays valid, since the removal is noted in its own chunk.
func (l *Lane) RemoveThrough(look *Look, ref Ref) {
	staysCurrent := ref.chunk.place == inGap && l.isCurrent(look)
	l.Remove(ref)
	if !staysCurrent {
		return
	}
	look.read.gapVersion = l.gapVersion
	if ref.chunk.live == 0 {
		l.passOverRemoved(&look.read)
	}
}

// passOverRemoved moves the gap's front past the chunks that have been emptied through a Look. During a
// long run of removals, each probe would otherwise read its way through all that has been removed so far.
func (l *Lane) passOverRemoved(look *Read) {
	if look.page.from > l.gap.front.from {
		return
	}
	for i, c := range look.paged {
		if c.live > 0 && c.end() > l.gap.front.from {
			l.gap.passOver(look.paged[:i], c.first)
			return
		}
	}
	l.gap.passOver(look.paged, look.page.to)
}

// Version changes whenever what Scan has returned can no longer be trusted to be there: with a purge, and with VoidRead.
func (t *Timeline) Version() uint64 { return t.version }

// VoidRead has a read of what is due, if one is under way, bring nothing. Its records are read again.
func (t *Timeline) VoidRead() { t.version++ }

// FenceAt precedes the Remove of a message that Scan has found, and that no read of what
// is due has. It keeps later reads from finding the message before its removal is committed.
func (t *Timeline) FenceAt(at Moment) { t.fenceUpTo(at) }
