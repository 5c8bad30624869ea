package shard

import "github.com/cairnmq/cairnmq/internal/base/message"

// PageOf is a page of messages, which have positions of some type.
type PageOf[Item, Position any] struct {
	Items []Item
	// Next is nil after the last page. Any other may be short or empty, since the search for a page is bounded.
	Next *Position
	// Scanned is how many messages were looked at.
	Scanned int
}

// pager fills a page from messages that come in the order of their positions.
type pager[Item, Position any] struct {
	PageOf[Item, Position]
	limit              int
	last               Position
	size, scannedBytes int
}

// offer counts a message as scanned, and the caller then adds it to the items if it matches.
// It reports false if the page has ended before that message.
func (p *pager[Item, Position]) offer(m message.Message, at Position, matches bool) bool {
	isFull := len(p.Items) == p.limit || p.size > pageBytes
	if matches && isFull || p.Scanned == searchMessages || p.scannedBytes > searchBytes {
		p.endEarly()
		return false
	}
	if matches {
		p.size += m.Size()
	}
	p.last, p.Scanned, p.scannedBytes = at, p.Scanned+1, p.scannedBytes+m.Size()
	return true
}

// endEarly ends the page after the last position, with more to come.
func (p *pager[Item, Position]) endEarly() { p.Next = new(p.last) }
