package store

import (
	"encoding/binary"
	"sort"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// A stream is written at its end, read anywhere, and cut at its start. With a range of keys for each
// partition, every commit would overlap all the tables, and retention would need a deletion for each
// partition. So the keys go by segment first, then by partition, then by offset:
//
//	segment 4 [ p0: page page | p1: page ]   segment 5 [ p0: page | p1: page page ]   <- new pages
//	^ retention deletes one range
//
// Memory holds each segment's first offsets and times, which narrows the search for an offset or a
// time to one segment. A page may be read only once its epoch is committed: a crash would otherwise
// give an offset that a reader has seen to another message.

// Log is the partitions of a stream. Messages are only appended, and leave with
// their segment: a stretch of time across all partitions, which is one range of keys.
type Log struct {
	store *Store
	id    uint64
	owner Waiter

	partitions []partition
	// segments are oldest first. Invariant: there is one at least, and the last is open.
	segments []segment
	written  int64 // the bytes of all messages ever appended
	newest   int64 // Invariant: no message has an earlier time than the one before it.

	// unsynced are the pages that no reader may see yet, oldest first. Those from sealed on are in the open epoch.
	unsynced      []*page
	sealed        int
	seen, awaited Epoch
	pageCache

	// These are changes in the open epoch.
	dirty, dropped bool
	newSegments    []segment
	expired        []segment
}

type partition struct {
	// Offsets below readable are on disk, and next is the first that is free.
	readable, next uint64
	lastPage       uint64 // the first offset of the page that was begun last
	filled         int64  // its bytes in the open segment
	open           *page
	tail, cold     []*page
}

// segment is the state of a Log when the segment began. It never changes.
type segment struct {
	number                uint64
	opened, newestEarlier int64
	writtenEarlier        int64
	offsets               []uint64
	epoch                 Epoch
}

// NewLog returns an empty Log. The owner is woken when a commit has made more of it readable.
func (s *Store) NewLog(id uint64, partitions int, owner Waiter, now int64) *Log {
	l := &Log{store: s, id: id, owner: owner, partitions: make([]partition, partitions)}
	l.Roll(now)
	return l
}

func (l *Log) touch() {
	if !l.dirty {
		l.dirty = true
		l.store.touch(l)
	}
}

// Append adds a message to a partition.
func (l *Log) Append(number int, m message.Message, now int64) {
	p := &l.partitions[number]
	if p.open == nil || len(p.open.messages) == maxChunkEntries || p.open.size+m.Size() > maxChunkBytes {
		p.open = &page{partition: number, segment: l.openSegment().number, first: p.next, size: chunkOverhead, epoch: l.store.Epoch()}
		p.lastPage, l.unsynced = p.next, append(l.unsynced, p.open)
		l.touch()
	}
	p.next, p.filled = p.next+1, p.filled+int64(m.Size())
	l.written, l.newest = l.written+int64(m.Size()), max(l.newest, now)
	p.open.messages, p.open.times = append(p.open.messages, m), append(p.open.times, l.newest)
	p.open.size, p.open.filled = p.open.size+m.Size()+entryOverhead, p.filled
	l.store.addPending(m.Size() + entryOverhead)
}

func (l *Log) openSegment() *segment { return &l.segments[len(l.segments)-1] }

// OpenSegment returns the bytes in the newest segment, and when it began.
func (l *Log) OpenSegment() (bytes, opened int64) {
	return l.written - l.openSegment().writtenEarlier, l.openSegment().opened
}

// Roll begins a segment.
func (l *Log) Roll(now int64) {
	begun := segment{0, now, l.newest, l.written, make([]uint64, len(l.partitions)), l.store.Epoch()}
	if len(l.segments) > 0 {
		begun.number = l.openSegment().number + 1
	}
	for i := range l.partitions {
		p := &l.partitions[i]
		begun.offsets[i], p.filled, p.open = p.next, 0, nil
	}
	l.segments, l.newSegments = append(l.segments, begun), append(l.newSegments, begun)
	l.touch()
}

// newestIn returns the time of the last message up to the end of the segment at an index.
func (l *Log) newestIn(index int) int64 {
	if index+1 < len(l.segments) {
		return l.segments[index+1].newestEarlier
	}
	return l.newest
}

// OldestSegment returns the time of the last message in the oldest segment, and whether that is the open one.
func (l *Log) OldestSegment() (newest int64, open bool) { return l.newestIn(0), len(l.segments) == 1 }

// CountOldest returns how many messages are in the segments before the first that fails a test. The test gets
// the time of a segment's last message, the bytes from its start to the end of the Log, and whether it is the open one.
func (l *Log) CountOldest(passes func(newest, bytes int64, open bool) bool) (count int64) {
	kept := 0
	for kept < len(l.segments) && passes(l.newestIn(kept), l.written-l.segments[kept].writtenEarlier, kept == len(l.segments)-1) {
		kept++
	}
	for p := range l.partitions {
		end := l.Next(p)
		if kept < len(l.segments) {
			end = l.segments[kept].offsets[p]
		}
		count += int64(end - l.First(p))
	}
	return count
}

// DropOldest removes a segment that is not the open one. It reports false if that
// is not all readable yet, and the owner is then woken when it is.
func (l *Log) DropOldest() bool {
	oldest, next := l.segments[0], l.segments[1]
	if next.epoch > l.seen {
		l.await(next.epoch)
		return false
	}
	l.expired = append(l.expired, oldest)
	l.segments[0], l.segments = segment{}, l.segments[1:]
	l.touch()
	return true
}

func (l *Log) await(epoch Epoch) {
	if l.awaited != epoch {
		l.awaited = epoch
		l.store.Notify(epoch, l.owner)
	}
}

// Refresh makes readable what has been committed, and calls grown for each page
// of it. Unless it is to keep them, the pages leave memory.
func (l *Log) Refresh(keep bool, grown func(partition int)) {
	l.seen = l.store.LastCommitted()
	for len(l.unsynced) > 0 && l.unsynced[0].epoch <= l.seen {
		pg := l.unsynced[0]
		l.unsynced[0], l.unsynced, l.sealed = nil, l.unsynced[1:], l.sealed-1
		l.partitions[pg.partition].readable, pg.times = pg.end(), nil
		if keep {
			l.keepTail(pg)
		}
		grown(pg.partition)
	}
	if len(l.unsynced) > 0 {
		l.await(l.unsynced[0].epoch)
	}
}

// First returns the lowest offset that a partition still has, or its next if it has none.
func (l *Log) First(partition int) uint64 { return l.segments[0].offsets[partition] }

// Last returns where the run of messages that was written last begins.
func (l *Log) Last(partition int) uint64 { return l.partitions[partition].lastPage }

// Readable returns the offset after the last that is on disk.
func (l *Log) Readable(partition int) uint64 { return l.partitions[partition].readable }

// Next returns the offset that the next message will get.
func (l *Log) Next(partition int) uint64 { return l.partitions[partition].next }

// Bytes returns the size of the messages that the Log has.
func (l *Log) Bytes() int64 { return l.written - l.segments[0].writtenEarlier }

// segmentOf returns the number of the segment that has an offset from First on.
func (l *Log) segmentOf(partition int, offset uint64) uint64 {
	return l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].offsets[partition] > offset })-1].number
}

