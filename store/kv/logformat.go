package kv

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
)

// Pebble's write-ahead logs and its manifest share a format. A file is a series of blocks of
// 32 KiB. A record is cut into fragments so that none crosses the end of a block, and zeros fill
// what is left of a block when a header would not fit. A fragment is
//
//	checksum (4)  length (2)  type (1)  [ log number (4)  [ sync offset (8) ] ]  payload
//
// The type says which part of a record this is, and which of the three headers it has. The log
// number tells a log's fragments from those of the older log whose file it reuses.
//
// Pebble's own reader stops at the first bad fragment. This one goes on, since what follows
// shows whether a crash cut the file off there, and is worth saving if not.
const (
	logBlockSize = 32 << 10

	plainHeader, numberedHeader, stampedHeader = 7, 11, 19
	// A log that was closed ends in a numbered header that has no payload, and the next log's number.
	trailerSize, trailerType = numberedHeader, 5
)

// The parts of a record, in the order of their types.
const (
	wholeRecord = iota
	firstFragment
	middleFragment
	lastFragment
	fragmentParts
)

var (
	headerSizes = [...]int{plainHeader, numberedHeader, stampedHeader}
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

// maskChecksum turns a CRC into the form that Pebble stores.
func maskChecksum(sum uint32) uint32 { return bits.RotateLeft32(sum, 17) + 0xa282ead8 }

// logContent is a write-ahead log, or with the number 0 a manifest.
type logContent struct {
	bytes  []byte
	number uint32
}

// fragment is the bytes in [start, end) of a log. If they are not sound, it has nothing else.
type fragment struct {
	start, end int
	sound      bool
	part       int
	payload    []byte
	// stamp is the sync offset, or 0 if the header has none.
	stamp uint64
}

// headerSizeAt returns the size of the header at an offset, or 0 if this log can have no such header.
func (l logContent) headerSizeAt(at int) int {
	rest := l.bytes[at:]
	if len(rest) < plainHeader || rest[6] == 0 || int(rest[6]) > fragmentParts*len(headerSizes) {
		return 0
	}
	size := headerSizes[(rest[6]-1)/fragmentParts]
	if size == plainHeader && l.number == 0 || size > plainHeader && len(rest) >= size && binary.LittleEndian.Uint32(rest[7:]) == l.number {
		return size
	}
	return 0
}

// lengthAt returns the length of the payload, as the header at an offset gives it.
func (l logContent) lengthAt(at int) int {
	if at+plainHeader > len(l.bytes) {
		return 0
	}
	return int(binary.LittleEndian.Uint16(l.bytes[at+4:]))
}

func (l logContent) blockEnd(at int) int { return min(at-at%logBlockSize+logBlockSize, len(l.bytes)) }

func (l logContent) fragmentAt(at int) fragment {
	header := l.headerSizeAt(at)
	end := at + header + l.lengthAt(at)
	if header == 0 || end > l.blockEnd(at) || maskChecksum(crc32.Checksum(l.bytes[at+6:end], castagnoli)) != binary.LittleEndian.Uint32(l.bytes[at:]) {
		return fragment{start: at}
	}
	f := fragment{start: at, end: end, sound: true, part: int(l.bytes[at+6]-1) % fragmentParts, payload: l.bytes[at+header : end]}
	if header == stampedHeader {
		f.stamp = binary.LittleEndian.Uint64(l.bytes[at+numberedHeader:])
	}
	return f
}

func (l logContent) hasTrailerAt(at int) bool {
	trailer := binary.LittleEndian.AppendUint32([]byte{6: trailerType}, l.number+1)
	return l.number != 0 && bytes.HasPrefix(l.bytes[at:], trailer)
}

// fragments yields all of the log up to its trailer, less the zeros at the ends of blocks.
func (l logContent) fragments(yield func(fragment) bool) {
	header := plainHeader
	for at := 0; at < len(l.bytes) && !l.hasTrailerAt(at); {
		if logBlockSize-at%logBlockSize < header && allZero(l.bytes[at:l.blockEnd(at)]) {
			at = l.blockEnd(at)
			continue
		}
		f := l.fragmentAt(at)
		if f.sound {
			header = f.end - len(f.payload) - at
		} else {
			f.end = l.resumeAfter(at)
		}
		if !yield(f) {
			return
		}
		at = f.end
	}
}

// resumeAfter returns where to go on after a bad fragment: at its end if its length is intact, or
// else at the next block. It does not search byte by byte, since the body of a message could be
// made to look like a fragment, and would then be taken for a commit.
func (l logContent) resumeAfter(at int) int {
	for _, header := range headerSizes {
		if next := at + header + l.lengthAt(at); next < l.blockEnd(at) && l.fragmentAt(next).sound {
			return next
		}
	}
	return l.blockEnd(at)
}

// records yields those whose fragments are all sound.
func (l logContent) records(yield func([]byte) bool) {
	var begun []byte // nil unless a record is under way
	for f := range l.fragments {
		var whole []byte
		switch {
		case !f.sound:
			begun = nil
		case f.part == wholeRecord:
			whole, begun = f.payload, nil
		case f.part == firstFragment:
			begun = append([]byte{}, f.payload...)
		case begun == nil:
		case f.part == middleFragment:
			begun = append(begun, f.payload...)
		default:
			whole, begun = append(begun, f.payload...), nil
		}
		if whole != nil && !yield(whole) {
			return
		}
	}
}

// soundTo returns the offset of the first bad fragment, or else of the trailer or the end.
func (l logContent) soundTo() (offset int) {
	for f := range l.fragments {
		if !f.sound {
			return f.start
		}
		offset = f.end
	}
	if end := l.blockEnd(offset); end-offset < stampedHeader && allZero(l.bytes[offset:end]) {
		return end
	}
	return offset
}

func allZero(content []byte) bool { return len(bytes.TrimLeft(content, "\x00")) == 0 }
