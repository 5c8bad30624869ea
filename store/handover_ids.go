package store

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/cairnmq/cairnmq/store/kv"
)

// The id of a transient message is not stored, and a table does not know which of its ids are. So a
// Handover has whole tables, a part in each record, and the new store adds the ids that it lacks.

// A record begins with one of these, or with the id of a slice of the window after them.
const (
	handedQueued = iota
	handedHeld
	handedSlices
)

// AddIDs needs the gate.
func (h *Handover) AddIDs(ids *IDs) {
	if h.ids == nil {
		h.ids = map[uint64]*IDs{}
	}
	h.ids[ids.owner] = ids
	ids.record()
}

// visitHandover takes the gate for each part that it copies, since the owner may be deleted meanwhile.
func (ids *IDs) visitHandover(visit kv.Visitor) error {
	gate := &ids.store.Gate
	heads := map[*idTable][]byte{&ids.Queued.table: {handedQueued}, &ids.Held.table: {handedHeld}}
	gate.RLock()
	for _, slice := range ids.window {
		if slice.hasUnstored {
			heads[&slice.table] = appendNumbers(nil, handedSlices+slice.id, uint64(slice.first), uint64(slice.latest))
		}
	}
	gate.RUnlock()

	var serial uint64
	for table, head := range heads {
		for place := 0; ; serial++ {
			var record []byte
			gate.RLock()
			record, place = table.appendPart(slices.Clone(head), place)
			gate.RUnlock()
			if place == 0 {
				break
			} else if err := visit(binary.BigEndian.AppendUint64(handedKey(ids.owner, handedIDs), serial), record); err != nil {
				return err
			}
		}
	}
	return nil
}

// appendPart encodes the hashes of the part at a place in the directory. It returns the place after that part, or 0 if there is no such part.
func (t *idTable) appendPart(dst []byte, place int) (_ []byte, next int) {
	if place >= len(t.parts) {
		return dst, 0
	}
	p := t.parts[place]
	for _, h := range p.slots {
		if h != (IDHash{}) {
			dst = h.appendTo(dst)
		}
	}
	return dst, place + 1<<(t.depth-p.depth)
}

// takeOver adds the ids of one record to those that have just been recovered.
func (ids *IDs) takeOver(record string) error {
	d := decoder{rest: record}
	var table *idTable
	switch which := d.number(); which {
	case handedQueued:
		table = &ids.Queued.table
	case handedHeld:
		table = &ids.Held.table
	default:
		slice := ids.sliceWithID(which - handedSlices)
		slice.first, slice.latest, slice.hasUnstored = int64(d.number()), int64(d.number()), true
		table = &slice.table
	}
	if len(d.rest)%hashSize != 0 {
		return errMalformed
	}
	for stored := range slices.Chunk([]byte(d.rest), hashSize) {
		ids.addTo(table, readHash(stored))
	}
	return d.err
}

// sliceWithID adds one if need be.
func (ids *IDs) sliceWithID(id uint64) *idSlice {
	if i := slices.IndexFunc(ids.window, func(s *idSlice) bool { return s.id == id }); i >= 0 {
		return ids.window[i]
	}
	added := ids.addSlice(id, 0)
	slices.SortFunc(ids.window, func(a, b *idSlice) int { return cmp.Compare(a.id, b.id) })
	return added
}
