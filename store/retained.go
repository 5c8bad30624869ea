package store

import (
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

const retainedPageKeys, retainedPageBytes = 1024, 1 << 20

// retainedChange sets the message that an owner keeps under a name, or with none removes it.
type retainedChange struct {
	key   []byte
	entry *Entry
}

// Retain keeps a message under its key, in place of any other. The caller holds the gate.
func (s *Store) Retain(owner uint64, m message.Message, deadline int64) {
	s.touch(retainedChange{append(idKey(kindRetained, owner), m.FullKey()...), &Entry{Message: m, Deadline: deadline}})
	s.addPending(m.Size() + entryOverhead)
}

// Unretain removes the message that is kept under a key. The caller holds the gate.
func (s *Store) Unretain(owner uint64, key string) {
	s.touch(retainedChange{key: append(idKey(kindRetained, owner), key...)})
	s.addPending(len(key) + entryOverhead)
}

func (r retainedChange) seal(e *sealedEpoch) {
	e.durable = true
	if r.entry == nil {
		e.delete(r.key, kv.UnknownSize)
	} else {
		e.put(r.key, appendEntry(nil, r.entry, r.entry.form()))
	}
}

// DropRetained removes all that an owner keeps. The caller holds the gate.
func (s *Store) DropRetained(owner uint64) { s.touch(ownerDeletion{kindRetained, owner}) }

// ReadRetained returns a page of the wanted messages whose keys, which are UTF-8,
// have a prefix, starting at a key. Unless it is the last, next is where to go on.
// It sees what has been committed, and needs no lock.
func (s *Store) ReadRetained(owner uint64, prefix, from string, wanted func(key string) bool) (page []Entry, next string, err error) {
	keys, size := 0, 0
	start, end := append(idKey(kindRetained, owner), max(prefix, from)...), append(append(idKey(kindRetained, owner), prefix...), 0xff)
	err = s.db.Scan(start, end, func(key, value []byte) error {
		name := string(key[ownerKeySize:])
		keys++
		if keys > retainedPageKeys || size > retainedPageBytes {
			next = name
			return kv.ErrStop
		}
		if !wanted(name) {
			return nil
		}
		d := decoder{rest: string(value)}
		entry, _ := d.entry()
		page, size = append(page, entry), size+len(value)
		return d.err
	})
	return page, next, err
}
