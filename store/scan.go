package store

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// get returns a copy of a key's value, or "" if there is none.
func (d *disk) get(key []byte) (string, error) {
	value, closer, err := d.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	copied := string(value)
	return copied, closer.Close()
}

// lastKey returns the last key in [from, to), or nil.
func (d *disk) lastKey(from, to []byte) (key []byte, err error) {
	iterator, err := d.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return nil, err
	}
	if iterator.Last() {
		key = bytes.Clone(iterator.Key())
	}
	return key, iterator.Close()
}

// errStopScan ends a scan early, without an error.
var errStopScan = errors.New("stop")

// scan visits the records in [from, to) in order. Both slices are only lent.
func (d *disk) scan(from, to []byte, visit func(key, value []byte) error) error {
	iterator, err := d.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for valid := iterator.First(); valid; valid = iterator.Next() {
		var value []byte
		if value, err = iterator.ValueAndErr(); err == nil {
			err = visit(iterator.Key(), value)
		}
		if err != nil {
			break
		}
	}
	if errors.Is(err, errStopScan) {
		err = nil
	}
	return errors.Join(err, iterator.Close())
}

// finder is get for keys of one kind that mostly rise, each of which it finds from the one before.
// It sees the store as it was at its first use.
type finder struct {
	disk     *disk
	iterator *pebble.Iterator
}

func (f *finder) get(key []byte) (_ string, err error) {
	if f.iterator == nil {
		if f.iterator, err = f.disk.db.NewIter(&pebble.IterOptions{LowerBound: []byte{key[0]}, UpperBound: []byte{key[0] + 1}}); err != nil {
			return "", err
		}
	}
	// With the limit, a missing key does not walk the tombstones after it.
	if f.iterator.SeekGEWithLimit(key, append(key, 0)) != pebble.IterValid || !bytes.Equal(f.iterator.Key(), key) {
		return "", f.iterator.Error()
	}
	value, err := f.iterator.ValueAndErr()
	return string(value), err
}

func (f *finder) close() {
	if f.iterator != nil {
		_ = f.iterator.Close() // get has returned its error
		f.iterator = nil
	}
}
