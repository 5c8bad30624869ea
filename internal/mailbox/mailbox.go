// Package mailbox is the state of one MQTT session: its subscriptions, the
// messages that wait for it, and its exchanges of QoS 1 and 2. Like package
// queue it takes no lock and reads no clock, and a caller changes it with any
// number of calls, then calls Advance once.
package mailbox

import (
	"sync/atomic"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// Limit bounds what waits for a client that is away. Past it, new messages are dropped.
type Limit struct{ Messages, Bytes int64 }

// Mailbox is one session.
type Mailbox struct {
	store   *store.Store
	id      uint64
	durable bool
	owner   store.Waiter
	limit   Limit

	subscriptions
	causes
	// lane is nil until a message has had to wait.
	lane *store.Lane
	flights
	begunMarks
	// received has the packet ids of the client's QoS 2 publishes that it has not released.
	received                         map[uint16]struct{}
	receivedChanged, releasedChanged bool

	sink               Sink // nil while the client is away
	stalled, unflushed bool
	// superseded has the keys that were retained anew during a replay, and is nil outside one.
	superseded map[string]struct{}

	ended bool
	// handingOver is set while the head of the lane may be for a group that the session has left.
	handingOver bool

	// deliveries is charged for the packet ids in use, of which there have been mostIDs since their maps were made.
	deliveries budget.Account
	mostIDs    int

	totals   queue.Totals
	cutShort bool
	load     atomic.Int64
	full     atomic.Bool
}

// New returns a mailbox, which claims its part of what was recovered, if that is
// not nil. The owner is woken whenever a commit lets the mailbox go on.
func New(s *store.Store, id uint64, durable bool, limit Limit, recovered *store.Recovered, owner store.Waiter) *Mailbox {
	m := &Mailbox{store: s, id: id, durable: durable, limit: limit, owner: owner}
	m.deliveries, m.index.topology = s.Shares().Deliveries.Account(), s.Shares().Topology.Account()
	if lanes := recovered.ClaimLanes(id, owner); len(lanes) > 0 {
		m.lane = lanes[0]
		m.resuming = m.lane.NextDeadline() != store.Never
	}
	for _, mark := range recovered.Bookmarks(id) {
		for _, packetID := range mark.Numbers {
			if mark.Name == receivedMark {
				m.Receive(uint16(packetID))
			} else {
				m.track(&flight{id: uint16(packetID), released: true})
			}
		}
	}
	return m
}

// qosOf returns the most that a message can be delivered at. One that did not come by MQTT has 2 if it is persistent.
func qosOf(m message.Message) byte {
	switch marks := m.Marks(); {
	case !m.Persistent():
		return 0
	case marks&message.FromMQTT != 0 && marks&message.ExactlyOnce == 0:
		return 1
	default:
		return 2
	}
}

// DeadlineOf returns when a message that arrives now expires, or store.Never.
func DeadlineOf(m message.Message, now int64) int64 {
	if ttl, _ := m.TTL(); ttl >= 0 { // checked when it was published
		return now + int64(ttl)
	}
	return store.Never
}

// Post takes a message that was routed here: by a shared subscription, or if
// that is nil by the others. It is local if this session published it. Post
// reports whether the message was taken, and whether it will be on disk.
func (m *Mailbox) Post(entry store.Entry, shared *Subscription, local bool, now int64) (taken, stored bool) {
	key := entry.Message.FullKey()
	t, found := m.match(key, shared, local)
	if !found {
		return false, false
	}
	retained := entry.Message.Marks()&message.Retain != 0
	if retained && m.superseded != nil && shared == nil {
		m.superseded[key] = struct{}{}
	}
	t.retain = t.retain && retained
	return m.accept(entry, t, now)
}

// FenceEnd keeps the next message that has to wait here from being sent until the open epoch is committed.
func (m *Mailbox) FenceEnd() {
	if m.ended {
		return
	}
	if m.lane == nil {
		m.lane = m.store.NewLane(store.Series{Owner: m.id}, m.durable, m.owner)
	}
	m.lane.FenceEnd()
}

// BeginReplay precedes the reading of retained messages, and EndReplay follows it.
func (m *Mailbox) BeginReplay() { m.superseded = map[string]struct{}{} }

// EndReplay ends what BeginReplay began.
func (m *Mailbox) EndReplay() { m.superseded = nil }

// PostRetained takes a retained message for a new subscription, unless a newer one has overtaken it.
func (m *Mailbox) PostRetained(entry store.Entry, s *Subscription, now int64) {
	if _, stale := m.superseded[entry.Message.FullKey()]; !stale {
		m.extend(s)
		m.accept(entry, terms{qos: s.QoS, retain: true, replayed: true, number: s.number()}, now)
	}
}

// accept takes a message on terms that have the QoS that was granted.
func (m *Mailbox) accept(entry store.Entry, t terms, now int64) (taken, stored bool) {
	granted := t.qos
	t.qos = min(granted, qosOf(entry.Message))
	switch {
	case m.ended: // and its subscriptions are being removed
		m.totals.Abandoned++
		return false, false
	case m.sink == nil && (granted == 0 || t.qos == 0 && entry.Message.Marks()&message.FromMQTT != 0):
		m.totals.Absent++
		return false, false
	case granted == 0:
		d := Delivery{Message: entry.Message, Retain: t.retain, Manner: Live, Identifiers: m.identifiers(entry.Message, t, liveSequence)}
		if m.send(d, entry.Deadline, now) != Sent {
			m.totals.Missed++
			return false, false
		}
		m.totals.Published++
		m.totals.DeliveredAutoAck++
		return true, false
	case m.lane == nil:
		m.lane = m.store.NewLane(store.Series{Owner: m.id}, m.durable, m.owner)
	case m.sink == nil && m.atLimit():
		m.totals.Dropped.MaxLen++
		return false, false
	}
	m.totals.Published++
	m.lane.Append(entry, t.pack())
	if entry.Deadline == now {
		m.deliver(now - 1) // the one chance of a message with no time to live
	}
	m.publishLoad()
	return true, m.durable && entry.Message.Persistent()
}

func (m *Mailbox) atLimit() bool {
	return m.lane.Count() >= m.limit.Messages || m.lane.Bytes() >= m.limit.Bytes
}

func (m *Mailbox) publishLoad() {
	m.load.Store(m.Backlog())
	m.full.Store(m.atLimit())
}

// Load is Backlog as of the last Post or Advance. Only it and Full may be called at any time.
func (m *Mailbox) Load() int64 { return m.load.Load() }

// Full reports whether the mailbox then held all that it may for a client that is away.
func (m *Mailbox) Full() bool { return m.full.Load() }

// Advance does all that the mailbox's state and the time call for, up to a bound.
func (m *Mailbox) Advance(now int64, effects *queue.Effects) {
	*effects = queue.Effects{Sinks: effects.Sinks, WakeAt: store.Never}
	if m.lane != nil {
		m.cutShort = false
		m.deliver(now)
		m.publishLoad()
		for _, due := range [...]int64{m.lane.NextDeadline(), m.lane.NextEarly()} {
			if due > now { // or else it waits for a read or a commit, which wakes the owner
				effects.WakeAt = min(effects.WakeAt, due)
			}
		}
		effects.Resident = m.lane.Tidy()
		effects.Unfinished = m.cutShort || m.lane.NeedsRead(m.expiryTime(now)) || m.HasSpent()
	}
	m.saveMarks()
	m.chargeDeliveries()
	if m.unflushed && m.sink != nil {
		effects.Sinks = append(effects.Sinks, m.sink)
	}
	m.unflushed = false
}

type read struct {
	*store.Read
	mailbox *Mailbox
}

// StartRead returns the read that the mailbox needs, or nil.
func (m *Mailbox) StartRead(now int64) queue.Read {
	if m.lane != nil {
		if r := m.lane.StartRead(m.expiryTime(now)); r != nil {
			return read{r, m}
		}
	}
	return nil
}

func (r read) Finish(int64) error {
	expired, err := r.Install()
	r.mailbox.totals.Dropped.Expired += int64(len(expired))
	if r.mailbox.durable { // or else it has ended, and must store no more
		for _, sequence := range r.ExpiredMaybeDelivered {
			r.mailbox.reclaim(packetIDOf(sequence))
		}
	}
	return err
}

// Shed frees the memory of the messages that are on disk, has the rest written, and returns what they took.
func (m *Mailbox) Shed() (resident int) {
	if m.lane == nil {
		return 0
	}
	defer m.lane.Shed()
	return m.lane.Tidy()
}

// Backlog returns how many messages wait or await an ack.
func (m *Mailbox) Backlog() int64 {
	if m.lane == nil {
		return 0
	}
	return m.lane.Count() + m.lane.Unsettled()
}

// Unacked returns how many of the Backlog have been sent, and await an ack.
func (m *Mailbox) Unacked() int64 {
	if m.lane == nil {
		return 0
	}
	return m.lane.Unsettled()
}

// Totals returns what the mailbox has done.
func (m *Mailbox) Totals() queue.Totals { return m.totals }

// EndDeliveries records exactly what was delivered, for a clean stop.
func (m *Mailbox) EndDeliveries() {
	if m.lane != nil {
		m.lane.EndDeliveries()
	}
}
