package store

import "slices"

// A lane counts its dead letters in its tallies, and its record has the count. A record
// that the first release wrote has none, and reading the backlog to find out would hold up the start.
// Such a lane starts with all of its gap uncounted, and counts it from the front: a page
// at a time as consumers bring it in, and otherwise by Reads that keep nothing. Until that
// is done its record has no count either, so a restart begins again.

// countingBytes is how much one Read counts. A consumer's next page may have to wait for it.
const countingBytes = 256 << 10

// sequences is the range [from, to).
type sequences struct{ from, to uint64 }

func (s sequences) empty() bool              { return s.from >= s.to }
func (s sequences) has(sequence uint64) bool { return s.from <= sequence && sequence < s.to }

type deadLetters struct {
	// Invariant: the tallies have every dead letter outside uncounted, and none
	// inside. It lies within the gap, so whatever is in memory has been counted.
	uncounted sequences
	// letterRange holds those that the tallies have. It spares a search the rest of the lane.
	letterRange sequences
}

// DeadLetters returns how many of the waiting messages the broker has dead-lettered.
// It reports false while it is still counting them.
func (l *Lane) DeadLetters() (count int64, complete bool) {
	return l.waiting.letters, l.uncounted.empty()
}

// BrowseDeadLetters is Browse for the dead letters alone.
func (l *Lane) BrowseDeadLetters(from uint64, look *Look) (seen []Seen, next uint64, wanted *Look) {
	if l.uncounted.empty() {
		from = max(from, l.letterRange.from)
		if l.waiting.letters == 0 || from >= l.letterRange.to {
			return nil, l.next, nil
		}
	}
	seen, next, wanted = l.Browse(from, look)
	return slices.DeleteFunc(seen, func(s Seen) bool { return !s.DeadLettered() }), next, wanted
}

// noteLetter widens letterRange. It must be called before the letter is added to the tallies.
func (l *Lane) noteLetter(sequence uint64) {
	r := &l.letterRange
	if l.waiting.letters+l.taken.letters == 0 {
		*r = sequences{sequence, sequence}
	}
	r.from, r.to = min(r.from, sequence), max(r.to, sequence+1)
}

// removeWaiting takes a message that may be in the gap out of the tallies.
func (l *Lane) removeWaiting(sequence uint64, bodySize int64, t traits, at entryTime) {
	l.forgetTime(sequence, at)
	if l.uncounted.has(sequence) {
		t &^= isDeadLetter
	}
	l.waiting.add(-1, bodySize, t)
}

func (l *Lane) countingDue() bool { return !l.uncounted.empty() && l.passed(l.pageFence) }

// countLetters counts the dead letters of a page that was read. The page must start
// no later than the uncounted range does, which then shrinks to start at end.
func (l *Lane) countLetters(chunks []*chunk, end uint64) {
	if l.uncounted.empty() {
		return
	}
	for _, c := range chunks {
		for i := range c.count {
			sequence := c.first + uint64(i)
			// The uncounted are all of an earlier run, whose transient messages are dropped.
			if l.uncounted.has(sequence) && !c.settled.has(i) && l.traitsOf(c.entries[i].Message) == isPersistent|isDeadLetter {
				l.noteLetter(sequence)
				l.waiting.letters++
				l.waiting.persistentLetters++
			}
		}
	}
	l.uncounted.from = max(l.uncounted.from, end)
	if l.uncounted.empty() {
		l.countsChanged = true
		l.touch()
	}
}

// appendLetters ends a lane's record. The first release ignores these numbers, and drops them when it changes the lane.
func (l *Lane) appendLetters(record []byte) []byte {
	switch count := l.waiting.persistentLetters + l.taken.persistentLetters; {
	case !l.uncounted.empty():
		return record
	case count == 0:
		return appendNumbers(record, 0)
	default:
		return appendNumbers(record, uint64(count), l.letterRange.from, l.letterRange.to)
	}
}

func (l *Lane) recoverLetters(d *decoder) {
	if !d.more() {
		if l.waiting.count > 0 {
			l.uncounted = sequences{l.gap.from, l.gap.to}
		}
	} else if count := int64(d.number()); count > 0 {
		l.waiting.letters, l.waiting.persistentLetters = count, count
		l.letterRange = sequences{d.number(), d.number()}
	}
}
