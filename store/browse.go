package store

import "github.com/cairnmq/cairnmq/internal/base/message"

// Seen is a waiting message that was looked at where it stands. Its Ref is good
// for Remove, in the same hold of the gate and of the owner's lock.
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
}

// Run reads from the disk, and needs no lock.
func (k *Look) Run() error {
	l, page := k.read.lane, &k.read.page
	if err := l.store.Wait(k.fence); err != nil {
		return err
	}
	// The chunk that holds the sequence may start before it.
	earliest := max(page.from, k.from-min(k.from, maxChunkEntries-1))
	key, err := l.store.db.LastKey(l.series.key(kindChunk, earliest), l.series.key(kindChunk, max(earliest, k.from)+1))
	if err != nil {
		return err
	}
	page.from = max(page.from, k.from)
	if key != nil {
		page.from = sequenceOf(key)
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
// calls again with that, or without one waits for the lane's next Read.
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
		read := Read{lane: l, bodies: l.store.db.Finder(), page: l.gap, pageLimit: maxChunkBytes, gapVersion: l.gapVersion}
		return nil, from, &Look{read, from, l.pageFence}
	}
	for _, c := range look.read.paged {
		if c.first >= l.gap.from {
			c.place = inGap
			l.dropOutdated(c)
			seen = l.appendSeen(seen, c, from)
		}
	}
	return seen, look.read.page.to, nil
}

// stillHolds reports whether what a Look has read covers a sequence, and is still true of the gap.
func (l *Lane) stillHolds(look *Look, from uint64) bool {
	return look != nil && look.read.lane == l && look.read.gapVersion == l.gapVersion &&
		look.from <= from && from < look.read.page.to && l.gap.from < look.read.page.to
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
		entry, due := &c.entries[i], c.earlyDueAt(i)
		traits := l.traitsOf(entry.Message)
		if traits&isPersistent == 0 && c.first < l.firstOfRun || c.place == inGap && due != 0 && due <= l.expiredUpTo {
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
	if ref.chunk.place == inGap {
		l.gapVersion++
	}
	l.fencePages()
}
