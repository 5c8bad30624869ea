package store

import "math/bits"

// A lane knows when its oldest message entered the queue, without waiting for the disk.
//
// Messages are nearly always appended in the order that they entered, so the oldest is the first that is
// not settled: the lane's front. The exceptions are called stragglers. A retry that has fallen due may be one,
// and so is a message that comes after a step back of the clock. The lane counts those in a histogram.
//
// A chunk in memory has its entries' times, even when it is evicted. For the gap, the lane keeps the time of
// its first message, which it notes as a chunk leaves memory, and stores in its record for a restart. When that
// message leaves, the time stays as a lower bound. If the gap is then at the front, the lane asks for a probe:
// a Read that looks for the next message, and keeps nothing but its times.

const (
	// stragglerSlack is how much older than one ahead of it a message may be, and not count as a straggler.
	// Publishers on two connections read the clock in one order and append in another.
	stragglerSlack Stamp = 100
	// probeBytes makes a probe read one chunk, or a few small ones.
	probeBytes = 4 << 10
)

type entryTimes struct {
	// latest is the highest Stamp since the lane was last empty. While it is 0, no message has one.
	latest Stamp
	// stragglers has those that are waiting or taken.
	stragglers ages
}

// gapFront is what a lane knows of the first message in its gap.
type gapFront struct {
	// No chunk of the gap before from has a message. At the gap's end, it says that there is none.
	from uint64
	// Unless known is set, entered is only a lower bound, and sentAt is 0.
	entered Stamp
	sentAt  int64
	known   bool
}

// admitTime returns the time to keep for the next message, which the tallies must not have yet.
func (l *Lane) admitTime(entered Stamp, persistent bool) entryTime {
	if entered >= l.latest || l.IsEmpty() {
		l.latest = entered
	}
	if entered >= l.latest-stragglerSlack {
		return newEntryTime(entered, 0)
	}
	l.stragglers.add(entered, persistent, l.store)
	if persistent {
		return newEntryTime(entered, isStraggler|isPersistentStraggler)
	}
	return newEntryTime(entered, isStraggler)
}

// forgetStraggler follows the removal of any message from the tallies.
func (l *Lane) forgetStraggler(at entryTime) {
	if at.flags() != 0 {
		l.stragglers.remove(at.stamp(), at.flags()&isPersistentStraggler != 0, l.store)
	}
}

// forgetTime follows the removal of a waiting message.
func (l *Lane) forgetTime(sequence uint64, at entryTime) {
	l.forgetStraggler(at)
	if front := &l.gap.front; l.gap.from <= sequence && sequence < l.gap.to && at.stamp() == front.entered {
		front.known, front.sentAt = false, 0
	}
}

// recountStragglers follows a purge, which leaves only the taken.
func (l *Lane) recountStragglers() {
	if l.stragglers.total() == 0 {
		return
	}
	l.stragglers.clear(l.store)
	for p := range l.Taken() {
		if at := p.chunk.times.at(p.index); at.flags() != 0 {
			l.stragglers.add(at.stamp(), at.flags()&isPersistentStraggler != 0, l.store)
		}
	}
}

// firstLive returns the index of the first entry that is not settled, in a chunk that has one.
func (c *chunk) firstLive() int {
	word := 0
	for ^c.settled[word] == 0 {
		word++
	}
	return word<<6 + bits.TrailingZeros64(^c.settled[word])
}

// asFront describes a chunk with live entries as the first of a gap.
func (c *chunk) asFront() gapFront {
	index := c.firstLive()
	return gapFront{from: c.first, entered: c.times.at(index).stamp(), sentAt: c.sentAt(index), known: true}
}

func firstWithLive(chunks []*chunk) *chunk {
	for _, c := range chunks {
		if c.live > 0 {
			return c
		}
	}
	return nil
}

// frontChunk returns the chunk with the first message that is not settled. It is nil if that may be in the gap, or if there is none.
func (l *Lane) frontChunk() *chunk {
	if l.oldest != nil {
		return l.oldest
	}
	return l.firstAhead()
}

// firstAhead is frontChunk for the chunks that the cursor has not entered.
func (l *Lane) firstAhead() *chunk {
	if c := firstWithLive(l.window); c != nil || l.gap.mayHaveMessages() {
		return c
	}
	return firstWithLive(l.spill)
}

func (g *gap) mayHaveMessages() bool { return !g.empty() && g.front.from < g.to }

func (l *Lane) front() gapFront {
	if c := l.frontChunk(); c != nil {
		return c.asFront()
	}
	return l.gap.front
}

