package store

// commitFence hides the end of a lane until it is committed. It has a place for the
// open epoch and for the one before, since all earlier ones are committed.
type commitFence [2]struct {
	epoch Epoch
	// from is the first sequence that is hidden.
	from uint64
}

// FenceEnd keeps the next message that is appended, and so all after it, from Head until the open
// epoch is committed. Unlike StoreFirst it holds for any message, and slows no later traffic.
func (l *Lane) FenceEnd() {
	if l.fence == nil {
		l.fence = &commitFence{}
	}
	epoch := l.store.Epoch()
	if slot := &l.fence[epoch%2]; slot.epoch != epoch {
		slot.epoch, slot.from = epoch, l.next
	}
}

// headFenced reports whether the message at the cursor is hidden. If so, the owner is woken when it no longer is.
func (l *Lane) headFenced() bool {
	older, newer := l.fence[0], l.fence[1]
	if newer.epoch < older.epoch {
		older, newer = newer, older
	}
	if l.store.IsCommitted(newer.epoch) {
		l.fence = nil
		return false
	}
	return l.cursor >= older.from && !l.passed(older.epoch) || l.cursor >= newer.from && !l.passed(newer.epoch)
}
