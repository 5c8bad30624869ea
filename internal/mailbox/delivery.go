package mailbox

import (
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// maxSlice is the most messages that one call takes from the lane, or sends again.
const maxSlice = 4096

// slice is that for this session. It is less where each message has to be compared with many former subscriptions.
func (m *Mailbox) slice() int {
	const formerPerMessage = 16 // comparing so many costs about as much as a delivery
	return max(1, maxSlice/(1+len(m.former)/formerPerMessage))
}

// Attach starts deliveries, of which at most window await an ack at a time.
// All that the session has done so far must be on disk.
func (m *Mailbox) Attach(sink Sink, window int) {
	m.sink, m.window, m.stalled, m.unflushed = sink, window, false, true
	m.lineUp()
	for _, id := range slices.Sorted(slices.Values(m.released())) {
		sink.Release(id)
	}
}

// Detach stops deliveries.
func (m *Mailbox) Detach() { m.sink, m.superseded, m.handingOver = nil, nil, m.formerShares > 0 }

// Resume says that the sink has room again.
func (m *Mailbox) Resume() { m.stalled = false }

func (m *Mailbox) send(d Delivery, deadline, now int64) Verdict {
	d.Expiry = -1
	if deadline != store.Never {
		d.Expiry = time.Duration(max(deadline-now, 0))
	}
	m.unflushed = true
	return m.sink.Deliver(d)
}

// dispatch sends a taken message, and reports false if the sink has no room. It settles one that needs no ack.
func (m *Mailbox) dispatch(body message.Message, f *flight, now int64) bool {
	t := termsOf(f.ref)
	d := Delivery{Message: body, QoS: t.qos, PacketID: f.id, Retain: t.retain, Identifiers: m.identifiers(body, t, f.ref.Sequence())}
	if f.maybeSent {
		d.Manner = Again
	}
	verdict := m.send(d, f.ref.Deadline, now)
	m.stalled = verdict == NoRoom
	switch {
	case m.stalled:
		return false
	case verdict == TooLarge:
		m.totals.Missed++
		m.giveUp(f.ref, f.maybeSent)
	case t.qos == 0:
		m.totals.DeliveredAutoAck++
		m.lane.Settle(f.ref)
	default:
		m.totals.Delivered++
		if f.maybeSent {
			m.totals.Redelivered++
		}
		f.maybeSent, f.counted, m.counted = true, true, m.counted+1
		m.track(f)
	}
	return true
}

// giveUp settles a taken message that the client will not get, or not again.
func (m *Mailbox) giveUp(ref store.Ref, maybeSent bool) {
	id, qos := packetIDOf(ref.Sequence()), termsOf(ref).qos
	if f := m.byID[id]; f != nil && f.ref == ref {
		m.untrack(f)
	}
	m.lane.Settle(ref)
	if maybeSent && qos == 2 && !m.ended {
		m.reclaim(id)
	}
}

func (m *Mailbox) willing() bool { return m.sink != nil && !m.stalled && m.counted < m.window }

func (m *Mailbox) deliver(now int64) {
	m.sendLine(now)
	taken, slice := 0, m.slice()
	for taken < slice && m.lane.Count() > 0 && m.takeHead(now) {
		taken++
	}
	m.cutShort = m.cutShort || taken == slice
	if taken > 0 {
		m.lane.ReadAhead()
		m.sendLine(now)
	}
}

// sendLine sends the messages that were taken earlier, as far as it can.
func (m *Mailbox) sendLine(now int64) {
	left := m.slice()
	for f := m.firstInLine(); f != nil && m.willing() && m.store.IsCommitted(f.after); f = m.firstInLine() {
		if left == 0 {
			m.cutShort = true
			return
		}
		left--
		if !f.maybeSent && f.ref.Deadline <= now {
			m.totals.Dropped.Expired++
			m.giveUp(f.ref, false)
		} else if body, ok := m.lane.Message(f.ref); !ok || !m.dispatch(body, f, now) {
			return
		}
		m.line = m.line[1:]
	}
}

// takeHead delivers, lines up or drops the first waiting message, and reports false if it cannot now.
func (m *Mailbox) takeHead(now int64) bool {
	hasRoom := m.willing() && m.counted+len(m.line) < m.window && m.mayAddFlight()
	if !hasRoom && !m.resuming && !m.lane.HeadExpired(now) {
		return false
	}
	body, ref, ok := m.lane.Head()
	if !ok {
		return false
	}
	if m.takeBegun(ref) {
		return true
	}
	if ref.Deadline <= now {
		m.totals.Dropped.Expired++
		m.lane.Take(ref)
		m.giveUp(ref, ref.MaybeDelivered())
		return true
	}
	t := termsOf(ref)
	marked := m.needsMark(t, ref)
	if !hasRoom || t.qos > 0 && m.byID[packetIDOf(ref.Sequence())] != nil {
		return false // or the message 65,535 places earlier still has its packet id
	}
	// Until its commit, a crash could give the message's place, and so its id, to another,
	// which the client would take for a repeat. One that is marked waits below, for a later commit.
	if t.qos == 2 && m.durable && !marked && !m.lane.IsStored(ref) || !m.lane.MayDeliver() {
		return false
	}
	m.lane.Take(ref)
	f := newFlight(ref, ref.MaybeDelivered())
	if marked || m.marking {
		m.markBegun(ref)
	}
	if marked && t.qos == 2 {
		f.after = m.awaitCommit()
	}
	if len(m.line) > 0 || f.after != 0 || !m.dispatch(body, f, now) {
		m.joinLine(f)
	}
	return true
}
