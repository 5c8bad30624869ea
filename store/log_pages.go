package store

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/cairnmq/cairnmq/internal/base/message"
)

// page is consecutive messages of one partition and segment. A new one is stored
// as one record; one that was read may span several.
type page struct {
	partition      int
	segment, first uint64
	messages       []message.Message
	size           int // in memory

	// These are for the committer, which reads a sealed page outside the gate.
	times  []int64
	filled int64
	epoch  Epoch
}

func (pg *page) end() uint64 { return pg.first + uint64(len(pg.messages)) }

func (pg *page) has(offset uint64) bool { return pg.first <= offset && offset < pg.end() }

type pageImage struct {
	log *Log
	*page
}

func (s *Store) writePage(image pageImage) {
	size, previous := numberSize(uint64(image.filled)), int64(0)
	for i, m := range image.messages {
		size += numberSize(uint64(image.times[i]-previous)) + numberSize(uint64(m.Size())) + m.Size()
		previous = image.times[i]
	}
	value := s.reserve(image.log.pageKey(image.segment, image.partition, image.first), size)
	value, previous = binary.AppendUvarint(value, uint64(image.filled)), 0
	for i, m := range image.messages {
		value = appendText(binary.AppendUvarint(value, uint64(image.times[i]-previous)), m.Record())
		previous = image.times[i]
	}
}

// decodePage visits the messages that writePage stored.
func decodePage(value []byte, visit func(m message.Message, time int64)) (filled int64, err error) {
	d := decoder{rest: string(value)}
	filled = int64(d.number())
	for time := int64(0); d.more(); {
		time += int64(d.number())
		m, err := message.FromRecord(d.text())
		if err != nil {
			return 0, err
		}
		visit(m, time)
	}
	return filled, d.err
}

// pageCache is the readable pages that are in memory, for all readers. What was
// just written and what was read back have a pool each, so that a reader far
// behind cannot push out what those at the tail are about to need.
type pageCache struct{ tailPool, coldPool pool }

// pool is pages in the order that they came in.
type pool struct {
	pages []*page
	size  int64
}

func (l *Log) admit(p *pool, pg *page) {
	p.pages, p.size = append(p.pages, pg), p.size+int64(pg.size)
	l.store.shares.Messages.Charge(int64(pg.size))
}

func (l *Log) evictOldest(p *pool) *page {
	pg := p.pages[0]
	p.pages[0], p.pages, p.size = nil, p.pages[1:], p.size-int64(pg.size)
	l.store.shares.Messages.Refund(int64(pg.size))
	return pg
}

// after returns the index of the first of some sorted pages that begins after an offset.
func after(pages []*page, offset uint64) int {
	return sort.Search(len(pages), func(i int) bool { return pages[i].first > offset })
}

func (l *Log) keepTail(pg *page) {
	p := &l.partitions[pg.partition]
	p.tail = append(p.tail, pg)
	l.admit(&l.tailPool, pg)
}

func (l *Log) keepCold(pg *page) {
	p := &l.partitions[pg.partition]
	p.cold = slices.Insert(p.cold, after(p.cold, pg.first), pg)
	l.admit(&l.coldPool, pg)
}

// From returns some messages from a readable offset on, or none if that one is not in memory.
func (l *Log) From(partition int, offset uint64) []message.Message {
	p := &l.partitions[partition]
	for _, pages := range [...][]*page{p.tail, p.cold} {
		if i := after(pages, offset) - 1; i >= 0 && pages[i].has(offset) {
			// What was read back may go further: Pebble shows a commit before it is synced.
			pg := pages[i]
			return pg.messages[offset-pg.first : min(pg.end(), p.readable)-pg.first]
		}
	}
	return nil
}

// Tidy holds the pools to their shares of the paging budget, and returns the memory that they take.
func (l *Log) Tidy() int {
	budget := l.store.PagingBudget()
	// What was read back gives way before the store is over its budget, which would cost every stream its tail.
	spare := budget*3/4 - (l.store.Resident() - l.coldPool.size)
	l.Evict(budget/4, min(budget/4, max(spare, budget/16)))
	return int(l.tailPool.size + l.coldPool.size)
}

// Evict leaves at most so many bytes in each pool.
func (l *Log) Evict(tail, cold int64) {
	for l.tailPool.size > tail {
		p := &l.partitions[l.evictOldest(&l.tailPool).partition]
		p.tail[0], p.tail = nil, p.tail[1:]
	}
	for l.coldPool.size > cold {
		pg := l.evictOldest(&l.coldPool)
		p := &l.partitions[pg.partition]
		i := slices.Index(p.cold, pg)
		p.cold = slices.Delete(p.cold, i, i+1)
	}
}
