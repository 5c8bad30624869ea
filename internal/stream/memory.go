package stream

import (
	"unsafe"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// A stream charges three shares of memory, beside the pages that its log charges:
//
//	share       for                                           refunded by
//	Topology    a named group, and the offsets returned to it DeleteGroup, and their delivery
//	Clients     a reader, and its cursors if it has no group  forgetIfDone
//	Deliveries  a reader's slots beyond the first few         shrinkSlots, once it is idle
//
// Delete refunds whatever is left.

const (
	mapEntryBytes = 48
	offsetBytes   = int64(unsafe.Sizeof(returned{}))
	slotBytes     = int64(unsafe.Sizeof(slot{})) + 2 // with its place in the free list

	// ownSlots come with a reader: it keeps them while it is idle, and may use them although Deliveries is full.
	ownSlots    = 32
	readerBytes = int64(unsafe.Sizeof(reader{})) + mapEntryBytes + ownSlots*slotBytes

	// fewReturned are kept for a cursor although Topology is full.
	fewReturned = 8
)

type accounts struct{ topology, clients, deliveries budget.Account }

func newAccounts(shares *budget.Shares) accounts {
	return accounts{shares.Topology.Account(), shares.Clients.Account(), shares.Deliveries.Account()}
}

func (a *accounts) refundAll() {
	a.topology.Set(0)
	a.clients.Set(0)
	a.deliveries.Set(0)
}

func (g *group) bytes() int64 {
	return int64(unsafe.Sizeof(*g)) + mapEntryBytes + int64(len(g.name)) + int64(cap(g.cursors))*int64(unsafe.Sizeof(cursor{}))
}

func (r *reader) bytes() int64 {
	if r.group.name == "" {
		return readerBytes + r.group.bytes()
	}
	return readerBytes
}

func (r *reader) extraSlotBytes() int64 { return int64(max(cap(r.slots)-ownSlots, 0)) * slotBytes }

func noMemoryFor(what string, share *budget.Share, remedy string) error {
	return fault.Precondition.Errorf("cannot have another %s: %s take all their %d bytes of memory: %s some, or raise --memory-limit",
		what, share.Name, share.Limit, remedy)
}

// addSlot reports false if the reader would need more memory for it, and may have none.
// It then has deliveries to settle, and the first of those wakes it.
func (s *Stream) addSlot(r *reader) bool {
	if len(r.slots) == cap(r.slots) && len(r.slots) >= ownSlots && s.memory.deliveries.Full() {
		return false
	}
	before := r.extraSlotBytes()
	r.free = append(r.free, uint16(len(r.slots)))
	r.slots = append(r.slots, slot{})
	s.memory.deliveries.Add(r.extraSlotBytes() - before)
	return true
}

func (s *Stream) freeSlot(r *reader, index uint16) {
	r.free, r.outOfSlots = append(r.free, index), false
	// A reader that is catching up often acks all that it has, and would then have to grow its slots again.
	if r.ready.empty() || s.memory.deliveries.Full() {
		s.shrinkSlots(r)
	}
}

// shrinkSlots refunds the slots of a reader that has settled everything.
func (s *Stream) shrinkSlots(r *reader) {
	if r.unsettled() == 0 && cap(r.slots) > ownSlots {
		s.memory.deliveries.Add(-r.extraSlotBytes())
		r.slots, r.free = nil, nil
	}
}

// setReturned is the one place where a cursor's list of returned offsets grows or is dropped.
func (s *Stream) setReturned(c *cursor, offsets []returned) {
	s.memory.topology.Add(int64(cap(offsets)-cap(c.returned)) * offsetBytes)
	c.returned = offsets
}

// rewindIfShort is for a cursor whose deliveries have all been settled or returned. Returned offsets
// outlast their reader, so each of many groups could be left with a whole prefetch of them. When
// memory is short, the cursor goes back to the lowest instead, as it would in a restart.
func (s *Stream) rewindIfShort(g *group, c *cursor) {
	if len(c.returned) > fewReturned && s.memory.topology.Full() {
		c.next = s.peek(g, c)
		s.setReturned(c, nil)
	}
}