// Oldest returns the Stamp of the oldest message that is waiting or taken, and false if there is none.
// It may be too early until the lane's next Read, and for a straggler by as much as histogram.go says.
func (l *Lane) Oldest() (oldest Stamp, found bool) {
	if l.IsEmpty() || l.latest == 0 {
		return 0, !l.IsEmpty()
	}
	oldest = l.gap.front.entered
	if c := l.frontChunk(); c != nil {
		oldest = c.times.at(c.firstLive()).stamp()
	}
	return min(oldest, l.stragglers.oldest()), true
}

// FrontSentAt returns the timestamp property of the first message that is waiting or taken, or 0 if there is none.
func (l *Lane) FrontSentAt() int64 {
	if l.IsEmpty() {
		return 0
	}
	return l.front().sentAt
}

// HeadSentAt is FrontSentAt for the first waiting message. It is 0 too if the lane would have to read that to know.
func (l *Lane) HeadSentAt() int64 {
	if l.waiting.count == 0 {
		return 0
	}
	if c, index := l.headPlace(); c != nil {
		return c.sentAt(index)
	}
	return l.gap.front.sentAt
}

// HeadEnteredAt returns when the first waiting message, which must exist, entered its queue.
// That is in Unix nanoseconds, and may be too early unless Head has the message at hand.
func (l *Lane) HeadEnteredAt() int64 {
	if c, index := l.headPlace(); c != nil {
		return l.store.TimeOf(c.times.at(index).stamp())
	}
	return l.store.TimeOf(l.gap.front.entered)
}

// headPlace returns where the first waiting message is. The chunk is nil if that may be in the gap.
func (l *Lane) headPlace() (_ *chunk, index int) {
	if c := l.current; c != nil {
		for i := int(l.cursor - c.first); i < c.count; i++ {
			if !c.settled.has(i) {
				return c, i
			}
		}
	}
	if c := l.firstAhead(); c != nil {
		return c, c.firstLive()
	}
	return nil, 0
}

// probeDue reports whether the lane's next Read should look for the first message in the gap.
func (l *Lane) probeDue() bool {
	return !l.gap.front.known && l.gap.mayHaveMessages() && l.latest != 0 && l.waiting.count > 0 &&
		l.frontChunk() == nil && l.passed(l.pageFence)
}

// installProbe takes what a probe has read, which reaches as far as end.
func (l *Lane) installProbe(chunks []*chunk, end uint64) {
	for _, c := range chunks {
		for i := range c.count {
			if !c.settled.has(i) && (c.first >= l.firstOfRun || l.persists(c.entries[i].Message)) {
				l.gap.front = gapFront{from: c.first, entered: c.times.at(i).stamp(), sentAt: c.sentAt(i), known: true}
				return
			}
		}
	}
	l.gap.passOver(chunks, end)
}

// passOver notes that the gap has no message before end, where some chunks that were read have ended.
func (g *gap) passOver(chunks []*chunk, end uint64) {
	if g.front.from >= end {
		return
	}
	g.front = gapFront{from: end, entered: g.front.entered}
	if len(chunks) > 0 {
		g.front.entered = max(g.front.entered, chunks[len(chunks)-1].times.last().stamp())
	}
}

// noteLast comes before a chunk in memory becomes the gap's last.
func (g *gap) noteLast(c *chunk) {
	switch {
	case g.mayHaveMessages():
	case c.live > 0:
		g.front = c.asFront()
	default:
		g.front = gapFront{from: c.end()}
	}
}

// appendTimes encodes the part of a lane's record that a restart knows its oldest message by.
func (l *Lane) appendTimes(record []byte) []byte {
	front := l.front()
	// If some messages are transient the first may be, and a restart drops it.
	known := front.known && l.waiting.count+l.taken.count == l.waiting.persistentCount+l.taken.persistentCount
	record = appendNumbers(record, uint64(l.latest), uint64(max(l.latest-front.entered, 0)))
	if known {
		record = appendNumbers(record, 1, uint64(front.sentAt))
	} else {
		record = append(record, 0)
	}
	return l.stragglers.appendTo(record)
}

func (l *Lane) recoverTimes(d *decoder) {
	front := &l.gap.front
	l.latest = Stamp(d.number())
	front.entered = l.latest - Stamp(d.number())
	front.known = d.number() != 0
	if front.known {
		front.sentAt = int64(d.number())
	}
	l.stragglers.recover(d, l.store)
}
