package socket

import (
	"bufio"
	"bytes"
	"io"
	"sync"
)

const (
	// A text of this size is not copied into a parcel, which each receiver of one large message would do.
	largeText = 4000
	// writeSize is how much of such texts is copied together for one write.
	// The thrifty size is for a small parcel, and for when memory is short.
	writeSize, thriftyWriteSize = 128 << 10, 16 << 10
)

// Parcel is bytes on their way to a socket.
type Parcel struct {
	// Bytes may be appended to.
	Bytes      []byte
	references []reference
	referred   int // the bytes of the references

	// The loans cover lent bytes of the parcel, and the share has been charged for the rest up to charged.
	loans         []*loan
	lent, charged int
}

// reference is a large text that belongs at an offset in Parcel.Bytes.
type reference struct {
	offset int
	text   string
}

var parcels = sync.Pool{New: func() any { return new(Parcel) }}

// AppendText appends a message's body, or a part of one.
func (p *Parcel) AppendText(text string) {
	if len(text) < largeText {
		p.Bytes = append(p.Bytes, text...)
		return
	}
	p.references = append(p.references, reference{len(p.Bytes), text})
	p.referred += len(text)
}

func (p *Parcel) size() int { return len(p.Bytes) + p.referred }

func (p *Parcel) addLoan(l *loan, covered int) {
	p.loans = append(p.loans, l)
	p.lent += covered
}

// trim gives up the spare room that a parcel has from an earlier use.
func (p *Parcel) trim() {
	if cap(p.Bytes) > 2*len(p.Bytes)+largeText {
		p.Bytes = bytes.Clone(p.Bytes)
	}
}

func (p *Parcel) recycle() {
	if cap(p.Bytes) <= 2*deliveryBudget {
		clear(p.references)
		*p = Parcel{Bytes: p.Bytes[:0], references: p.references[:0]}
		parcels.Put(p)
	}
}

// writeBuffers is a pool of buffers of one size. A parcel without references needs none, and has a nil pool.
type writeBuffers struct {
	bytes int
	pool  sync.Pool
}

var ampleBuffers, thriftyBuffers = &writeBuffers{bytes: writeSize}, &writeBuffers{bytes: thriftyWriteSize}

func writeBuffersFor(p *Parcel, memoryToSpare bool) *writeBuffers {
	switch {
	case len(p.references) == 0:
		return nil
	case memoryToSpare && p.size() > thriftyWriteSize:
		return ampleBuffers
	default:
		return thriftyBuffers
	}
}

func (b *writeBuffers) size() int {
	if b == nil {
		return 0
	}
	return b.bytes
}

// writeTo makes no empty write, which would cost a socket a system call, and have a pipe wait for its reader.
func (p *Parcel) writeTo(w io.Writer, buffers *writeBuffers) error {
	switch {
	case p.size() == 0:
		return nil
	case len(p.references) == 0:
		_, err := w.Write(p.Bytes)
		return err
	}
	buffered, pooled := buffers.pool.Get().(*bufio.Writer)
	if !pooled {
		buffered = bufio.NewWriterSize(nil, buffers.bytes)
	}
	buffered.Reset(w)
	// After a failure these writes do nothing, and Flush returns the error.
	offset := 0
	for _, r := range p.references {
		_, _ = buffered.Write(p.Bytes[offset:r.offset])
		_, _ = buffered.WriteString(r.text)
		offset = r.offset
	}
	_, _ = buffered.Write(p.Bytes[offset:])
	err := buffered.Flush()
	buffered.Reset(nil)
	buffers.pool.Put(buffered)
	return err
}
