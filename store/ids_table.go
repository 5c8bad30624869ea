package store

import (
	"math/bits"
	"runtime"
	"slices"
)

// Go's map takes up to 40 bytes for a hash of 16, since it doubles. An idTable takes from 20
// to 28, has no pointers for the collector to follow, and never moves more than about a
// thousand hashes at once.
//
// The top bits of a hash choose a part, through a directory. A part that is full grows by about
// a quarter, and one that is large splits in two by the next bit, as in extendible hashing.
//
// Within a part, the remaining bits scaled to its size give a hash's home. It lies there or a
// little after, and all lie in ascending order. So a search ends at the first greater hash, after
// three slots or so although four in five are used, and a part is rebuilt in one pass.
//
// The hashes are keyed, so no client can crowd one part.

const (
	hashSize = 16
	// maxPartHashes keeps a part below 32 KiB, above which the allocator rounds up by more.
	maxPartHashes = 1024
	// partBytes is what a part takes beside its slots.
	partBytes = 48
)

// IDHash stands for an id. The zero IDHash stands for none, and marks an empty slot.
type IDHash struct{ high, low uint64 }

// idTable is a set of hashes. The zero idTable is empty.
type idTable struct {
	// parts has 1<<depth places. A part of lower depth has several that are adjacent.
	parts []*idPart
	depth uint8
	count int
	// bytes is the memory that it takes.
	bytes int
}

type idPart struct {
	slots []IDHash
	// homes is a little less than the number of slots, so that the last hashes have somewhere to overflow to.
	homes, count int32
	// depth is how many top bits all its hashes have in common.
	depth uint8
}

// newPart returns an empty part that so many hashes would fill to two thirds.
func (t *idTable) newPart(depth uint8, hashes int) *idPart {
	const mostOverflow = 16
	slots := slices.Grow([]IDHash(nil), hashes+hashes/2+2)
	size := cap(slots)
	t.bytes += partBytes + size*hashSize
	return &idPart{slots: slots[:size], homes: int32(size - min(size/16, mostOverflow)), depth: depth}
}

// reserve readies an empty table for so many hashes, which saves growing to that size.
func (t *idTable) reserve(hashes int) {
	t.depth = uint8(bits.Len(uint(hashes / maxPartHashes)))
	t.parts = make([]*idPart, 1<<t.depth)
	t.bytes = 8 * len(t.parts)
	for i := range t.parts {
		t.parts[i] = t.newPart(t.depth, hashes>>t.depth)
		// A fresh page that is read before it is written faults twice, and each hash is looked for before it is added.
		clear(t.parts[i].slots)
	}
}

func (t *idTable) partOf(h IDHash) *idPart { return t.parts[h.high>>(64-t.depth)] }

func (p *idPart) home(h IDHash) int {
	home, _ := bits.Mul64(h.high<<p.depth, uint64(p.homes))
	return int(home)
}

// find returns the slot that a hash has, or should get.
func (p *idPart) find(h IDHash) (slot int, found bool) {
	for slot = p.home(h); slot < len(p.slots); slot++ {
		if there := p.slots[slot]; there == h || there.high > h.high || there == (IDHash{}) {
			return slot, there == h
		}
	}
	return slot, false
}

// prefetch has the processor load the slots that a search for a hash will need. A large table is in no
// cache, and a search waits for each load before it can go on, while these loads overlap with the next.
func (t *idTable) prefetch(h IDHash) {
	const usualSearch = 3
	if t.parts != nil {
		p := t.partOf(h)
		home := p.home(h)
		runtime.KeepAlive(p.slots[home].high ^ p.slots[min(home+usualSearch, len(p.slots)-1)].high)
	}
}

func (t *idTable) has(h IDHash) (found bool) {
	if t.count > 0 {
		_, found = t.partOf(h).find(h)
	}
	return found
}

func (t *idTable) add(h IDHash) {
	if t.parts == nil {
		t.reserve(0)
	}
	p := t.partOf(h)
	if p.count >= p.homes-p.homes*3/16 {
		t.rebuild(p, h)
		p = t.partOf(h)
	}
	slot, found := p.find(h)
	if found {
		return
	}
	empty := slot
	for empty < len(p.slots) && p.slots[empty] != (IDHash{}) {
		empty++
	}
	t.extendTo(p, empty)
	copy(p.slots[slot+1:empty+1], p.slots[slot:empty])
	p.slots[slot] = h
	p.count++
	t.count++
}

// extendTo gives a part the slot that a hash has overflowed to, if it lacks that.
func (t *idTable) extendTo(p *idPart, slot int) {
	if slot < len(p.slots) {
		return
	}
	slots := slices.Grow([]IDHash(nil), slot+1)
	slots = slots[:cap(slots)]
	t.bytes += (len(slots) - copy(slots, p.slots)) * hashSize
	p.slots = slots
}

// remove reports whether the table had the hash.
func (t *idTable) remove(h IDHash) bool {
	if t.count == 0 {
		return false
	}
	p := t.partOf(h)
	slot, found := p.find(h)
	if !found {
		return false
	}
	for ; slot+1 < len(p.slots) && p.slots[slot+1] != (IDHash{}) && p.home(p.slots[slot+1]) <= slot; slot++ {
		p.slots[slot] = p.slots[slot+1]
	}
	p.slots[slot] = IDHash{}
	p.count--
	t.count--
	if t.count == 0 {
		*t = idTable{}
	} else if p.count+2 < p.homes/4 {
		t.rebuild(p, h)
	}
	return true
}

// rebuild replaces the part that a hash belongs to with one of the right size, or with two.
func (t *idTable) rebuild(old *idPart, h IDHash) {
	t.bytes -= partBytes + len(old.slots)*hashSize
	if old.count < maxPartHashes {
		t.install(t.copyOf(old.slots, old.depth), h)
		return
	}
	if old.depth == t.depth {
		t.deepen()
	}
	bit := uint64(1) << (63 - old.depth)
	upper := slices.IndexFunc(old.slots, func(there IDHash) bool { return there.high&bit != 0 })
	if upper < 0 {
		upper = len(old.slots)
	}
	t.install(t.copyOf(old.slots[:upper], old.depth+1), IDHash{high: h.high &^ bit})
	t.install(t.copyOf(old.slots[upper:], old.depth+1), IDHash{high: h.high | bit})
}

func (t *idTable) copyOf(slots []IDHash, depth uint8) *idPart {
	count := 0
	for _, h := range slots {
		if h != (IDHash{}) {
			count++
		}
	}
	p, next := t.newPart(depth, count), 0
	for _, h := range slots {
		if h != (IDHash{}) {
			slot := max(p.home(h), next)
			t.extendTo(p, slot)
			p.slots[slot], next = h, slot+1
		}
	}
	p.count = int32(count)
	return p
}

// install gives a part all its places in the directory. The hash is any that belongs to it.
func (t *idTable) install(p *idPart, h IDHash) {
	places := uint64(1) << (t.depth - p.depth)
	first := h.high >> (64 - t.depth) &^ (places - 1)
	for i := range places {
		t.parts[first+i] = p
	}
}

func (t *idTable) deepen() {
	parts := make([]*idPart, 2*len(t.parts))
	for i := range parts {
		parts[i] = t.parts[i/2]
	}
	t.bytes += 8 * len(t.parts)
	t.parts = parts
	t.depth++
}
