package kv

import (
	"bytes"
	"encoding/binary"
)

// What lies after a log's first bad fragment tells damage from a write that a crash cut off.
// This is the evidence where the sync marks are behind, or absent.

// provesSynced reports whether the fragments after an offset show that it had been synced.
//
// Pebble stamps each fragment with the offset that was synced when it was written, so a stamp past
// the offset is proof. But Pebble leaves out of that sum every write that filled a block, and with
// large commits the stamps fall far behind. A stamp still changes only after a sync, which is
// nearly proof too. The catch is that Pebble lets the writer go on before it updates the stamp:
//
//	sync 1 ends ... the offset is written, with stamp A ... the stamp becomes B ... sync 2 ends, and it becomes C
//
// Here B follows the offset and says nothing about it. Sync 2 began after the offset was written,
// so three different stamps after the offset are proof.
func (l logContent) provesSynced(offset int) bool {
	var stamps []uint64
	for f := range l.search(offset) {
		if len(stamps) == 0 || f.stamp > stamps[len(stamps)-1] {
			stamps = append(stamps, f.stamp)
		}
		if f.stamp > uint64(offset) || len(stamps) == 3 {
			return true
		}
	}
	return false
}

// goesOnAfter reports whether anything of this log lies at or after its first bad fragment. If not, it simply ends there.
func (l logContent) goesOnAfter(offset int) bool {
	for range l.search(offset) {
		return true
	}
	return l.headerSizeAt(offset) != 0 || l.hasOnlyABadHeaderAt(offset)
}

// search yields the sound fragments after an offset, wherever they are. A message's body could be
// made to look like one, so they serve only as evidence: a forged one can at worst refuse a start.
func (l logContent) search(offset int) func(yield func(fragment) bool) {
	number := binary.LittleEndian.AppendUint32(nil, l.number)
	return func(yield func(fragment) bool) {
		for at := offset; at+numberedHeader <= len(l.bytes); {
			skipped := bytes.Index(l.bytes[at+plainHeader:], number)
			if skipped < 0 {
				return
			}
			f := l.fragmentAt(at + skipped)
			if f.sound && !yield(f) {
				return
			}
			at = max(f.end, f.start+1)
		}
	}
}

// hasOnlyABadHeaderAt reports whether a fragment would be sound with another type and this log's number.
func (l logContent) hasOnlyABadHeaderAt(offset int) bool {
	mended := logContent{bytes.Clone(l.bytes[offset:l.blockEnd(offset)]), l.number}
	if len(mended.bytes) < numberedHeader {
		return false
	}
	binary.LittleEndian.PutUint32(mended.bytes[plainHeader:], l.number)
	for kind := range byte(fragmentParts * len(headerSizes)) {
		mended.bytes[6] = kind + 1
		if mended.fragmentAt(0).sound {
			return true
		}
	}
	return false
}
