package store

import (
	"encoding/binary"
	"math/bits"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

var errMalformed = kv.ErrMalformed

// The first byte of a stored entry says where its message is.
const (
	entrySettled = iota // nowhere: it was settled before the chunk was written
	entryInline         // follows, after its length
	entryShared         // in a shared body, whose id follows
	entryStub           // in the lane's early set, under its deadline
	entryEarly          // both there and, as for entryInline, here

	entryHasDeadline = 0x80
	// entryOrigin is a byte before each entry of a line, and is followed by that entry's origin.
	entryOrigin = 0x40
	// entryTimeChange is a byte before an entry whose time is not that of the one before, and is followed by the difference.
	entryTimeChange = 0x20
)

func appendEntry(dst []byte, entry *Entry, form byte) []byte {
	if form == entrySettled || entry.Deadline == Never {
		dst = append(dst, form)
	} else {
		dst = binary.AppendUvarint(append(dst, form|entryHasDeadline), uint64(entry.Deadline))
	}
	switch form {
	case entryShared:
		return binary.AppendUvarint(dst, entry.SharedID)
	case entryInline, entryEarly:
		return appendText(dst, entry.Message.Record())
	default:
		return dst
	}
}

func appendOrigin(dst []byte, o origin) []byte {
	return binary.AppendUvarint(append(dst, entryOrigin), uint64(o))
}

func appendTimeChange(dst []byte, from, to entryTime) []byte {
	if from == to {
		return dst
	}
	return binary.AppendUvarint(append(dst, entryTimeChange), zigzag(int64(to-from)))
}

func timeChangeSize(from, to entryTime) int {
	if from == to {
		return 0
	}
	return 1 + numberSize(zigzag(int64(to-from)))
}

// zigzag moves the sign to the lowest bit, so that a small negative number is short too.
func zigzag(n int64) uint64   { return uint64(n<<1 ^ n>>63) }
func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// entrySize returns the bytes that appendEntry appends.
func entrySize(entry *Entry, form byte) int {
	size := 1
	if form != entrySettled && entry.Deadline != Never {
		size += numberSize(uint64(entry.Deadline))
	}
	switch form {
	case entryShared:
		return size + numberSize(entry.SharedID)
	case entryInline, entryEarly:
		return size + numberSize(uint64(entry.Message.Size())) + entry.Message.Size()
	default:
		return size
	}
}

func numberSize(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, number := range numbers {
		dst = binary.AppendUvarint(dst, number)
	}
	return dst
}

// decoder reads a stored value. After an error it returns zero values.
type decoder struct {
	rest string
	err  error
	// origin is that of the last entry that was read, if hasOrigin is set.
	origin    origin
	hasOrigin bool
	// time is that of the last entry that was read.
	time entryTime
}

func (d *decoder) more() bool { return d.rest != "" }

func (d *decoder) take(n uint64) string {
	if n > uint64(len(d.rest)) {
		d.rest, d.err = "", errMalformed
		return ""
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) octet() byte {
	if taken := d.take(1); taken != "" {
		return taken[0]
	}
	return 0
}

func (d *decoder) number() (n uint64) {
	for shift := 0; ; shift += 7 {
		octet := d.octet()
		n |= uint64(octet&0x7f) << shift
		if octet < 0x80 {
			return n
		}
	}
}

func (d *decoder) text() string { return d.take(d.number()) }

// entry reads what appendEntry wrote. A shared entry and a stub lack their Message.
func (d *decoder) entry() (entry Entry, form byte) {
	form, entry.Deadline = d.octet(), Never
	d.hasOrigin = form == entryOrigin
	if d.hasOrigin {
		d.origin = origin(d.number())
		form = d.octet()
	}
	if form == entryTimeChange {
		d.time += entryTime(unzigzag(d.number()))
		form = d.octet()
	}
	if form&entryHasDeadline != 0 {
		form, entry.Deadline = form&^entryHasDeadline, int64(d.number())
	}
	switch form {
	case entrySettled, entryStub:
	case entryShared:
		entry.SharedID = d.number()
		if entry.SharedID == 0 {
			d.err = errMalformed
		}
	case entryInline, entryEarly:
		var err error
		entry.Message, err = message.FromRecord(d.text())
		if err != nil {
			d.err = err
		}
	default:
		d.err = errMalformed
	}
	return entry, form
}
