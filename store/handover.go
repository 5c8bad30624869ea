package store

import (
	"encoding/binary"
	"slices"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A vhost that moves is read by its new store as a start would read it, and a start drops transient
// messages. A Handover keeps them. It has their chunks written, as if memory were short, and adds to
// the extract what only memory knows: how many messages each lane really has, and which ids are held.
//
// Those records are under kindStagedOwner, so they are deleted when the vhost is adopted. From then on
// the messages are as transient as they were before, and no start ever sees a record of a Handover.

// The byte that follows the owner in the key of such a record.
const (
	handedLane = 'l' // the lane's number follows
	handedIDs  = 'i' // a serial follows, which only tells the records apart
)

// Handover is what some owners have only in memory. They must not change from when they are added until the
// extract is written. The zero Handover is empty.
type Handover struct {
	// Both are by owner.
	lanes map[uint64][]handedRecord
	ids   map[uint64]*IDs
}

type handedRecord struct{ key, value []byte }

// AddLane needs the gate. It often calls pause, which may leave the gate, and must if the store is Full.
func (h *Handover) AddLane(l *Lane, pause func()) {
	pause()
	l.store.SkipIDs(l.next)
	all := l.waiting.plus(l.taken)
	if all.count == all.persistentCount {
		return
	}
	for _, c := range l.chunksInMemory() {
		// Unless a chunk has a persistent message, the store has not been told which of its entries are settled.
		if c.live > 0 && c.place != nowhere && !l.dropped {
			if c.written == 0 && !c.dirty {
				l.store.addPending(c.size)
			}
			l.touchChunk(c)
		}
		pause()
	}
	if l.dropped {
		return
	}
	l.mark.exact, l.countsChanged = true, true
	l.touch()
	if h.lanes == nil {
		h.lanes = map[uint64][]handedRecord{}
	}
	key := binary.BigEndian.AppendUint16(handedKey(l.series.Owner, handedLane), l.series.Number)
	h.lanes[l.series.Owner] = append(h.lanes[l.series.Owner], handedRecord{key, l.appendHandover(nil)})
}

func (l *Lane) chunksInMemory() []*chunk {
	chunks := slices.Concat(l.window, l.spill)
	for c := l.oldest; c != nil; c = c.next {
		chunks = append(chunks, c)
	}
	return chunks
}

func handedKey(owner uint64, what byte) []byte { return append(idKey(kindStagedOwner, owner), what) }

// appendHandover encodes what the lane's record gives only for its persistent messages.
func (l *Lane) appendHandover(dst []byte) []byte {
	all := l.waiting.plus(l.taken)
	dst = appendNumbers(dst, l.firstOfRun, uint64(all.count), uint64(all.bytes), uint64(all.letters),
		l.uncounted.from, l.uncounted.to, l.letterRange.from, l.letterRange.to, uint64(all.persistentLetters),
		uint64(l.latest), uint64(l.front().entered))
	return l.stragglers.appendAll(dst)
}

// takeOver corrects a lane that has just been recovered.
func (l *Lane) takeOver(handover string) error {
	d := decoder{rest: handover}
	l.firstOfRun = d.number()
	l.waiting.count, l.waiting.bytes, l.waiting.letters = int64(d.number()), int64(d.number()), int64(d.number())
	l.uncounted, l.letterRange = sequences{d.number(), d.number()}, sequences{d.number(), d.number()}
	l.waiting.persistentLetters = int64(d.number())
	l.latest = Stamp(d.number())
	l.gap.front = gapFront{from: l.cursor, entered: Stamp(d.number())}
	l.stragglers.recoverAll(&d, l.store)
	return d.err
}

// visit shows a function the records of an owner. A nil Handover has none.
func (h *Handover) visit(owner uint64, visit kv.Visitor) error {
	if h == nil {
		return nil
	}
	for _, r := range h.lanes[owner] {
		if err := visit(r.key, r.value); err != nil {
			return err
		}
	}
	if ids := h.ids[owner]; ids != nil {
		return ids.visitHandover(visit)
	}
	return nil
}

// recoverHandover comes after the lanes and the ids, and before the lines.
func (s *Store) recoverHandover(r *Recovered) error {
	return r.scan(kindStagedOwner, func(key, value []byte) error {
		owner, rest := ownerOf(key), key[ownerKeySize:]
		switch {
		case len(rest) == 0:
			return nil
		case rest[0] == handedIDs && r.ids[owner] != nil:
			return r.ids[owner].takeOver(string(value))
		case rest[0] == handedLane && len(rest) == 3:
			number := binary.BigEndian.Uint16(rest[1:])
			if i := slices.IndexFunc(r.lanes[owner], func(l *Lane) bool { return l.Number() == number }); i >= 0 {
				return r.lanes[owner][i].takeOver(string(value))
			}
		}
		return errMalformed
	})
}
