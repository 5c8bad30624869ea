package store

import (
	"encoding/binary"
	"sort"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// entryTime is an entry's Stamp, and in the lowest two bits its timeFlags.
type entryTime int64

// timeFlags say how the lane's histogram counts an entry. They are 0 unless it is a straggler: see lane_oldest.go.
type timeFlags byte

const (
	isStraggler timeFlags = 1 << iota
	isPersistentStraggler
)

func newEntryTime(entered Stamp, flags timeFlags) entryTime {
	return entryTime(entered<<2) | entryTime(flags)
}

func (t entryTime) stamp() Stamp     { return Stamp(t >> 2) }
func (t entryTime) flags() timeFlags { return timeFlags(t & 3) }

// timeRun is the entryTime of a run of entries, and in the lowest byte the index of the first of them.
type timeRun int64

func (r timeRun) time() entryTime { return entryTime(r >> 8) }
func (r timeRun) start() int      { return int(r & 0xff) }

// chunkTimes has the times of a chunk's entries, and outlasts eviction. Messages that arrive together
// have the same one, so it keeps runs. Many chunks have only one run, and those need no allocation.
type chunkTimes struct {
	first entryTime
	more  *moreTimes
	// bytes is the memory that more takes. It is kept, and not worked out, since each append accounts for its chunk.
	bytes int
}

type moreTimes struct {
	// runs are those after the first. Like a chunk's entries they only grow, since the committer reads them outside the gate.
	runs []timeRun
	// sentAt has the entries' timestamp properties, from the chunk's first eviction on. It ends at the last that has one.
	sentAt []int64
}

func (t *chunkTimes) runs() []timeRun {
	if t.more == nil {
		return nil
	}
	return t.more.runs
}

func (t *chunkTimes) extend() *moreTimes {
	if t.more == nil {
		t.more = new(moreTimes)
	}
	return t.more
}

func (t *chunkTimes) last() entryTime {
	if runs := t.runs(); len(runs) > 0 {
		return runs[len(runs)-1].time()
	}
	return t.first
}

// add gives the next entry its time.
func (t *chunkTimes) add(index int, at entryTime) {
	if index == 0 {
		t.first = at
	} else if at != t.last() {
		more := t.extend()
		more.runs = append(more.runs, timeRun(at<<8)|timeRun(index))
		t.measure()
	}
}

func (t *chunkTimes) image() timesImage { return timesImage{t.first, t.runs()} }

func (t *chunkTimes) at(index int) entryTime { return t.image().at(index) }

func (t *chunkTimes) measure() {
	const moreBytes, itemBytes = 48, 8
	t.bytes = moreBytes + (cap(t.more.runs)+cap(t.more.sentAt))*itemBytes
}

// sentAt returns an entry's timestamp property, or 0 if it has none.
func (c *chunk) sentAt(index int) int64 {
	if c.entries != nil {
		return sentAtOf(c.entries[index].Message)
	}
	if more := c.times.more; more != nil && index < len(more.sentAt) {
		return more.sentAt[index]
	}
	return 0
}

// keepSentAt comes before the eviction of a chunk that has live entries.
func (c *chunk) keepSentAt() {
	for i := len(c.entries) - 1; i >= 0; i-- { // From the end, so that the slice is made once.
		if c.settled.has(i) {
			continue
		}
		if sentAt := c.sentAt(i); sentAt != 0 {
			more := c.times.extend()
			more.sentAt = withAt(more.sentAt, i, sentAt)
			c.times.measure()
		}
	}
}

func sentAtOf(m message.Message) int64 {
	if encoded := m.Properties().Get(message.SentAt); encoded != "" {
		return int64(binary.BigEndian.Uint64([]byte(encoded)))
	}
	return 0
}

// timesImage is a chunkTimes as it was when its epoch was sealed.
type timesImage struct {
	first entryTime
	runs  []timeRun
}

func (t timesImage) at(index int) entryTime {
	if begun := sort.Search(len(t.runs), func(i int) bool { return t.runs[i].start() > index }); begun > 0 {
		return t.runs[begun-1].time()
	}
	return t.first
}

// size returns the bytes that appendAt appends for all of the chunk.
func (t timesImage) size() int {
	size, previous := timeChangeSize(0, t.first), t.first
	for _, run := range t.runs {
		size += timeChangeSize(previous, run.time())
		previous = run.time()
	}
	return size
}

// appendAt encodes the change of time that comes before an entry, if there is one.
// It must be called for each index in turn, and uses the image up.
func (t *timesImage) appendAt(dst []byte, index int) []byte {
	if index == 0 {
		return appendTimeChange(dst, 0, t.first)
	}
	if len(t.runs) > 0 && t.runs[0].start() == index {
		dst = appendTimeChange(dst, t.first, t.runs[0].time())
		t.first, t.runs = t.runs[0].time(), t.runs[1:]
	}
	return dst
}
