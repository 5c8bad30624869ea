package socket

import (
	"io"
	"sync"
)

const (
	// A text of this size is not copied into a parcel, which each receiver of one large message would do.
	largeText = 4000
	// writeSize is how much of such texts is copied together for one write.
	writeSize = 128 << 10
)

// Parcel is bytes on their way to a socket.
type Parcel struct {
	// Bytes may be appended to.
	Bytes      []byte
	references []reference
	referred   int // the bytes of the references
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

func (p *Parcel) release() {
	if cap(p.Bytes) <= 2*deliveryBudget {
		clear(p.references)
		*p = Parcel{Bytes: p.Bytes[:0], references: p.references[:0]}
		parcels.Put(p)
	}
}

func (p *Parcel) writeTo(w io.Writer) error {
	if len(p.references) == 0 {
		return writeUnlessEmpty(w, p.Bytes)
	}
	scratch := parcels.Get().(*Parcel)
	defer scratch.release()
	offset := 0
	for _, r := range p.references {
		scratch.Bytes, offset = append(scratch.Bytes, p.Bytes[offset:r.offset]...), r.offset
		for text := r.text; text != ""; text = text[min(writeSize, len(text)):] {
			if scratch.Bytes = append(scratch.Bytes, text[:min(writeSize, len(text))]...); len(scratch.Bytes) < writeSize {
				continue
			}
			if _, err := w.Write(scratch.Bytes); err != nil {
				return err
			}
			scratch.Bytes = scratch.Bytes[:0]
		}
	}
	scratch.Bytes = append(scratch.Bytes, p.Bytes[offset:]...)
	return writeUnlessEmpty(w, scratch.Bytes)
}

// writeUnlessEmpty spares a socket a system call, and a pipe a wait for a reader that expects nothing more.
func writeUnlessEmpty(w io.Writer, bytes []byte) error {
	if len(bytes) == 0 {
		return nil
	}
	_, err := w.Write(bytes)
	return err
}
