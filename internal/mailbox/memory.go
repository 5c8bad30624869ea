package mailbox

// A mailbox's lane charges the messages. This file charges the share for deliveries with the packet
// ids that are in use, in either direction. Every change is followed by Advance, so the sum is
// worked out there, and Drop gives back what is left.

const (
	flightBytes   = 112 // with its places in the map and the line
	receivedBytes = 8

	// ownFlights is how many messages a session may have in flight although the share is full,
	// so that clients which never ack do not starve the others.
	ownFlights = 16
	// A map never shrinks, so one that has held more than smallMap is dropped when it is empty.
	smallMap = 64
)

// mayAddFlight is false only while the client has something to answer, and that leads to another Advance.
func (m *Mailbox) mayAddFlight() bool { return len(m.byID) < ownFlights || !m.deliveries.Full() }

func (m *Mailbox) chargeDeliveries() {
	count := len(m.byID) + len(m.received)
	m.mostIDs = max(m.mostIDs, count)
	if count == 0 && m.mostIDs > smallMap {
		m.byID, m.received, m.mostIDs = nil, nil, 0
	}
	m.deliveries.Set(int64(len(m.byID)*flightBytes + len(m.received)*receivedBytes))
}
