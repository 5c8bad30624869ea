package store

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sort"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store/kv"
)

const (
	// A page that is read back ends with the record that takes it past coldPageBytes, or past pageLimit.
	coldPageBytes = 128 << 10
	// A LogRead leaves its other wants unread once it has so much.
	logReadBytes = 2 << 20
)

// scanPages visits a partition's records in one segment, from the one that has an offset, or else from the last before that.
func (l *Log) scanPages(segment uint64, partition int, offset uint64, visit func(first uint64, value []byte) (more bool, err error)) error {
	from, to := l.pageKey(segment, partition, 0), l.pageKey(segment, partition+1, 0)
	return l.store.db.ScanFromFloor(l.pageKey(segment, partition, offset), from, to, func(key, value []byte) error {
		more, err := visit(binary.BigEndian.Uint64(key[len(key)-8:]), value)
		if err == nil && !more {
			return kv.ErrStop
		}
		return err
	})
}

// LogRead brings pages in from the disk.
type LogRead struct {
	log   *Log
	wants []want
	// roomy is set if memory was plentiful when the read began.
	roomy bool
}

type want struct {
	partition       int
	segment, offset uint64
	found           *page
}

// NewRead returns a LogRead that wants nothing yet.
func (l *Log) NewRead() *LogRead {
	return &LogRead{log: l, roomy: l.store.Resident() < l.store.PagingBudget()/2}
}

// pageLimit is larger for a lone reader with memory to spare, since each read has a fixed cost.
func (r *LogRead) pageLimit() int {
	if r.roomy && len(r.wants) == 1 {
		return int(max(coldPageBytes, min(4*coldPageBytes, r.log.store.PagingBudget()/64)))
	}
	return coldPageBytes
}

// Want asks for a message from First up to Readable.
func (r *LogRead) Want(partition int, offset uint64) {
	r.wants = append(r.wants, want{partition, r.log.segmentOf(partition, offset), offset, nil})
}

// Run reads from the disk, and needs neither the gate nor the owner's lock.
func (r *LogRead) Run() error {
	for i, size := 0, 0; i < len(r.wants) && size < logReadBytes; i++ {
		w := &r.wants[i]
		if slices.ContainsFunc(r.wants[:i], func(o want) bool { return o.found != nil && o.partition == w.partition && o.found.has(w.offset) }) {
			continue
		}
		pg := &page{partition: w.partition, size: chunkOverhead}
		err := r.log.scanPages(w.segment, w.partition, w.offset, func(first uint64, value []byte) (bool, error) {
			if len(pg.messages) == 0 {
				pg.first = first
			} else if first != pg.end() {
				return false, errMalformed
			}
			var onStack [maxChunkEntries]message.Message
			decoded := onStack[:0]
			_, err := decodePage(value, func(m message.Message, _ int64) {
				decoded, pg.size = append(decoded, m), pg.size+m.Size()+entryOverhead
			})
			pg.messages = append(pg.messages, decoded...)
			return pg.size < r.pageLimit(), err
		})
		if err != nil {
			return err
		}
		w.found, size = pg, size+pg.size
	}
	return nil
}

// Install keeps what was read, unless retention has passed it meanwhile.
func (r *LogRead) Install() error {
	for _, w := range r.wants {
		switch {
		case w.found == nil || r.log.dropped || w.offset < r.log.First(w.partition):
		case w.found.has(w.offset):
			r.log.keepCold(w.found)
		default:
			return fmt.Errorf("offset %d of partition %d is missing", w.offset, w.partition)
		}
	}
	return nil
}

// Search finds in each partition the first message that was appended at or after a time.
type Search struct {
	log       *Log
	time      int64
	segment   uint64
	low, high []uint64
	epoch     Epoch
}

// NewSearch narrows the search to one segment, from memory.
func (l *Log) NewSearch(time int64) *Search {
	i := sort.Search(len(l.segments)-1, func(i int) bool { return l.newestIn(i) >= time })
	s := &Search{l, time, l.segments[i].number, slices.Clone(l.segments[i].offsets), make([]uint64, len(l.partitions)), l.seen}
	for p := range s.high {
		s.high[p] = l.Next(p)
		if i+1 < len(l.segments) {
			s.high[p] = l.segments[i+1].offsets[p]
		}
	}
	if len(l.unsynced) > 0 {
		s.epoch = l.unsynced[len(l.unsynced)-1].epoch
	}
	return s
}

// Run bisects each partition's records on disk. The caller holds neither the gate nor the owner's lock.
func (s *Search) Run() (offsets []uint64, err error) {
	err = s.log.store.Wait(s.epoch)
	for p := range s.low {
		// Invariant: all below low are too early, and the message at high, if there is one, is not.
		for low, high := &s.low[p], &s.high[p]; *low < *high && err == nil; {
			middle, first, early, count := (*low+*high)/2, uint64(0), uint64(0), uint64(0)
			err = s.log.scanPages(s.segment, p, middle, func(from uint64, value []byte) (bool, error) {
				first = from
				_, err := decodePage(value, func(_ message.Message, time int64) {
					count++
					if time < s.time {
						early++
					}
				})
				return false, err
			})
			switch {
			case first+count <= middle: // retention has taken the segment
				*low = *high
			case early == 0:
				*high = first
			case early == count:
				*low = first + count
			default:
				*low, *high = first+early, first+early
			}
		}
	}
	return s.low, err
}
