package mailbox

import (
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/message"
	"github.com/cairnmq/cairnmq/store"
)

// slice is how many messages one Advance takes from the lane.
const slice = 4096

// terms is what was decided when a message came. The lane keeps them in place
// of a count of attempts, and the commonest as 0, which takes no room on disk.
type terms struct {
	qos            byte
	retain, shared bool
}

const qosBits, retainBit, sharedBit = 3, 4, 8

func (t terms) pack() uint32 {
	packed := uint32(t.qos ^ 1)
	if t.retain {
		packed |= retainBit
	}
	if t.shared {
		packed |= sharedBit
	}
	return packed
}

func termsOf(ref store.Ref) terms {
	packed := ref.Attempts()
	return terms{byte(packed&qosBits) ^ 1, packed&retainBit != 0, packed&sharedBit != 0}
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
func (m *Mailbox) Detach() { m.sink, m.superseded = nil, nil }

// Resume says that the sink has room again.
func (m *Mailbox) Resume() { m.stalled = false }

func (m *Mailbox) send(body message.Message, deadline int64, t terms, packetID uint16, now int64, manner Manner) Verdict {
	d := Delivery{body, t.qos, packetID, t.retain, manner, -1, m.identifiers(body.FullKey(), t.shared)}
	if deadline != store.Never {
		d.Expiry = time.Duration(max(deadline-now, 0))
	}
	m.unflushed = true
	return m.sink.Deliver(d)
}

// dispatch sends a message of the lane, and reports false if the sink has no room. It settles one that needs no ack.
func (m *Mailbox) dispatch(body message.Message, f *flight, manner Manner, now int64, take bool) bool {
	t := termsOf(f.ref)
	verdict := m.send(body, f.ref.Deadline, t, f.id, now, manner)
	if m.stalled = verdict == NoRoom; m.stalled {
		return false
	}
	if take {
		m.lane.Take(f.ref)
	}
	switch {
	case verdict == TooLarge:
		m.totals.Missed++
		m.giveUp(f.ref, manner == Again)
	case t.qos == 0:
		m.totals.DeliveredAutoAck++
		m.lane.Settle(f.ref)
	default:
		if m.totals.Delivered++; manner == Again {
			m.totals.Redelivered++
		}
		f.counted, m.counted = true, m.counted+1
		m.launch(f)
	}
	return true
}

// giveUp settles a taken message that the client will not get, or not again.
func (m *Mailbox) giveUp(ref store.Ref, maybeSent bool) {
	id, qos := packetIDOf(ref.Sequence()), termsOf(ref).qos
	if f := m.byID[id]; f != nil && f.ref == ref {
		m.land(f)
	}
	if m.lane.Settle(ref); maybeSent && qos == 2 {
		m.reclaim(id)
	}
}

func (m *Mailbox) willing() bool { return m.sink != nil && !m.stalled && m.counted < m.window }

// nextToResend returns false if there is none, or it has to be read first.
func (m *Mailbox) nextToResend() (*flight, message.Message, bool) {
	for ; len(m.resend) > 0; m.resend = m.resend[1:] {
		if f := m.resend[0]; m.byID[f.id] == f && !f.released {
			body, ok := m.lane.Message(f.ref)
			return f, body, ok
		}
	}
	m.resend = nil
	return nil, message.Message{}, false
}

func (m *Mailbox) deliver(now int64) {
	for m.willing() {
		f, body, ok := m.nextToResend()
		if !ok || !m.dispatch(body, f, Again, now, false) {
			break
		}
		m.resend = m.resend[1:]
	}
	taken := 0
	for ; taken < slice && m.lane.Count() > 0 && m.takeHead(now); taken++ {
	}
	if m.cutShort = m.cutShort || taken == slice; taken > 0 {
		m.lane.ReadAhead()
	}
}

// takeHead delivers or drops the first waiting message, and reports false if it cannot now.
func (m *Mailbox) takeHead(now int64) bool {
	willing := m.willing() && len(m.resend) == 0
	if !willing && !m.lane.HeadExpired(now) {
		return false
	}
	body, ref, ok := m.lane.Head()
	if !ok {
		return false
	}
	if ref.Deadline <= now {
		m.totals.Dropped.Expired++
		m.lane.Take(ref)
		m.giveUp(ref, ref.MaybeDelivered())
		return true
	}
	// Until its commit, a crash could give the message's place, and so its id, to another.
	id, qos := packetIDOf(ref.Sequence()), termsOf(ref).qos
	if !willing || qos > 0 && m.byID[id] != nil || qos == 2 && m.durable && !m.lane.IsStored(ref) || !m.lane.MayDeliver() {
		return false
	}
	manner := Queued
	if ref.MaybeDelivered() {
		manner = Again
	}
	return m.dispatch(body, &flight{id: id, ref: ref}, manner, now, true)
}

// TakeShared empties some of a mailbox that has ended. It returns what other
// members of its shared subscriptions should get instead: all but what may have
// been sent at QoS 2. Unless it is done, call it again after a read.
func (m *Mailbox) TakeShared(now int64) (shared []store.Entry, done bool) {
	for count, size := 0, 0; count < slice && size < 1<<20 && m.Backlog() > 0; count++ {
		f, body, ok := m.nextToResend()
		var ref store.Ref
		if f != nil {
			ref = f.ref
		} else {
			body, ref, ok = m.lane.Head()
		}
		if !ok {
			break
		}
		maybeSent := f != nil || ref.MaybeDelivered()
		if t := termsOf(ref); t.shared && ref.Deadline > now && (t.qos < 2 || !maybeSent) {
			shared, size = append(shared, store.Entry{Message: body, Deadline: ref.Deadline}), size+body.Size()
		}
		if f == nil {
			m.lane.Take(ref)
		}
		m.giveUp(ref, false)
	}
	return shared, m.Backlog() == 0
}
