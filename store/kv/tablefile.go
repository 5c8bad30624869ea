package kv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// keySchema is how Pebble lays out keys in a block, by default and so in every table of a store.
var keySchema = colblk.DefaultKeySchema(pebble.DefaultComparer, 16)

// version is one write of a key, as Pebble stores it. The highest sequence holds.
type version struct {
	key, value []byte
	sequence   uint64
	deleted    bool
}

// rangeDeletion hides the versions in [from, to) that have a lower sequence.
type rangeDeletion struct {
	from, to []byte
	sequence uint64
}

// tableFile reads one of Pebble's tables without a database, a block at a time, so that a bad block costs no other.
type tableFile struct {
	vfs.File
	// reader is nil if the table's own description of itself is damaged, and readerErr then says how.
	reader    *sstable.Reader
	readerErr error
}

// lent keeps a reader from closing the file.
type lent struct{ vfs.File }

func (lent) Close() error { return nil }

func openTableFile(fs vfs.FS, path string) (*tableFile, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	readable, err := sstable.NewSimpleReadable(lent{file})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	t := &tableFile{File: file}
	t.reader, t.readerErr = sstable.NewReader(context.Background(), readable, sstable.ReaderOptions{KeySchemas: sstable.MakeKeySchemas(&keySchema)})
	return t, nil
}

// close has no error to return, since nothing was written.
func (t *tableFile) close() {
	if t.reader != nil {
		_ = t.reader.Close()
	}
	_ = t.Close()
}

func (t *tableFile) rangeDeletions() (all []rangeDeletion, _ error) {
	if t.reader == nil {
		return nil, t.readerErr
	}
	spans, err := t.reader.NewRawRangeDelIter(context.Background(), sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if spans == nil {
		return nil, err
	}
	defer spans.Close()
	span, err := spans.First()
	for ; span != nil; span, err = spans.Next() {
		all = append(all, rangeDeletion{bytes.Clone(span.Start), bytes.Clone(span.End), uint64(span.LargestSeqNum())})
	}
	return all, err
}

func (t *tableFile) checkProperties() error {
	if t.reader == nil {
		return t.readerErr
	}
	_, err := t.reader.ReadPropertiesBlock(context.Background(), nil)
	return err
}

func (t *tableFile) checkFilters() error {
	if t.reader == nil {
		return t.readerErr
	}
	layout, err := t.reader.Layout()
	if err != nil {
		return err
	}
	for _, filter := range layout.Filter {
		if _, err := t.readChecked(filter.Handle); err != nil {
			return err
		}
	}
	return nil
}

// dataBlocks returns where the blocks of records are, by the table's index.
func (t *tableFile) dataBlocks() (blocks []block.Handle, _ error) {
	if t.reader == nil {
		return nil, t.readerErr
	}
	layout, err := t.reader.Layout()
	if err != nil {
		return nil, err
	}
	for _, data := range layout.Data {
		blocks = append(blocks, data.Handle)
	}
	return blocks, nil
}

// findDataBlocks does without the index. The blocks of records come first, one after another,
// and each ends where a zero, for no compression, is followed by the checksum of all before it.
func (t *tableFile) findDataBlocks() (blocks []block.Handle) {
	content, _ := io.ReadAll(t) // what comes before an error is still of use
	var sum uint32
	for start, summed, at := 0, 0, 0; at+block.TrailerLen <= len(content); at++ {
		if content[at] != 0 {
			continue
		}
		sum, summed = crc32.Update(sum, castagnoli, content[summed:at+1]), at+1
		if maskChecksum(sum) != binary.LittleEndian.Uint32(content[at+1:]) {
			continue
		}
		found := block.Handle{Offset: uint64(start), Length: uint64(at - start)}
		if _, err := t.readBlock(found); err != nil {
			break // it is the first block of another kind
		}
		blocks = append(blocks, found)
		start = at + block.TrailerLen
		sum, summed, at = 0, start, start-1
	}
	return blocks
}

var errBadChecksum = errors.New("its checksum is wrong")

// readChecked checks the checksum itself, since Pebble answers a wrong one by trying each bit of the block, for a second.
func (t *tableFile) readChecked(at block.Handle) ([]byte, error) {
	// The decoder needs the alignment that an allocation of a multiple of 8 bytes has.
	content := make([]byte, (at.Length+block.TrailerLen+7)&^7)[:at.Length+block.TrailerLen]
	if _, err := t.ReadAt(content, int64(at.Offset)); err != nil {
		return nil, err
	}
	if maskChecksum(crc32.Checksum(content[:at.Length+1], castagnoli)) != binary.LittleEndian.Uint32(content[at.Length+1:]) {
		return nil, errBadChecksum
	}
	return content[:at.Length], nil
}

func (t *tableFile) readBlock(at block.Handle) (versions []version, err error) {
	content, err := t.readChecked(at)
	if err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil { // which is how the decoder refuses a block
			versions, err = nil, fmt.Errorf("it is not a block of records: %v", cause)
		}
	}()
	var decoder colblk.DataBlockDecoder
	var records colblk.DataBlockIter
	decoder.Init(&keySchema, content)
	records.InitOnce(&keySchema, pebble.DefaultComparer, nil)
	if err := records.Init(&decoder, block.NoTransforms); err != nil {
		return nil, err
	}
	for record := records.First(); record != nil; record = records.Next() {
		versions = append(versions, version{bytes.Clone(record.K.UserKey), record.InPlaceValue(), uint64(record.SeqNum()), !isPut(record.Kind())})
	}
	return versions, nil
}

// isPut tells the two kinds that hold a value from the several that delete one.
func isPut(kind pebble.InternalKeyKind) bool {
	return kind == pebble.InternalKeyKindSet || kind == pebble.InternalKeyKindSetWithDelete
}

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }
