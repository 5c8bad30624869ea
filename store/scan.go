package store

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// get returns a copy of a key's value, or "" if there is none.
func (s *Store) get(key []byte) (string, error) {
	value, closer, err := s.db.Get(key)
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
func (s *Store) lastKey(from, to []byte) (key []byte, err error) {
	iterator, err := s.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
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
func (s *Store) scan(from, to []byte, visit func(key, value []byte) error) error {
	iterator, err := s.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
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
