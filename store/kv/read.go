package kv

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// ErrStop is what a Visitor returns to end its scan without an error.
var ErrStop = errors.New("stop")

// Visitor is given the records of a scan, in order of key. Both slices are only lent.
type Visitor = func(key, value []byte) error

// Get returns a copy of a key's value, or "" if there is none.
func (d *DB) Get(key []byte) (copied string, err error) {
	err = d.Visit(key, func(_, value []byte) error {
		copied = string(value)
		return nil
	})
	return copied, err
}

// Visit lends a key's value to a Visitor, if there is one.
func (d *DB) Visit(key []byte, visit Visitor) error {
	value, closer, err := d.pebble.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(visit(key, value), closer.Close())
}

// LastKey returns the last key in [from, to), or nil.
func (d *DB) LastKey(from, to []byte) (key []byte, err error) {
	iterator, err := d.pebble.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return nil, err
	}
	if iterator.Last() {
		key = bytes.Clone(iterator.Key())
	}
	return key, iterator.Close()
}

// Scan visits the records in [from, to), as they were when it began. A nil bound is none.
func (d *DB) Scan(from, to []byte, visit Visitor) error {
	return d.walk(from, to, (*pebble.Iterator).First, (*pebble.Iterator).Next, visit)
}

// ScanFromFloor is Scan that begins at a key, or else at the last record before it. If there is neither, it visits nothing.
func (d *DB) ScanFromFloor(key, from, to []byte, visit Visitor) error {
	first := func(iterator *pebble.Iterator) bool {
		// Seeking backwards copies the value, and the step after it reads the block again. A reader in order always has the exact key.
		return iterator.SeekGE(key) && bytes.Equal(iterator.Key(), key) || iterator.Error() == nil && iterator.SeekLT(key)
	}
	return d.walk(from, to, first, (*pebble.Iterator).Next, visit)
}

// ScanDistinct is Scan that visits only the first of the records whose keys share a prefix of some size.
func (d *DB) ScanDistinct(prefixSize int, from, to []byte, visit Visitor) error {
	next := func(iterator *pebble.Iterator) bool { return iterator.SeekGE(AfterPrefix(iterator.Key()[:prefixSize])) }
	return d.walk(from, to, (*pebble.Iterator).First, next, visit)
}

func (d *DB) walk(from, to []byte, first, next func(*pebble.Iterator) bool, visit Visitor) error {
	iterator, err := d.pebble.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	return errors.Join(visitAll(iterator, first, next, visit), iterator.Close())
}

func visitAll(iterator *pebble.Iterator, first, next func(*pebble.Iterator) bool, visit Visitor) (err error) {
	for valid := first(iterator); valid; valid = next(iterator) {
		var value []byte
		value, err = iterator.ValueAndErr()
		if err == nil {
			err = visit(iterator.Key(), value)
		}
		if err != nil {
			break
		}
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// AfterPrefix returns the first key after all that have a prefix.
func AfterPrefix(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}

// Finder is a faster Get for keys of one kind that mostly rise: it finds each
// from the one before. It sees the folder as it was at its first use.
type Finder struct {
	db       *DB
	iterator *pebble.Iterator
}

// Finder returns one that costs nothing until it is used. It must be closed.
func (d *DB) Finder() Finder { return Finder{db: d} }

// Get returns a copy of a key's value, or "" if there is none.
func (f *Finder) Get(key []byte) (string, error) {
	if f.iterator == nil {
		iterator, err := f.db.pebble.NewIter(&pebble.IterOptions{LowerBound: []byte{key[0]}, UpperBound: []byte{key[0] + 1}})
		if err != nil {
			return "", err
		}
		f.iterator = iterator
	}
	// With the limit, a missing key does not walk the tombstones after it.
	if f.iterator.SeekGEWithLimit(key, append(key, 0)) != pebble.IterValid || !bytes.Equal(f.iterator.Key(), key) {
		return "", f.iterator.Error()
	}
	value, err := f.iterator.ValueAndErr()
	return string(value), err
}

// Close lets go of what the Finder has seen. It may then be used again.
func (f *Finder) Close() {
	if f.iterator != nil {
		_ = f.iterator.Close() // Get has returned its error
		f.iterator = nil
	}
}
