package mailbox

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/cairnmq/cairnmq/store"
)

// At QoS 1 and 2 a message has a packet id for as long as the two sides are talking about it:
//
//	to the client     PUBLISH -> PUBACK                           Acknowledge
//	                  PUBLISH -> PUBREC -> PUBREL -> PUBCOMP      Received, Completed
//	from the client   PUBLISH -> PUBREC -> PUBREL -> PUBCOMP      Receive, Release
//
// QoS 2 is exactly once because the receiver ignores a PUBLISH with an id that it holds, until the
// PUBREL. So two sets of ids must outlast a crash. Without those that we hold, we would route a
// repeat a second time. Without those that we owe a PUBREL, the client would hold an id for good,
// and drop the next message that has it. In this package, to release is to send or get a PUBREL.

// These name the sets of packet ids on disk.
const receivedMark, releasedMark = "received", "released"

// packetIDOf follows from a message's place in the lane, so it is the same after
// a crash with nothing written: the client knows a repeat by it.
func packetIDOf(sequence uint64) uint16 { return uint16(sequence%math.MaxUint16) + 1 }

// flight is a message that was taken from the lane, and that the client has not finished with.
type flight struct {
	id  uint16 // 0 at QoS 0
	ref store.Ref
	// after must be committed before it is sent.
	after     store.Epoch
	maybeSent bool
	// released is set from PUBREC on. The message is then settled, and only the id is kept.
	released bool
	counted  bool // against this connection's window
}

func newFlight(ref store.Ref, maybeSent bool) *flight {
	f := &flight{ref: ref, maybeSent: maybeSent}
	if termsOf(ref).qos > 0 {
		f.id = packetIDOf(ref.Sequence())
	}
	return f
}

type flights struct {
	byID map[uint16]*flight
	// line has, in order, those that this connection has yet to be sent.
	line            []*flight
	window, counted int
}

func (s *flights) track(f *flight) {
	if s.byID == nil {
		s.byID = map[uint16]*flight{}
	}
	s.byID[f.id] = f
}

func (s *flights) untrack(f *flight) {
	delete(s.byID, f.id)
	if f.counted {
		s.counted--
	}
}

func (s *flights) released() (ids []uint16) {
	for id, f := range s.byID {
		if f.released {
			ids = append(ids, id)
		}
	}
	return ids
}

func (s *flights) joinLine(f *flight) {
	s.line = append(s.line, f)
	if f.id != 0 {
		s.track(f)
	}
}

// firstInLine passes over those that the client has answered meanwhile, and returns nil if none is left.
func (s *flights) firstInLine() *flight {
	for ; len(s.line) > 0; s.line = s.line[1:] {
		if f := s.line[0]; f.id == 0 || s.byID[f.id] == f && !f.released {
			return f
		}
	}
	s.line = nil
	return nil
}

// lineUp puts back in line all that an earlier connection has left unanswered.
func (s *flights) lineUp() {
	s.line, s.counted = slices.DeleteFunc(s.line, func(f *flight) bool { return f.id != 0 }), 0
	for _, f := range s.byID {
		f.counted = false
		if !f.released {
			s.line = append(s.line, f)
		}
	}
	slices.SortFunc(s.line, func(a, b *flight) int { return cmp.Compare(a.ref.Sequence(), b.ref.Sequence()) })
}

// Acknowledge handles PUBACK, or with a QoS of 2 a PUBREC that refuses the message.
func (m *Mailbox) Acknowledge(packetID uint16, qos byte) {
	if f := m.byID[packetID]; f != nil && !f.released && termsOf(f.ref).qos == qos {
		m.totals.Acked++
		m.lane.Settle(f.ref)
		m.untrack(f)
	}
}

// Received handles PUBREC. It reports whether to answer PUBREL, which must wait
// for the commit, and whether the id was known.
func (m *Mailbox) Received(packetID uint16) (answer, known bool) {
	f := m.byID[packetID]
	if f == nil {
		// After a restart it may be the id of a message that is about to be sent again.
		return m.Backlog() == 0, false
	}
	if !f.released && termsOf(f.ref).qos == 2 {
		m.totals.Acked++
		m.lane.Settle(f.ref)
		f.ref, f.released, m.releasedChanged = store.Ref{}, true, true
	}
	return f.released, true
}

// Completed handles PUBCOMP.
func (m *Mailbox) Completed(packetID uint16) {
	if f := m.byID[packetID]; f != nil && f.released {
		m.untrack(f)
		m.releasedChanged = true
	}
}

// reclaim tells the client to let go of a packet id that it may hold, or it would take a later message with that id for a repeat.
func (m *Mailbox) reclaim(id uint16) {
	if m.byID[id] != nil {
		return
	}
	m.track(&flight{id: id, released: true})
	m.releasedChanged = true
	if m.sink != nil {
		m.sink.Release(id)
		m.unflushed = true
	}
}

// HasReceived reports whether a QoS 2 publish has the packet id of one that is not yet released, and how many there are.
func (m *Mailbox) HasReceived(packetID uint16) (again bool, open int) {
	_, again = m.received[packetID]
	return again, len(m.received)
}

// Receive records a QoS 2 publish, in the hold of the gate that routes it.
func (m *Mailbox) Receive(packetID uint16) {
	if m.received == nil {
		m.received = map[uint16]struct{}{}
	}
	m.received[packetID], m.receivedChanged = struct{}{}, true
}

// Release lets the client use a packet id again, and reports whether it was in use.
func (m *Mailbox) Release(packetID uint16) bool {
	_, known := m.received[packetID]
	delete(m.received, packetID)
	m.receivedChanged = m.receivedChanged || known
	return known
}

func (m *Mailbox) saveMarks() {
	save := func(name string, ids []uint16) {
		numbers := make([]uint64, len(ids))
		for i, id := range ids {
			numbers[i] = uint64(id)
		}
		m.store.Mark(store.Bookmark{Owner: m.id, Name: name, Numbers: numbers})
	}
	if m.durable && m.receivedChanged {
		save(receivedMark, slices.Collect(maps.Keys(m.received)))
	}
	if m.durable && m.releasedChanged {
		save(releasedMark, m.released())
	}
	m.receivedChanged, m.releasedChanged = false, false
}
