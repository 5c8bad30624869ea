package wire

import (
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

var (
	errShortArguments = errors.New("the arguments are cut short")
	errLongArguments  = errors.New("bytes follow the last argument")
	errNotUTF8        = errors.New("a name is not valid UTF-8")
)

// Decoder reads the arguments of one method frame in order. After an error it
// returns zero values, so a caller reads them all and then asks Finish.
type Decoder struct {
	rest []byte
	err  error
}

// Reset starts on a method frame's payload, and returns the method.
func (d *Decoder) Reset(payload []byte) Method {
	d.rest, d.err = payload, nil
	return Method(d.Long())
}

// Finish returns the first error, or one for bytes that were left unread.
func (d *Decoder) Finish() error {
	if d.err == nil && len(d.rest) > 0 {
		return errLongArguments
	}
	return d.err
}

func (d *Decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
	d.rest = nil
}

func (d *Decoder) take(n uint32) []byte {
	if int64(n) > int64(len(d.rest)) {
		d.fail(errShortArguments)
		return nil
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

// Octet reads 8 bits.
func (d *Decoder) Octet() byte {
	if b := d.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// Short reads 16 bits.
func (d *Decoder) Short() uint16 {
	if b := d.take(2); len(b) == 2 {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

// Long reads 32 bits.
func (d *Decoder) Long() uint32 {
	if b := d.take(4); len(b) == 4 {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// LongLong reads 64 bits.
func (d *Decoder) LongLong() uint64 {
	if b := d.take(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// Bits reads one octet of flags into the given variables, lowest bit first.
func (d *Decoder) Bits(flags ...*bool) {
	octet := d.Octet()
	for i, flag := range flags {
		*flag = octet&(1<<i) != 0
	}
}

// ShortBytes reads a short string without copying it.
func (d *Decoder) ShortBytes() []byte { return d.take(uint32(d.Octet())) }

// LongBytes reads a long string without copying it.
func (d *Decoder) LongBytes() []byte { return d.take(d.Long()) }

// ShortString reads a short string.
func (d *Decoder) ShortString() string { return string(d.ShortBytes()) }

// Name reads a short string that must be UTF-8.
func (d *Decoder) Name() string {
	name := d.ShortBytes()
	if !utf8.Valid(name) {
		d.fail(errNotUTF8)
	}
	return string(name)
}

// Table reads a field table.
func (d *Decoder) Table() message.Table {
	table, err := message.ParseTable(d.LongBytes())
	if err != nil {
		d.fail(err)
	}
	return table
}
