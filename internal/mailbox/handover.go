package mailbox

import (
	"maps"

	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/store"
)

// handoverBytes bounds the messages that one HandOver looks at.
const handoverBytes = 1 << 20

// Handover is a message for another member of the group that it came by.
type Handover struct {
	store.Entry
	From *Subscription
}

// HandingOver reports whether HandOver may have something to do.
func (m *Mailbox) HandingOver() bool {
	return m.formerShares > 0 && m.Backlog() > 0 && (m.handingOver || m.ended)
}

// HandOver removes messages that came by shared subscriptions which the session
// has left, for the caller to post in the same hold of the gate. hasTaker says
// whether the group has a member for them.
//
// A session that goes on keeps what is in flight, and stops at the first message
// that has to stay: a lane can only be taken from its head. One that has ended
// gives up everything, and counts what no other member can have.
//
// If more is true, call it again. The owner is woken after a read that it needs.
func (m *Mailbox) HandOver(now int64, hasTaker func(*Subscription) bool) (passed []Handover, more bool) {
	for count, size := 0, 0; m.HandingOver(); count++ {
		if count >= m.slice() || size >= handoverBytes {
			return passed, true
		}
		body, ref, f, ok := m.nextToHandOver()
		if !ok {
			break
		}
		var from *Subscription
		if t := termsOf(ref); t.qos < 2 || !maybeReceived(ref, f) {
			from = m.groupFor(body, t, hasTaker)
		}
		switch {
		case from == nil && !m.ended:
			m.handingOver = false
			return passed, false
		case ref.Deadline <= now:
			m.totals.Dropped.Expired++
		case from != nil:
			passed = append(passed, Handover{store.Entry{Message: body, Deadline: ref.Deadline}, from})
		default:
			m.totals.Abandoned++
		}
		size += body.Size()
		if f != nil {
			m.line = m.line[1:]
		} else {
			m.lane.Take(ref)
		}
		m.giveUp(ref, false)
	}
	return passed, false
}

// groupFor returns the subscription whose group is to get a message, or nil.
func (m *Mailbox) groupFor(body message.Message, t terms, hasTaker func(*Subscription) bool) *Subscription {
	for s := range m.sharesOf(body, t) {
		if m.Subscription(s.Share, s.Filter) != nil {
			return nil // the session is still a member, or is one again
		}
		if hasTaker(s) {
			return s
		}
	}
	return nil
}

// nextToHandOver returns a message, with its flight if it has been taken. It reports false if there is none, or it has to be read first.
func (m *Mailbox) nextToHandOver() (body message.Message, ref store.Ref, f *flight, ok bool) {
	for {
		if f := m.firstInLine(); f != nil && m.ended {
			body, ok = m.lane.Message(f.ref)
			return body, f.ref, f, ok
		}
		body, ref, ok = m.lane.Head()
		if !ok || !m.takeBegun(ref) {
			m.handingOver = m.lane.Count() > 0
			return body, ref, nil, ok
		}
	}
}

// maybeReceived reports whether the client may have a shared message of QoS 2.
// One with a number would have been marked as begun, and so have a flight.
func maybeReceived(ref store.Ref, f *flight) bool {
	if f != nil {
		return f.maybeSent
	}
	return ref.MaybeDelivered() && termsOf(ref).number == 0
}

// HoldsShared reports whether some of the messages may have come by a shared subscription.
func (m *Mailbox) HoldsShared() bool { return m.shares > 0 && m.Backlog() > 0 }

// End forgets the session's packet ids for good. Its messages stay, for HandOver, until Abandon or Drop.
func (m *Mailbox) End() {
	m.receivedChanged, m.releasedChanged, m.received = true, true, nil
	maps.DeleteFunc(m.byID, func(_ uint16, f *flight) bool { return f.released })
	m.saveMarks()
	m.sink, m.durable, m.ended = nil, false, true
	m.lineUp()
}

// Abandon removes the messages, and counts them as dropped.
func (m *Mailbox) Abandon() {
	m.totals.Abandoned += m.Backlog()
	m.Drop()
}

// Drop removes the messages. It is the last thing that is done with a mailbox.
func (m *Mailbox) Drop() {
	if m.lane != nil {
		m.lane.Drop()
	}
	m.lane, m.flights, m.received = nil, flights{}, nil
	m.chargeDeliveries()
}
