// Package backup is the format of a backup file: a line that names it and the
// store's format, every key and value after its length, a zero, and the SHA-256
// of all that.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"
	"strings"
)

const (
	magic      = "CairnMQ backup of format "
	bufferSize = 256 << 10
)

var (
	errNotBackup = errors.New("it is not a CairnMQ backup")
	errCutShort  = errors.New("the backup is cut short")
	errDamaged   = errors.New("the backup is damaged")
)

// Visitor is lent a record.
type Visitor = func(key, value []byte) error

// Write writes the records that scan gives its visitor. No key is empty.
func Write(w io.Writer, format string, scan func(Visitor) error) error {
	sum := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, sum), bufferSize)
	// The buffer keeps its first error, for the calls that follow.
	_, _ = out.WriteString(magic + format + "\n")
	err := scan(func(key, value []byte) (err error) {
		for _, field := range [][]byte{key, value} {
			_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(field))))
			_, err = out.Write(field)
		}
		return err
	})
	if err != nil {
		return err
	}
	_ = out.WriteByte(0)
	if err := out.Flush(); err != nil {
		return err
	}
	_, err = w.Write(sum.Sum(nil))
	return err
}

// Reader reads a backup.
type Reader struct {
	// Format is that of the store that it was taken from.
	Format string

	in  *bufio.Reader
	sum hash.Hash
}

// NewReader reads the first line.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(from, bufferSize), sum: sha256.New()}
	line, err := r.in.ReadSlice('\n')
	format, isBackup := strings.CutPrefix(strings.TrimSuffix(string(line), "\n"), magic)
	if err != nil && err != io.EOF && !errors.Is(err, bufio.ErrBufferFull) {
		return nil, err
	} else if err != nil || !isBackup {
		return nil, errNotBackup
	}
	r.Format = format
	r.sum.Write(line)
	return r, nil
}

// Each visits the records. Only if it returns nil were they all there, and unchanged.
func (r *Reader) Each(visit Visitor) error {
	var key, value bytes.Buffer
	for {
		if err := r.readField(&key); err != nil {
			return err
		}
		if key.Len() == 0 {
			return r.checkSum()
		}
		if err := r.readField(&value); err != nil {
			return err
		}
		if err := visit(key.Bytes(), value.Bytes()); err != nil {
			return err
		}
	}
}

// readField grows its buffer as bytes come, since a damaged length may be huge.
func (r *Reader) readField(into *bytes.Buffer) error {
	const maxField = 1 << 30
	into.Reset()
	length, err := binary.ReadUvarint(r.in)
	if length > maxField {
		return errDamaged
	}
	if err == nil {
		_, err = io.CopyN(into, r.in, int64(length))
	}
	r.sum.Write(binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), length))
	r.sum.Write(into.Bytes())
	return explain(err)
}

func (r *Reader) checkSum() error {
	var stored [sha256.Size]byte
	if _, err := io.ReadFull(r.in, stored[:]); err != nil {
		return explain(err)
	}
	if _, err := r.in.ReadByte(); err == nil || !bytes.Equal(stored[:], r.sum.Sum(nil)) {
		return errDamaged
	}
	return nil
}

func explain(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}
