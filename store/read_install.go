package store

import (
	"cmp"
	"slices"
)

// Install gives the lane what was read, and returns the early messages that
// have expired. They have left the lane.
func (r *Read) Install() (expired []Entry, err error) {
	l := r.lane
	l.store.shares.Messages.Refund(int64(r.reserved))
	l.store.largeReads.end(r.reserved)
	if l.dropped {
		return nil, nil
	}
	if !r.ran {
		for _, reload := range r.reloads {
			l.wantedChunks = append(l.wantedChunks, reload.evicted)
		}
		return nil, nil
	}
	if !r.page.empty() && r.gapVersion == l.gapVersion {
		switch {
		case r.purpose == forProbing:
			l.installProbe(r.paged, r.page.to)
		case r.purpose == forCounting:
			l.countLetters(r.paged, r.page.to)
		case r.incomplete:
			return nil, errMissingMessage
		default:
			l.countLetters(r.paged, r.page.to)
			l.installPage(r.paged, r.page.to)
		}
	}
	for i := range r.reloads {
		if err := l.installEntries(r.reloads[i].evicted, &r.reloads[i].loaded); err != nil {
			return nil, err
		}
	}
	if r.early != nil {
		for _, timed := range r.early.Install() {
			if l.expireEarly(&timed) {
				expired = append(expired, timed.Entry)
				if timed.ID < l.mark.recovered {
					r.ExpiredMaybeDelivered = append(r.ExpiredMaybeDelivered, timed.ID)
				}
			}
		}
	}
	if l.waiting.count > 0 && l.gap.empty() && !l.seekHead() {
		return nil, errMissingMessage
	}
	return expired, nil
}

func (l *Lane) installPage(chunks []*chunk, end uint64) {
	l.gap.from, l.wantsPage = end, false
	l.gap.passOver(chunks, end)
	for _, c := range chunks {
		if c.live == 0 {
			l.touchChunk(c)
			l.forget(c)
			continue
		}
		for i := range c.count {
			if c.settled.has(i) {
				continue
			}
			entry := &c.entries[i]
			if persistent := l.persists(entry.Message); persistent || c.first >= l.firstOfRun {
				c.persistent = c.persistent || persistent
				l.gap.deadline = max(l.gap.deadline, entry.Deadline)
			} else {
				l.settleEntry(c, i, 0)
			}
		}
		if c.live == 0 {
			l.forget(c)
			continue
		}
		l.addToWindow(c)
		l.adoptEntries(c)
	}
}

func (l *Lane) installEntries(c, loaded *chunk) error {
	c.wanted = false
	if c.live == 0 {
		return nil
	}
	for i := range c.count {
		if !c.settled.has(i) && (i >= loaded.count || loaded.settled.has(i)) {
			return errMissingMessage
		}
	}
	c.entries, c.size = loaded.entries, loaded.size
	l.adoptEntries(c)
	return nil
}

// expireEarly removes an early message whose time has come, if it is still waiting.
func (l *Lane) expireEarly(timed *Timed) (expired bool) {
	sequence := timed.ID
	l.expiredUpTo = max(l.expiredUpTo, timed.Due)
	if l.store.Format() >= JobsFormat {
		l.lastExpiry = max(l.lastExpiry, timed.Due)
	}
	if sequence < l.cursor {
		// Either it is taken, and whoever has it decides its fate, or it is settled,
		// and the deletion of its record is not committed yet.
		return false
	}
	persistent, bodySize := l.persists(timed.Message), int64(len(timed.Message.Body()))
	if c := l.chunkFrom(sequence); c != nil && c.first <= sequence {
		if c.settled.has(int(sequence - c.first)) {
			return false
		}
		l.settleEntry(c, int(sequence-c.first), bodySize)
	} else {
		// Its stub stays in the gap, and counts as settled once the record is gone.
		l.early.remove(timed.Moment, timed.Message.Size())
	}
	l.countsChanged = l.countsChanged || persistent
	l.touch()
	l.fencePages()
	if !persistent && sequence < l.firstOfRun {
		return false
	}
	l.removeWaiting(sequence, bodySize, l.traitsOf(timed.Message), newEntryTime(timed.Entered, timed.flags))
	return true
}

// chunkFrom returns the first chunk in memory that ends after a sequence at or after the cursor.
func (l *Lane) chunkFrom(sequence uint64) *chunk {
	if c := l.current; c != nil && sequence < c.end() {
		return c
	}
	for _, chunks := range [][]*chunk{l.window, l.spill} {
		i, _ := slices.BinarySearchFunc(chunks, sequence+1, func(c *chunk, end uint64) int { return cmp.Compare(c.end(), end) })
		if i < len(chunks) {
			return chunks[i]
		}
	}
	return nil
}
