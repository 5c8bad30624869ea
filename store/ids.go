package store

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// Whether a message is a repeat is decided inside the gate, where nothing may read the disk. So
// all ids are in memory, and the disk has a copy that only a start reads. An id is written in the
// epoch of its message, so a crash leaves both or neither.
//
// An id may be long, so only a hash of 128 bits is kept. It is keyed with a secret of the owner's,
// since a publisher that could find a collision could have another's message dropped.
//
// An id is remembered either for a time (ids_window.go) or until its owner removes it
// (ids_set.go). These are the records:
//
//	kindIDWindow, owner                the secret
//	kindIDWindow, owner, slice, index  the times of the slice's first and latest id, then hashes
//	kindLiveID, owner, set, hash       nothing

const (
	secretSize = 16
	// idsBytes is what IDs take beside their tables, with the last record of their window.
	idsBytes = 640
	// An owner may hold this many times what is free in the share. So one alone gets seven eighths,
	// and as their ids run out, owners that all want more come to hold equal parts.
	idsPerFree = 7
)

// IDs are those that one queue or stream remembers. Their owner serialises all calls, and holds the gate for each.
type IDs struct {
	store  *Store
	owner  uint64
	secret [secretSize]byte
	// recorded says that the store has the secret, or that the open epoch writes it.
	recorded bool

	window []*idSlice // the newest last
	// Queued and Held are the ids of messages that are in a queue, and of those that wait for room in it.
	Queued, Held IDSet
	takenIDs

	charged, overdrawn int64
}

// NewIDs returns an owner's, which has none yet. It must Drop them in the end.
func (s *Store) NewIDs(owner uint64) *IDs {
	ids := &IDs{store: s, owner: owner}
	ids.Queued, ids.Held = IDSet{ids: ids}, IDSet{ids: ids, number: 1}
	rand.Read(ids.secret[:])
	ids.Charge(idsBytes)
	return ids
}

// Hash returns what stands for an id. An integer of any width is the same id as its decimal digits.
func (ids *IDs) Hash(id message.Value) IDHash {
	const isText, isOther = 0, 1
	input := append(make([]byte, 0, 128), ids.secret[:]...)
	if text, ok := id.Text(); ok {
		input = append(append(input, isText), text...)
	} else if n, ok := id.Int(); ok {
		input = strconv.AppendInt(append(input, isText), n, 10)
	} else {
		input = append(append(input, isOther), message.NewTable(message.Field{Value: id}).Encoded()...)
	}
	sum := sha256.Sum256(input)
	return readHash(sum[:])
}

// The low half is stored first. A set's records are then read in an order that has nothing to do with
// their places in a table. In the order of those, they would all crowd the start of a part as it grows.
func (h IDHash) appendTo(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, h.low), h.high)
}

func readHash(stored []byte) IDHash {
	return IDHash{low: binary.BigEndian.Uint64(stored), high: binary.BigEndian.Uint64(stored[8:])}
}

// Count returns how many ids there are. One that is both in the window and in a set counts twice.
func (ids *IDs) Count() (count int64) {
	for _, slice := range ids.window {
		count += int64(slice.table.count)
	}
	return count + int64(ids.Queued.table.count+ids.Held.table.count)
}

// Full reports whether the owner has all that it may of the share for ids, and should take no more.
func (ids *IDs) Full() bool {
	share := &ids.store.shares.IDs
	return share.Limit > 0 && ids.charged+ids.overdrawn >= idsPerFree*(share.Limit-share.Used())
}

// Charge adds to the memory that the ids are charged for, and a negative number refunds it.
// What the owner takes although it is Full is an overdraft, which leaves the other owners their room.
func (ids *IDs) Charge(bytes int) {
	if bytes == 0 {
		return
	}
	all := int64(bytes)
	overdraft := max(min(all, 0), -ids.overdrawn)
	if all > 0 && ids.Full() {
		overdraft = all
	}
	ids.charged, ids.overdrawn = ids.charged+all-overdraft, ids.overdrawn+overdraft
	ids.store.shares.IDs.Charge(all - overdraft)
	ids.store.shares.IDs.Overdraw(overdraft)
}

// addTo adds a hash to one of the owner's tables, and charges for its growth.
func (ids *IDs) addTo(table *idTable, h IDHash) {
	before := table.bytes
	table.add(h)
	ids.Charge(table.bytes - before)
}

// Drop forgets all the ids. They must not be used again.
func (ids *IDs) Drop() {
	ids.Expire(0, 0)
	ids.Queued.Clear()
	ids.Held.Clear()
	ids.Charge(-int(ids.charged + ids.overdrawn))
	if ids.recorded {
		ids.store.touch(secretChange{owner: ids.owner})
	}
}

// record has the secret stored, before the first id that needs it.
func (ids *IDs) record() {
	if !ids.recorded {
		ids.recorded = true
		ids.store.touch(secretChange{ids.owner, ids.secret[:]})
	}
}

// secretChange stores a secret, or deletes it if that is nil.
type secretChange struct {
	owner  uint64
	secret []byte
}

func (c secretChange) seal(e *sealedEpoch) {
	if key := idKey(kindIDWindow, c.owner); c.secret == nil {
		e.delete(key, secretSize)
	} else {
		e.put(key, c.secret)
	}
}
