package queue

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/base/heap"
	"github.com/cairnmq/cairnmq/internal/base/message"
)

// longestKey is the longest key that is kept as it is.
const longestKey = 128

// KeyText returns the key that a header's value stands for, and false if it has none.
// A stream picks the partition by it, so it must never change.
func KeyText(value message.Value) (key string, found bool) {
	if text, ok := value.Text(); ok {
		return text, true
	}
	if n, ok := value.Int(); ok {
		return strconv.FormatInt(n, 10), true
	}
	if !value.Present() || value == message.Void() {
		return "", false
	}
	return message.NewTable(message.Field{Value: value}).Encoded()[1:], true
}

// keyName returns a message's key, or "" if it has none. It may be a slice of the message.
func (s *jobSettings) keyName(m message.Message) (name string) {
	switch {
	case !s.hasKeys():
	case s.keyHeader == "":
		name = m.FullKey()
	default:
		name, _ = KeyText(m.Headers().Get(s.keyHeader))
	}
	if len(name) <= longestKey {
		return name
	}
	// The result is longer than longestKey, so no key that is kept whole can equal it.
	sum := sha256.Sum256([]byte(name))
	return name[:longestKey-32] + "..." + hex.EncodeToString(sum[:16])
}

// key is what a queue remembers of a key that has messages out, staged or parked,
// or that has lately used its rate. The messages without a key share one, named "".
type key struct {
	name string
	// staged are the ready messages that have a Ref, the first to go at the top.
	staged heap.Heap[*returned]
	// lines has one for each priority at which messages are parked.
	lines []*line
	// out counts the messages that are taken and not ready: delivered, or on their way to a retry or a dead-letter exchange.
	out int64

	bucket bucket
	// waitedForRate is set from when the bucket holds up a message until the key has none ready.
	waitedForRate bool

	// requeues counts those since one of the key's messages last ended.
	requeues int
	// givesWayUntil, unless it is 0, is the sequence that a message which keeps coming back ranks as, in place of its own.
	givesWayUntil uint64

	// turn is the key's place in the round of a fair queue.
	turn uint64
	// rank orders the heap that the key is in. That is one of a schedule's three, or nil.
	rank     rank
	in       *heap.Heap[*key]
	position heap.Position
}

// rank is a place in an order: the highest level first, and then the lowest number.
type rank struct {
	level  uint16
	number uint64
}

func (r rank) before(other rank) bool {
	return r.level > other.level || r.level == other.level && r.number < other.number
}

// rankOf returns where a message would stand if the queue had no keys.
func rankOf(ref Ref) rank { return rank{ref.Lane().Number(), ref.Origin()} }

func newKey(name string, turn uint64) *key {
	return &key{name: name, turn: turn, staged: heap.New(
		func(a, b *returned) bool { return rankOf(a.Ref).before(rankOf(b.Ref)) },
		func(r *returned) *heap.Position { return &r.inKey })}
}

// candidate is a key's next message: a staged one, or the head of a line. The zero candidate is none.
type candidate struct {
	staged *returned
	line   *line
	rank   rank
}

func (c candidate) exists() bool { return c.staged != nil || c.line != nil }

// hasBeenOut reports whether the message was requeued or is a retry.
func (c candidate) hasBeenOut() bool {
	return c.staged != nil && !c.staged.fresh || c.rank.level&dueRetryBit != 0
}

func (k *key) next() (next candidate) {
	if k.staged.Len() > 0 {
		next = candidate{staged: k.staged.First(), rank: rankOf(k.staged.First().Ref)}
	}
	for _, ln := range k.lines {
		if head := (rank{ln.Number(), ln.headOrigin}); ln.Count() > 0 && (!next.exists() || head.before(next.rank)) {
			next = candidate{line: ln, rank: head}
		}
	}
	return next
}

// lineAt returns the line for messages from a lane, or nil. A nil key has none.
func (k *key) lineAt(number uint16) *line {
	if k != nil {
		for _, ln := range k.lines {
			if ln.Number() == number {
				return ln
			}
		}
	}
	return nil
}

// ordersParked reports whether the key has parked messages that its others must stay ahead of. It is
// false for a nil key, and for the one named "", which also has every message while keys are off.
func (k *key) ordersParked() bool { return k != nil && k.name != "" && len(k.lines) > 0 }

// waiting counts the key's ready messages, as far as they have been sorted.
func (k *key) waiting() int64 {
	count := int64(k.staged.Len())
	for _, ln := range k.lines {
		count += ln.Count()
	}
	return count
}

// moveTo puts the key in one heap, or with nil in none.
func (k *key) moveTo(to *heap.Heap[*key], at rank) {
	if k.in == to && k.rank == at {
		return
	}
	if k.in != nil && k.in != to {
		k.in.Remove(k)
	}
	k.in, k.rank = to, at
	if to != nil {
		to.Put(k)
	}
}
