package store

// Purge removes every waiting message, without reading any.
func (l *Lane) Purge() {
	if c := l.current; c != nil {
		l.settleFrom(c, int(l.cursor-c.first))
	}
	for _, chunks := range [][]*chunk{l.window, l.spill} {
		for _, c := range chunks {
			l.settleFrom(c, 0)
			l.forget(c)
		}
	}
	l.window, l.spill, l.windowBytes = nil, nil, 0
	l.onlyChunk[0] = nil
	l.discardGap()
	l.current, l.tail = nil, nil
	l.cursor, l.waiting, l.uncounted = l.next, tally{}, sequences{}
	l.recountStragglers()
}

// Drop removes the lane and all that it holds. Its Refs must not be used again.
func (l *Lane) Drop() {
	if l.dropped {
		return
	}
	if l.line == nil {
		l.store.shares.Lanes.Refund(laneBytes)
	}
	if l.early != nil {
		l.store.shares.Lanes.Refund(dueSetBytes)
	}
	l.stragglers.clear(l.store)
	l.Purge()
	for l.oldest != nil {
		l.settleFrom(l.oldest, 0)
	}
	l.taken, l.dropped = tally{}, true
	if l.recorded {
		l.touch()
	}
	l.Tidy()
}

// SettleTaken is for a lane that is about to be dropped. It settles about so many of its taken
// messages, and returns how many, so that Drop need not do very many in one hold of the gate.
func (l *Lane) SettleTaken(most int) (settled int) {
	l.stragglers.clear(l.store)
	l.Purge() // or the cursor's chunk would lose messages that are still counted as waiting
	for l.oldest != nil && settled < most {
		settled += l.oldest.count
		l.settleFrom(l.oldest, 0)
	}
	return settled
}

// IsEmpty reports whether every message is settled.
func (l *Lane) IsEmpty() bool { return l.waiting.count+l.taken.count == 0 }

// Free drops an empty lane whose owner may need one of the same number again.
//
// That lane must start at or after this one's End. Otherwise an old position
// would name a new message, a sweep of the old lane could delete the new one's
// records, and its reads would walk the old one's tombstones. The record that
// has End is deleted now, so the store's ids are moved past it, in the same
// commit. After a restart, a new lane starts at LastID.
func (l *Lane) Free() {
	if l.recorded {
		l.store.SkipIDs(l.next)
	}
	l.Drop()
}

// RetireSequences is for the lanes of a queue that is deleted. A later queue of the same name starts after
// them, so that the position of an old message, which somebody may be about to delete, names no new one.
// The caller holds the gate exclusively.
func (s *Store) RetireSequences(end uint64) {
	s.retired = max(s.retired, end)
	s.SkipIDs(end)
}

// RetiredSequences returns where the lanes of a new queue start.
func (s *Store) RetiredSequences() uint64 { return s.retired }
