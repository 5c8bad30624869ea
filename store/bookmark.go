package store

import (
	"encoding/binary"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Bookmark is some numbers that an owner keeps under a name. One without numbers is deleted.
type Bookmark struct {
	Owner   uint64
	Name    string
	Numbers []uint64
}

// Mark stores a bookmark, which the caller must not change afterwards, and
// returns about its size. The caller holds the gate.
func (s *Store) Mark(b Bookmark) (size int) {
	size = 16 + len(b.Name) + 4*len(b.Numbers)
	s.touch(b)
	s.addPending(size)
	return size
}

func (b Bookmark) seal(e *sealedEpoch) {
	e.durable = true
	if key := append(idKey(kindBookmark, b.Owner), b.Name...); len(b.Numbers) == 0 {
		e.delete(key, kv.UnknownSize)
	} else {
		e.put(key, appendNumbers(nil, b.Numbers...))
	}
}

// DropBookmarks removes all of an owner's with one deletion, also those of the open epoch. The caller holds the gate.
func (s *Store) DropBookmarks(owner uint64) { s.touch(ownerDeletion{kindBookmark, owner}) }

// Bookmarks returns an owner's. A nil Recovered has none.
func (r *Recovered) Bookmarks(owner uint64) []Bookmark {
	if r == nil {
		return nil
	}
	return r.bookmarks[owner]
}

func (s *Store) recoverBookmarks(r *Recovered) error {
	r.bookmarks = map[uint64][]Bookmark{}
	return r.scan(kindBookmark, func(key, value []byte) error {
		owner, d := binary.BigEndian.Uint64(key[1:]), decoder{rest: string(value)}
		r.bookmarks[owner] = append(r.bookmarks[owner], Bookmark{owner, string(key[ownerKeySize:]), d.numbers()})
		return d.err
	})
}
