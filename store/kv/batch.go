package kv

import (
	"github.com/cockroachdb/pebble/v2"
)

// One commit has two parts. Large values are encoded straight into a Batch, so that they are not
// copied twice. Small changes are gathered in Changes, which needs no database and so can be filled
// while its user holds a lock. They are applied after all that is in the Batch.

// UnknownSize stands for the size of a deleted value that the commit is to look up.
const UnknownSize = -1

// Changes is a list of small puts and deletions, in order. It copies what it is given.
type Changes struct {
	list []packedChange
	// bytes has the key and then the value of each change, end to end.
	bytes []byte
}

type packedChange struct {
	kind               changeKind
	keySize, valueSize int
	deletedSize        int
}

func (c *Changes) add(kind changeKind, key, value []byte, deletedSize int) {
	c.bytes = append(append(c.bytes, key...), value...)
	c.list = append(c.list, packedChange{kind, len(key), len(value), deletedSize})
}

// Put sets the value of a key.
func (c *Changes) Put(key, value []byte) { c.add(changePut, key, value, 0) }

// Delete removes a key. The size of its value, which may be UnknownSize, tells what a compaction would free.
func (c *Changes) Delete(key []byte, size int) { c.add(changeDelete, key, nil, size) }

// DeleteRange removes the keys in [from, to). Use it sparingly: it slows every read until it is compacted.
func (c *Changes) DeleteRange(from, to []byte) { c.add(changeDeleteRange, from, to, 0) }

// Append adds the changes of another list.
func (c *Changes) Append(other *Changes) {
	c.list, c.bytes = append(c.list, other.list...), append(c.bytes, other.bytes...)
}

// Len returns how many there are.
func (c *Changes) Len() int { return len(c.list) }

// Reset empties the list. It keeps the memory for the next use, unless that is much.
func (c *Changes) Reset() {
	c.list, c.bytes = emptied(c.list), c.bytes[:0]
	if c.list == nil {
		c.bytes = nil
	}
}

func (c *Changes) all(yield func(change) bool) {
	rest := c.bytes
	for _, p := range c.list {
		if !yield(change{p.kind, rest[:p.keySize], rest[p.keySize:][:p.valueSize], p.deletedSize}) {
			return
		}
		rest = rest[p.keySize+p.valueSize:]
	}
}

// measureDeletions replaces each UnknownSize.
func (c *Changes) measureDeletions(d *DB) error {
	records := d.Finder()
	defer records.Close()
	var kind byte
	for i, rest := 0, c.bytes; i < len(c.list); i++ {
		p := &c.list[i]
		key := rest[:p.keySize:p.keySize]
		rest = rest[p.keySize+p.valueSize:]
		if p.deletedSize != UnknownSize {
			continue
		}
		if key[0] != kind { // a Finder serves one kind
			records.Close()
			kind = key[0]
		}
		value, err := records.Get(key)
		if err != nil {
			return err
		}
		p.deletedSize = len(value)
	}
	return nil
}

// emptied returns a slice for reuse that keeps nothing alive.
func emptied[T any](used []T) []T {
	const maxKept = 4096
	if cap(used) > maxKept {
		return nil
	}
	clear(used)
	return used[:0]
}

// Batch is a commit in the making. It is empty again after each commit, and one goroutine at a time may use it.
type Batch struct {
	db    *DB
	batch *pebble.Batch
	// cleared are the range deletions in batch, for the reclaimer.
	cleared Changes
}

// NewBatch returns an empty Batch.
func (d *DB) NewBatch() *Batch { return &Batch{db: d, batch: d.newPebbleBatch()} }

// Reserve adds a put, and returns its value for the caller to fill in before the next call on the Batch.
func (b *Batch) Reserve(key []byte, size int) []byte { return reserve(b.batch, key, size) }

func reserve(batch *pebble.Batch, key []byte, size int) []byte {
	put := batch.SetDeferred(len(key), size)
	copy(put.Key, key)
	_ = put.Finish() // it only indexes the key, and these batches have no index
	return put.Value[:size:size]
}

// DeleteRange removes the keys in [from, to), which the rest of the commit may fill again.
func (b *Batch) DeleteRange(from, to []byte) error {
	b.cleared.DeleteRange(from, to)
	return b.batch.DeleteRange(from, to, nil)
}

// Empty reports whether nothing has been added.
func (b *Batch) Empty() bool { return b.batch.Empty() }

func (b *Batch) reset() {
	b.batch.Reset()
	b.cleared.Reset()
}

// Commit writes the Batch and then the small changes, all or none. Unless it syncs, a crash may undo that.
func (b *Batch) Commit(small *Changes, sync bool) (err error) {
	defer catchFatal(&err)
	if err := small.measureDeletions(b.db); err != nil {
		return err
	}
	for c := range small.all {
		if err := c.addTo(b.batch); err != nil {
			return err
		}
	}
	b.db.admit(b.batch.Len())
	if err := b.batch.Commit(&pebble.WriteOptions{Sync: sync}); err != nil {
		return err
	}
	b.db.reclaimer.note(b.cleared.all)
	b.db.reclaimer.note(small.all)
	b.reset()
	return nil
}

// Export is Commit for a cluster. It writes nothing, and returns the commit in the form that Replica.Apply takes.
// Applying it raises a replica to the format.
func (b *Batch) Export(small *Changes, format Format) ([]byte, error) {
	if err := small.measureDeletions(b.db); err != nil {
		return nil, err
	}
	const perChange = 16
	list := append(make([]byte, 0, b.batch.Len()+len(small.bytes)+perChange*len(small.list)), byte(format))
	for reader := b.batch.Reader(); len(reader) > 0; {
		kind, key, value, _, err := reader.Next()
		if err != nil {
			return nil, err
		}
		c := change{kind: changePut, key: key, value: value}
		if kind == pebble.InternalKeyKindRangeDelete {
			c.kind = changeDeleteRange
		}
		list = c.appendTo(list)
	}
	for c := range small.all {
		list = c.appendTo(list)
	}
	b.reset()
	return list, nil
}
