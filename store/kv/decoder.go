package kv

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that a record has passed its checksum, and still cannot be decoded.
var ErrMalformed = errors.New("a stored record is malformed")

// decoder reads varints, and fields that follow their length. After an error it returns zero values.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) more() bool { return len(d.rest) > 0 }

func (d *decoder) number() uint64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.rest, d.err = nil, ErrMalformed
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// field returns a part of the input, not a copy.
func (d *decoder) field() []byte {
	n := d.number()
	if n > uint64(len(d.rest)) {
		d.rest, d.err = nil, ErrMalformed
		return nil
	}
	taken := d.rest[:n:n]
	d.rest = d.rest[n:]
	return taken
}
