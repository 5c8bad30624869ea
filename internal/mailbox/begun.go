package mailbox

import "github.com/cairnmq/cairnmq/store"

// After a restart, every message that was in flight waits in the lane again, and
// the lane's delivery mark only says which may have been sent. Two kinds need to
// be known exactly:
//
//   - A message that expires. Once it is sent its delivery must be completed,
//     however late, and until then it must not be delivered late.
//   - A shared one at QoS 2. Once it is sent no other member may get it, and
//     until then another must, if the session ends.
//
// So their terms are marked as begun. At QoS 2 the message is sent only when the
// mark is on disk. At QoS 1 it does not wait: all that a lost mark can do is let a
// message expire that has been sent once.
//
// Invariant: the marked messages are the first of the lane. A restart can
// therefore take them all from its head before it lets any expire, and need read
// no further than the first that is not marked.

// begunMarks is the state of marking in this run of the broker.
type begunMarks struct {
	// marking is set once a message has needed a mark. All are marked from then on.
	marking bool
	// resuming is set while the lane may have marked messages that would expire.
	resuming bool
	awaited  store.Epoch
}

func (m *Mailbox) needsMark(t terms, ref store.Ref) bool {
	return m.durable && (t.qos > 0 && ref.Deadline != store.Never || t.qos == 2 && t.shared)
}

// markBegun marks a message that has just been taken, and with the first all that are ahead of it.
func (m *Mailbox) markBegun(ref store.Ref) {
	if !m.marking {
		m.marking = true
		for _, f := range m.byID {
			if !f.released {
				m.markBegun(f.ref)
			}
		}
	}
	m.lane.SetAttempts(ref, ref.Attempts()|begunBit)
}

// awaitCommit has the owner woken when the open epoch is on disk, and returns that.
func (m *Mailbox) awaitCommit() store.Epoch {
	if epoch := m.store.Epoch(); epoch != m.awaited {
		m.awaited = epoch
		m.store.Notify(epoch, m.owner)
	}
	return m.awaited
}

// takeBegun lines the head of the lane up to be sent again, if an earlier run has marked it.
func (m *Mailbox) takeBegun(head store.Ref) (taken bool) {
	if !termsOf(head).begun || m.byID[packetIDOf(head.Sequence())] != nil {
		m.resuming = false
		return false
	}
	m.lane.Take(head)
	m.joinLine(newFlight(head, true))
	return true
}

// expiryTime returns the time up to which the lane's reads may expire messages, which they do without a look at the marks.
func (m *Mailbox) expiryTime(now int64) int64 {
	if m.resuming {
		return -1
	}
	return now
}
