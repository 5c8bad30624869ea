package socket

import (
	"container/list"
	"net"
	"sync"
	"time"
)

// handshakeGrace is how long a new connection is safe from being dropped for a newer one.
// So in a rush of clients the later ones wait in the listener's backlog, and each gets an answer.
const handshakeGrace = time.Second

// withLink is the descriptors of a client on the node that relays it.
const withLink = 2

// Shares divides the file descriptors that sockets may take.
type Shares struct {
	// Clients is the most that clients take once they have logged in.
	Clients int
	// Management is kept from clients, for requests to the management API that have logged in.
	Management int
	// Waiting is kept from both, so that a newcomer can always be heard, and told why it is refused.
	Waiting int
	// Relaying counts a new connection twice, so that the link which may take it to another node needs no wait.
	Relaying bool
	// Relays, unless 0, is the most clients that there is memory to relay.
	Relays int
}

func (s Shares) total() int { return s.Clients + s.Management + s.Waiting }

// Quota keeps the sockets of a process within their shares, so that none takes a descriptor that the store needs.
//
// Each accepted connection is a Slot, and starts out waiting. Its protocol admits it after the login, which
// fails if that share is full, and dismisses it when only the close is left. Waiting connections may use whatever
// is free. When nothing is, a newcomer takes the place of the one that has waited longest. So sockets that
// never log in, lie idle between HTTP requests or are slow to hang up push out only each other.
type Quota struct {
	shares Shares
	// arrivals makes newcomers take turns, so that a rush on one listener does not shut the others.
	arrivals sync.Mutex
	// changed wakes the newcomer whose turn it is.
	changed chan struct{}

	mu sync.Mutex
	// used has the descriptors of each class. Their sum is at most shares.total(), except after SetAside.
	used    [classes]int
	waiting list.List // of *Slot, longest first
	refused int64
	// relays counts the clients that have a link to another node.
	relays int
}

// NewQuota returns a Quota with nothing used.
func NewQuota(shares Shares) *Quota { return &Quota{shares: shares, changed: make(chan struct{}, 1)} }

// SetAside takes descriptors from the clients' share, or with a negative number gives them back.
// Clients that have been admitted stay.
func (q *Quota) SetAside(descriptors int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.shares.Clients -= descriptors
}

// Usage is a Quota at one moment.
type Usage struct {
	// Clients and MaxClients are descriptors. A relayed client takes two on the node that relays it.
	Clients, MaxClients int
	// Refused counts the logins and requests that found their share full.
	Refused int64
}

// Usage returns how much is taken now.
func (q *Quota) Usage() Usage {
	q.mu.Lock()
	defer q.mu.Unlock()
	return Usage{q.used[client], q.shares.Clients, q.refused}
}

// Listen returns a listener whose connections are Slots. While it waits
// for room it holds one socket, which the caller must have allowed for.
func (q *Quota) Listen(l net.Listener) net.Listener { return countedListener{l, q} }

type countedListener struct {
	net.Listener
	quota *Quota
}

func (l countedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if l.quota.shares.Relaying {
		return l.quota.add(&Slot{Conn: conn}, withLink), nil
	}
	return l.quota.add(&Slot{Conn: conn}, 1), nil
}

// Adopt counts a client that another node has relayed. If the connection
// has a method ManagementOnly, that passes on what its Slot on that node says.
func (q *Quota) Adopt(conn net.Conn) *Slot {
	relayed, ok := conn.(interface{ ManagementOnly() bool })
	return q.add(&Slot{Conn: conn, managementOnly: ok && relayed.ManagementOnly()}, 1)
}

// add returns once there is room, which takes handshakeGrace at most after the newcomers ahead.
func (q *Quota) add(s *Slot, descriptors int) *Slot {
	q.arrivals.Lock()
	defer q.arrivals.Unlock()
	for {
		q.mu.Lock()
		if q.used[waiting]+q.used[client]+q.used[management]+descriptors <= q.shares.total() {
			s.quota, s.arrived = q, time.Now()
			s.moveLocked(waiting, descriptors)
			q.mu.Unlock()
			return s
		}
		oldest, patience := q.condemnLocked()
		q.mu.Unlock()
		if oldest != nil {
			_ = oldest.Close() // its protocol learns of that from its next read
			continue
		}
		select {
		case <-q.changed:
		case <-time.After(patience):
		}
	}
}

// condemnLocked picks the waiting connection to drop, or else says when to ask again.
func (q *Quota) condemnLocked() (oldest *Slot, patience time.Duration) {
	if q.waiting.Len() == 0 {
		return nil, handshakeGrace
	}
	oldest = q.waiting.Front().Value.(*Slot)
	if left := handshakeGrace - time.Since(oldest.arrived); left > 0 {
		return nil, left
	}
	oldest.condemned = true
	return oldest, 0
}
