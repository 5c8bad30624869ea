package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

// A partition has no holes, so where pages are lost, the messages before them move up to close the
// hole, and the newest keep their offsets. A reader that remembers an offset by itself may then be
// given some messages again. If the very last pages are lost, nothing shows it, and their offsets
// are given to new messages.

// mendedPartition is the offsets of a partition as they were found.
type mendedPartition struct {
	begun       bool
	first, next uint64
	holes       [][2]uint64
}

// reach notes that the partition goes on at an offset.
func (p *mendedPartition) reach(offset uint64) {
	if !p.begun {
		p.begun, p.first = true, offset
	} else if offset > p.next {
		p.holes = append(p.holes, [2]uint64{p.next, offset})
	}
	p.next = max(p.next, offset)
}

// moved returns the new offset of the first message that was at or after an old one.
func (p *mendedPartition) moved(offset uint64) uint64 {
	moved := offset
	for _, hole := range p.holes {
		moved += hole[1] - min(max(hole[0], offset), hole[1])
	}
	return min(moved, p.next)
}

type logMender struct {
	*mender
	log        *Log
	partitions []mendedPartition
	// segments are those that have a record or a page, by number.
	segments map[uint64]*segment
}

func placeOfPage(key []byte) (segment uint64, partition int, first uint64) {
	place := key[ownerKeySize:]
	return binary.BigEndian.Uint64(place), int(binary.BigEndian.Uint16(place[8:])), binary.BigEndian.Uint64(place[10:])
}

func (m *mender) mendLog(id uint64, partitions int, tally *Tally) error {
	lm := &logMender{m, &Log{id: id}, make([]mendedPartition, partitions), map[uint64]*segment{}}
	err := m.scanPrefix(idKey(kindSegment, id), func(key, value []byte) error {
		d := decoder{rest: string(value)}
		found := decodeSegment(key, &d)
		lm.segments[found.number] = &found
		return d.err
	})
	err = errors.Join(err, m.scanPrefix(idKey(kindLogPage, id), func(key, _ []byte) error {
		if number, _, _ := placeOfPage(key); lm.segments[number] == nil {
			lm.segments[number] = &segment{number: number}
		}
		return nil
	}))
	numbers := slices.Sorted(maps.Keys(lm.segments))
	for _, number := range numbers {
		err = errors.Join(err, lm.measure(lm.segments[number], tally))
	}
	for _, p := range lm.partitions {
		tally.Counted += int64(p.next - p.first)
	}
	if err != nil || !m.damaged {
		return err
	}
	for _, p := range lm.partitions {
		lm.log.partitions = append(lm.log.partitions, partition{next: p.moved(p.first)})
	}
	for _, number := range numbers {
		err = errors.Join(err, lm.rewrite(lm.segments[number]))
	}
	return errors.Join(err, lm.moveBookmarks())
}

// measure finds the holes.
func (lm *logMender) measure(s *segment, tally *Tally) error {
	for p, offset := range s.offsets {
		lm.partitions[p].reach(offset)
	}
	return lm.scanPrefix(lm.log.segmentKey(kindLogPage, s.number), func(key, value []byte) error {
		_, number, first := placeOfPage(key)
		p := &lm.partitions[number]
		p.reach(first)
		_, err := decodePage(value, func(_ message.Message, time int64) {
			p.next, tally.Saved = p.next+1, tally.Saved+1
			s.opened = cmp.Or(s.opened, time)
		})
		return err
	})
}

// rewrite stores a segment's record and its pages, with their new offsets and running totals.
func (lm *logMender) rewrite(s *segment) error {
	l := lm.log
	s.newestEarlier, s.writtenEarlier, s.offsets = l.newest, l.written, nil
	for p := range l.partitions {
		s.offsets, l.partitions[p].filled = append(s.offsets, l.partitions[p].next), 0
	}
	if err := lm.Put(l.segmentKey(kindSegment, s.number), s.appendRecord(nil)); err != nil {
		return err
	}
	prefix, cleared := l.segmentKey(kindLogPage, s.number), false
	return lm.scanPrefix(prefix, func(key, value []byte) error {
		// A page may move onto the key of a later one, so all the old keys go first.
		if !cleared {
			cleared = true
			if err := lm.DeleteRange(prefix, kv.AfterPrefix(prefix)); err != nil {
				return err
			}
		}
		_, number, _ := placeOfPage(key)
		p := &l.partitions[number]
		moved := l.pageKey(s.number, number, p.next)
		_, err := decodePage(value, func(m message.Message, time int64) {
			p.next, p.filled = p.next+1, p.filled+int64(m.Size())
			l.written, l.newest = l.written+int64(m.Size()), max(l.newest, time)
		})
		_, skipped := binary.Uvarint(value)
		return errors.Join(err, lm.Put(moved, append(appendNumbers(nil, uint64(p.filled)), value[skipped:]...)))
	})
}

// moveBookmarks counts on the owner of a Log to keep in each bookmark one number of its own, then an offset for each partition.
func (lm *logMender) moveBookmarks() error {
	return lm.scanPrefix(idKey(kindBookmark, lm.log.id), func(key, value []byte) error {
		d := decoder{rest: string(value)}
		numbers := d.numbers()
		if len(numbers) != 1+len(lm.partitions) {
			return lm.Delete(key) // so much is lost that not all partitions are known
		}
		offsets := numbers[1:]
		for p := range offsets {
			offsets[p] = lm.partitions[p].moved(offsets[p])
		}
		return errors.Join(d.err, lm.Put(key, appendNumbers(nil, numbers...)))
	})
}
