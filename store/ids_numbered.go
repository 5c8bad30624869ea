package store

import (
	"math"
	"time"
)

// A FIFO queue answers a repeat with the number that it gave the first message. That number takes
// no more memory, and no other record: it stands in the lowest 32 bits of the hash, as its distance
// from the id of the slice. The other 96 bits tell the ids apart. With ten million of them
// in the window, one new id in 10^21 would be taken for a repeat.

const numberBits = 32

// Salt returns a number that is the same for an id and its repeats, and that nobody without the secret can foresee.
func (h IDHash) Salt() uint64 { return h.high }

// FindNumbered is InWindow for the ids of AddNumbered, and also returns the number.
func (ids *IDs) FindNumbered(h IDHash, window time.Duration, now int64) (number uint64, found bool) {
	for _, slice := range ids.window {
		slice.table.prefetch(h)
	}
	for _, slice := range ids.window {
		if distance, has := slice.table.numberOf(h); has && slice.latest+int64(window) > now {
			return slice.id + distance, true
		}
	}
	return 0, false
}

// AddNumbered is AddToWindow for an id with a number, which is from NewID and higher than any before.
func (ids *IDs) AddNumbered(h IDHash, number uint64, window time.Duration, now int64, stored bool) {
	slice := ids.openSlice(window, now)
	if slice == nil || number-slice.id > math.MaxUint32 {
		slice = ids.startSlice(number, now)
	}
	h.low = h.low>>numberBits<<numberBits | (number - slice.id)
	slice.add(h, now, stored)
}

// numberOf finds a hash by all but its lowest bits, and returns what the table has in those.
func (t *idTable) numberOf(h IDHash) (number uint64, found bool) {
	if t.count == 0 {
		return 0, false
	}
	p := t.partOf(h)
	for _, there := range p.slots[p.home(h):] {
		if there.high > h.high || there == (IDHash{}) {
			break
		}
		if there.high == h.high && there.low>>numberBits == h.low>>numberBits {
			return there.low & math.MaxUint32, true
		}
	}
	return 0, false
}
