package store

import (
	"cmp"
	"math"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A record for each message would cost a write to store it and another to delete
// it, and would leave a tombstone for every reader to walk. So a lane stores runs
// of up to 256 messages or 64 KiB as one record, a chunk.
//
// A chunk's record is written once, by the first seal that needs it, and takes no
// more entries after that. What changes later goes into a small record of state
// beside it: which entries are settled, and how often each came back. When the
// last entry is settled, both are deleted. A chunk that is all settled before its
// seal never reaches the disk.
//
// In memory a chunk is also two things. Its entries hold the messages, and can be
// evicted and read again. The rest stays while any of its messages is out for
// delivery, because a Ref points to it.

// Never is the deadline of a message that does not expire. Times are Unix nanoseconds.
const Never = math.MaxInt64

const (
	maxChunkEntries = 256
	maxChunkBytes   = 64 << 10

	// What an entry and a chunk cost in memory, beside the messages.
	entryOverhead = 40
	chunkOverhead = 256
)

// Entry is a message's place in a lane.
type Entry struct {
	Message  message.Message
	Deadline int64
	// SharedID comes from Store.SharedID, and is 0 for a message stored in place.
	SharedID uint64
}

func (e *Entry) footprint() int { return e.Message.Size() + entryOverhead }

// form returns how the entry is stored where it is not early.
func (e *Entry) form() byte {
	if e.SharedID != 0 {
		return entryShared
	}
	return entryInline
}

type bitmap [maxChunkEntries / 64]uint64

func (b *bitmap) has(i int) bool { return b[i>>6]&(1<<(i&63)) != 0 }
func (b *bitmap) set(i int)      { b[i>>6] |= 1 << (i & 63) }

// chunk is a run of consecutive entries: the unit of writing, paging and deletion.
type chunk struct {
	lane  *Lane
	first uint64
	count int
	// size is that of the chunk and its messages, as if it shared none and had no spare capacity.
	size int
	// cached is the part of size that the body cache is charged for.
	cached  int
	charged usage

	// entries is nil while evicted. Invariant: an element never changes once
	// appended, since the committer reads the slice outside the gate.
	entries []Entry
	// Invariant: settled never loses a bit. The stored chunk is deleted in the
	// commit that sets its last bit, so a consumer that sits on one message
	// keeps one chunk alive, not everything published after it.
	settled bitmap
	live    int

	// These outlast eviction. Each is empty, or shorter than count, until an entry needs it.
	attempts []uint32
	earlyDue []int64 // the deadline of an early entry, else 0
	// origins has one for each entry of a line's chunk, and is nil in any other lane. Like entries it only grows.
	origins []origin
	times   chunkTimes

	// written is the epoch that stores the chunk, or 0 while none does.
	written Epoch

	place      place
	prev, next *chunk // among the lane's taken chunks

	dirty      bool // listed in lane.dirty
	persistent bool // has a persistent entry
	shared     bool // has an entry with a shared body
	hasState   bool // has a state record in the store
	wanted     bool // listed in lane.wantedChunks
}

type place byte

const (
	inWindow place = iota
	inSpill
	inTaken
	inGap   // read by a Look, and no part of the lane's memory
	nowhere // freed by the lane
)

func (c *chunk) end() uint64 { return c.first + uint64(c.count) }

func (c *chunk) stored() bool { return c.written != 0 && c.lane.store.IsCommitted(c.written) }

func (c *chunk) attemptsAt(i int) uint32 {
	if i < len(c.attempts) {
		return c.attempts[i]
	}
	return 0
}

func (c *chunk) earlyDueAt(i int) int64 {
	if i < len(c.earlyDue) {
		return c.earlyDue[i]
	}
	return 0
}

// firstDeadline returns the deadline of the first live entry of a resident chunk.
func (c *chunk) firstDeadline() int64 {
	for i := range c.entries {
		if !c.settled.has(i) {
			return c.entries[i].Deadline
		}
	}
	return Never
}

// withAt returns the slice, grown as needed, with a value at an index.
func withAt[T any](values []T, i int, value T) []T {
	if i >= len(values) {
		values = append(values, make([]T, i+1-len(values))...)
	}
	values[i] = value
	return values
}

// appendState encodes what changes about a chunk after it is written.
func (c *chunk) appendState(dst []byte) []byte {
	dst = appendNumbers(dst, c.settled[:]...)
	for _, attempts := range c.attempts {
		dst = appendNumbers(dst, uint64(attempts))
	}
	return dst
}

func (c *chunk) readState(state string) error {
	d := decoder{rest: state}
	for i := range c.settled {
		c.settled[i] = d.number()
	}
	for d.more() {
		c.attempts = append(c.attempts, uint32(d.number()))
	}
	c.hasState = true
	return d.err
}

func (c *chunk) seal(e *sealedEpoch) {
	series := c.lane.series
	c.dirty = false
	if c.live == 0 && c.written == 0 {
		return
	}
	e.durable = e.durable || c.persistent
	if c.live == 0 {
		e.delete(series.key(kindChunk, c.first), c.size)
		if c.hasState {
			e.delete(series.stateKey(c.first), 0)
		}
		if c.shared {
			e.droppedRefs = append(e.droppedRefs, series.key(kindBodyRefs, c.first))
		}
		return
	}
	if c.written == 0 {
		c.written = e.epoch
		image := chunkImage{series: series, first: c.first, entries: c.entries, origins: c.origins, settled: c.settled}
		image.times, image.ceiling, image.odds = c.times.image(), c.lane.ceiling.deadline, &c.lane.odds
		for i, due := range c.earlyDue {
			if due != 0 {
				image.early.set(i)
			}
		}
		e.chunks = append(e.chunks, image)
		if len(c.attempts) == 0 {
			return
		}
	}
	c.hasState = true
	e.put(series.stateKey(c.first), c.appendState(make([]byte, 0, 64)))
}

// Ref stands for a message that was taken from a lane and is not yet settled.
// It does not keep the message in memory.
type Ref struct {
	chunk    *chunk
	Deadline int64
	// The small fields are grouped, because the compiler keeps a struct in registers only if it has at most four.
	entryFacts
	// Slot is all that a Ref has of a stream's message: its reader knows the rest.
	Slot uint16
}

type entryFacts struct {
	bodySize uint32
	index    uint8
	traits   traits
}

// Lane returns the lane that the message came from.
func (r Ref) Lane() *Lane { return r.chunk.lane }

// Sequence returns the message's position in its lane.
func (r Ref) Sequence() uint64 { return r.chunk.first + uint64(r.index) }

// Settled reports whether the message has left its lane since it was taken.
func (r Ref) Settled() bool { return r.chunk.settled.has(int(r.index)) }

// BodySize returns the length of the message's body.
func (r Ref) BodySize() int64 { return int64(r.bodySize) }

// DeadLettered reports whether the broker has dead-lettered the message.
func (r Ref) DeadLettered() bool { return r.traits&isDeadLetter != 0 }

// Attempts returns how often the message was delivered and came back.
func (r Ref) Attempts() uint32 { return r.chunk.attemptsAt(int(r.index)) }

// StoredIn returns the epoch that has written the message, or will.
func (r Ref) StoredIn() Epoch { return cmp.Or(r.chunk.written, r.chunk.lane.store.Epoch()) }

// MaybeDelivered reports whether an earlier run may have delivered the message.
func (r Ref) MaybeDelivered() bool {
	return r.Sequence() < r.chunk.lane.mark.recovered || r.chunk.origins != nil && r.chunk.origins[r.index].maybeDelivered()
}

// Place tells a taken message from all others. It is smaller than a Ref, and so a better key for a map.
type Place struct {
	chunk *chunk
	index int
}

// Place returns the message's.
func (r Ref) Place() Place { return Place{r.chunk, int(r.index)} }

// Message is Lane.Message for the message at this place.
func (p Place) Message() (message.Message, bool) {
	return p.chunk.lane.Message(Ref{chunk: p.chunk, entryFacts: entryFacts{index: uint8(p.index)}})
}
