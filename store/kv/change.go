package kv

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
)

// A list of changes is the unit of replication. It is a byte with its format, then for each
// change its kind, its key after its length, and its value after its length.
// A deletion has the size of what it deletes in place of a value.

// NoChanges returns a list that does nothing but raise a replica to a format.
func NoChanges(format Format) []byte { return []byte{byte(format)} }

// formatOf refuses a list whose format cannot be read. An empty list has the first.
func (l Layout) formatOf(list []byte) (Format, error) {
	if len(list) == 0 {
		return FirstFormat, nil
	}
	return l.parseFormat("the cluster's log", Format(list[0]).String())
}

// minSizedDelete is the smallest deletion whose size Pebble is told. Our sizes are estimates, and
// Pebble formats a report for each that proves inexact, which for small records costs more than it gains.
const minSizedDelete = 16 << 10

type changeKind byte

const (
	changePut changeKind = iota
	changeDelete
	changeDeleteRange // its value is the key that the range ends before
)

type change struct {
	kind        changeKind
	key, value  []byte
	deletedSize int
}

func (c change) addTo(batch *pebble.Batch) error {
	switch {
	case c.kind == changePut:
		return batch.Set(c.key, c.value, nil)
	case c.kind == changeDeleteRange:
		return batch.DeleteRange(c.key, c.value, nil)
	case c.deletedSize < minSizedDelete:
		return batch.Delete(c.key, nil)
	default:
		return batch.DeleteSized(c.key, uint32(c.deletedSize), nil)
	}
}

func (c change) appendTo(list []byte) []byte {
	list = append(binary.AppendUvarint(append(list, byte(c.kind)), uint64(len(c.key))), c.key...)
	if c.kind == changeDelete {
		return binary.AppendUvarint(list, uint64(c.deletedSize))
	}
	return append(binary.AppendUvarint(list, uint64(len(c.value))), c.value...)
}

// decodeChanges appends those of a list, which they point into. An empty list has none.
func decodeChanges(changes []change, list []byte) ([]change, error) {
	if len(list) == 0 {
		return changes, nil
	}
	for d := (decoder{rest: list[1:]}); d.more(); {
		kind := d.number()
		c := change{kind: changeKind(kind), key: d.field()}
		if c.kind == changeDelete {
			c.deletedSize = int(min(d.number(), 1<<31-1))
		} else {
			c.value = d.field()
		}
		if d.err != nil || kind > uint64(changeDeleteRange) || len(c.key) == 0 || c.key[0] <= kindPosition {
			return nil, ErrMalformed
		}
		changes = append(changes, c)
	}
	return changes, nil
}
