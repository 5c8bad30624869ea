package store

import (
	"encoding/binary"
	"strings"
	"sync"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A lane has one cursor, so it cannot pass over a message whose key is blocked and
// keep no memory of it. The queue parks such a message instead: it moves it to a
// line, which is a lane for the messages of one key.
//
// A line is an ordinary lane in nearly all things, so it pages, expires and recovers
// like any other. It has an id of its own in the place of its queue's, and one more
// record, which says whose it is. Each entry also keeps its origin, the sequence
// that it had in the queue's lane, so that the queue still knows which message is oldest.
//
// A queue may have very many lines. So each keeps less in memory than a lane does,
// and the queue is told which of them a commit has woken.

const (
	// LineBytes is the memory of a line without its key. Its owner charges for it.
	LineBytes = laneBytes + 64

	// lineWindowBytes is about how much of its messages a line keeps in memory, and reads at once.
	lineWindowBytes = 32 << 10
	// lineMarkAhead is markAhead for a line.
	lineMarkAhead = 256
)

// lineFacts is what a line has beyond a lane.
type lineFacts struct {
	queue uint64
	key   string
	since uint64
	// movedIn is the last epoch that parks a message which is stored in its old place too. A crash
	// before that commit leaves it there, where no mark says that it may have been delivered.
	movedIn Epoch
}

// NewLine returns an empty line for a key's messages from a lane of a queue, beginning with a taken one.
func (s *Store) NewLine(key string, first Ref, owner Waiter) *Lane {
	from := first.Lane()
	// If that lane is freed before it is ever stored, its successor starts at the last id, which must be past Since.
	s.SkipIDs(first.Sequence())
	return &Lane{
		commitWatch: commitWatch{store: s, owner: owner},
		series:      Series{s.NewID(), from.Number()}, durable: from.durable, keepsAll: from.keepsAll,
		line: &lineFacts{queue: from.series.Owner, key: key, since: first.Sequence()},
	}
}

// LineID returns a line's id, or 0 for any other lane. Later lines have higher ids.
func (l *Lane) LineID() uint64 {
	if l.line == nil {
		return 0
	}
	return l.series.Owner
}

// Key returns the key of a line.
func (l *Lane) Key() string { return l.line.key }

// Since returns the origin of the first message that was ever parked in a line.
func (l *Lane) Since() uint64 { return l.line.since }

// Owner returns the Waiter that the lane was given.
func (l *Lane) Owner() Waiter { return l.owner }

// Park adds a taken message of another lane to the end of a line. The caller then settles it in that lane.
func (l *Lane) Park(ref Ref, m message.Message) {
	if ref.chunk.written != 0 {
		l.line.movedIn = l.store.Epoch()
		// A message that was read from the disk is part of one string with its whole chunk, and would keep that in memory.
		m, _ = message.FromRecord(strings.Clone(m.Record()))
	}
	l.AppendAt(Entry{Message: m, Deadline: ref.Deadline}, ref.Attempts(), ref.Entered())
	l.tail.origins = append(l.tail.origins, newOrigin(ref.Sequence(), ref.MaybeDelivered()))
	l.account(l.tail)
	if from := ref.Lane(); ref.traits&isPersistent != 0 {
		// The lane's record is written even if its chunk never is. Otherwise a restart would give out this sequence again.
		from.countsChanged = true
		from.touch()
	}
}

// origin is a parked message's old sequence, and in the lowest bit whether an earlier run may have delivered it from there.
type origin uint64

func newOrigin(sequence uint64, maybeDelivered bool) origin {
	if maybeDelivered {
		return origin(sequence<<1 | 1)
	}
	return origin(sequence << 1)
}

func (o origin) sequence() uint64     { return uint64(o >> 1) }
func (o origin) maybeDelivered() bool { return o&1 != 0 }

// Origin returns the sequence that the message has in its queue's lane, or had there before it was parked.
func (r Ref) Origin() uint64 {
	if origins := r.chunk.origins; origins != nil {
		return origins[r.index].sequence()
	}
	return r.Sequence()
}

// HeadOrigin returns the origin of a line's first waiting message. It reports false if there is none, or if that is in the gap.
func (l *Lane) HeadOrigin() (sequence uint64, known bool) {
	if !l.seekHead() {
		return 0, false
	}
	return Ref{chunk: l.current, entryFacts: entryFacts{index: uint8(l.cursor - l.current.first)}}.Origin(), true
}

func (l *Lane) lineRecordKey() []byte {
	return binary.BigEndian.AppendUint64(idKey(kindLine, l.line.queue), l.series.Owner)
}

func (f *lineFacts) record() []byte { return append(appendNumbers(nil, f.since), f.key...) }

// recoverLines takes the lanes that are lines from under their own ids, and lists them under their queues'.
func (s *Store) recoverLines(r *Recovered) error {
	r.lines = map[uint64][]*Lane{}
	return r.scan(kindLine, func(key, value []byte) error {
		queue, id := binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(key[ownerKeySize:])
		if len(r.lanes[id]) != 1 {
			return errMalformed
		}
		l, d := r.lanes[id][0], decoder{rest: string(value)}
		delete(r.lanes, id)
		s.shares.Lanes.Refund(laneBytes)
		l.line = &lineFacts{queue: queue, since: d.number()}
		l.line.key = d.rest
		r.lines[queue] = append(r.lines[queue], l)
		return d.err
	})
}

// ClaimLines hands a queue its lines, each of which gets the owner that a function returns for it. A nil Recovered has none.
func (r *Recovered) ClaimLines(queue uint64, ownerOf func(*Lane) Waiter) {
	if r == nil {
		return
	}
	for _, l := range r.lines[queue] {
		l.adopt(ownerOf(l))
	}
	delete(r.lines, queue)
}

// Wakeups collects those of an owner's many parts that were woken, so that the owner need not ask them all.
type Wakeups[T any] struct {
	mu    sync.Mutex
	woken []T
}

// Add is for a part's Committed, and needs no other lock.
func (w *Wakeups[T]) Add(part T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.woken = append(w.woken, part)
}

// Take returns the parts that were added since the last call.
func (w *Wakeups[T]) Take() (woken []T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	woken, w.woken = w.woken, nil
	return woken
}
