package store

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// ClaimLog hands an owner its Log, or nil if it has none.
func (r *Recovered) ClaimLog(id uint64, owner Waiter) *Log {
	if r == nil || r.logs[id] == nil {
		return nil
	}
	r.logs[id].owner = owner
	return r.logs[id]
}

func (d *decoder) numbers() (all []uint64) {
	for d.more() {
		all = append(all, d.number())
	}
	return all
}

func (s *segment) appendRecord(dst []byte) []byte {
	return appendNumbers(appendNumbers(dst, uint64(s.opened), uint64(s.newestEarlier), uint64(s.writtenEarlier)), s.offsets...)
}

func decodeSegment(key []byte, d *decoder) segment {
	return segment{binary.BigEndian.Uint64(key[ownerKeySize:]), int64(d.number()), int64(d.number()), int64(d.number()), d.numbers(), recoveredEpoch}
}

func (s *Store) recoverLogs(r *Recovered) error {
	r.logs = map[uint64]*Log{}
	err := r.scan(kindSegment, func(key, value []byte) error {
		id, d := binary.BigEndian.Uint64(key[1:]), decoder{rest: string(value)}
		found := decodeSegment(key, &d)
		if r.logs[id] == nil {
			r.logs[id] = &Log{store: s, id: id, partitions: make([]partition, len(found.offsets))}
		}
		r.logs[id].segments = append(r.logs[id].segments, found)
		return d.err
	})
	for _, l := range r.logs {
		err = errors.Join(err, l.recoverEnds())
	}
	return errors.Join(err, s.recoverBookmarks(r))
}

// recoverEnds reads the last record of each partition, which spares every commit a record of where it ends.
func (l *Log) recoverEnds() error {
	open := l.openSegment()
	l.written, l.newest = open.writtenEarlier, open.newestEarlier
	for i := range l.partitions {
		p := &l.partitions[i]
		p.next, p.lastPage = open.offsets[i], max(open.offsets[i], 1)-1
		err := l.scanPages(open.number, i, math.MaxInt64, func(first uint64, value []byte) (_ bool, err error) {
			p.next, p.lastPage = first, first
			p.filled, err = decodePage(value, func(_ message.Message, time int64) { p.next, l.newest = p.next+1, max(l.newest, time) })
			return false, err
		})
		if err != nil {
			return err
		}
		p.readable, l.written = p.next, l.written+p.filled
	}
	return nil
}