// Drop deletes the Log, which must not be changed again.
func (l *Log) Drop() {
	l.Evict(0, 0)
	l.unsynced, l.dropped = nil, true
	l.touch()
}

func (l *Log) segmentKey(kind byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(idKey(kind, l.id), number)
}

func (l *Log) pageKey(segment uint64, partition int, offset uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(l.segmentKey(kindLogPage, segment), uint16(partition)), offset)
}

func (l *Log) seal(e *sealedEpoch) {
	e.durable, l.dirty = true, false
	if l.dropped {
		e.deleteRange(idKey(kindSegment, l.id), idKey(kindSegment, l.id+1))
		e.deleteRange(idKey(kindLogPage, l.id), idKey(kindLogPage, l.id+1))
		return
	}
	for _, pg := range l.unsynced[l.sealed:] {
		e.pages, l.partitions[pg.partition].open = append(e.pages, pageImage{l, pg}), nil
	}
	l.sealed = len(l.unsynced)
	for _, s := range l.newSegments {
		e.put(l.segmentKey(kindSegment, s.number), s.appendRecord(nil))
	}
	for _, s := range l.expired {
		e.delete(l.segmentKey(kindSegment, s.number), len(s.offsets))
	}
	if len(l.expired) > 0 {
		e.deleteRange(l.segmentKey(kindLogPage, l.expired[0].number), l.segmentKey(kindLogPage, l.segments[0].number))
	}
	l.newSegments, l.expired = nil, nil
}
