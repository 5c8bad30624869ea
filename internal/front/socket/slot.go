package socket

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

// class is the share of a Quota that a connection counts against.
type class int

const (
	uncounted class = iota
	waiting
	client
	management
	classes
)

// errRelayFull is for a client that another node has relayed on its share for management.
var errRelayFull = errors.New("too many connections: the node that was called has no file descriptors left for clients (ulimit -n), or no memory to relay them")

// Slot is a connection that a Quota counts until it is closed. A nil Slot admits everyone.
type Slot struct {
	net.Conn
	quota   *Quota
	closing sync.Once
	// peeked has been read from the socket, and is yet to be returned by Read.
	peeked []byte
	// client, unless nil, is whom the peer is a proxy for.
	client net.Addr

	// The quota's lock guards the rest.
	class       class
	descriptors int
	arrived     time.Time
	place       *list.Element // in the quota's list, while waiting
	// requests counts those under way that AdmitRequest or AdmitCall has let in. forCalls is set if it is a client only for those.
	requests                            int
	condemned, managementOnly, forCalls bool
}

// SlotOf returns the Slot that a connection is, or has below its TLS, or nil.
func SlotOf(conn net.Conn) *Slot {
	s, _ := belowTLS(conn).(*Slot)
	return s
}

type slotKey struct{}

// WithSlot is for http.Server's ConnContext.
func WithSlot(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, slotKey{}, SlotOf(conn))
}

// SlotIn returns the Slot that an HTTP request came on, or nil.
func SlotIn(ctx context.Context) *Slot {
	s, _ := ctx.Value(slotKey{}).(*Slot)
	return s
}

// locked runs a function under the quota's lock, unless the connection is not counted.
func (s *Slot) locked(change func() error) error {
	if s == nil {
		return nil
	}
	s.quota.mu.Lock()
	defer s.quota.mu.Unlock()
	if s.class == uncounted {
		return nil
	}
	return change()
}

func (s *Slot) moveLocked(to class, descriptors int) {
	q := s.quota
	q.used[s.class] -= s.descriptors
	q.used[to] += descriptors
	if s.class == client && s.descriptors == withLink {
		q.relays--
	}
	if to == client && descriptors == withLink {
		q.relays++
	}
	if s.class == waiting {
		q.waiting.Remove(s.place)
	}
	if to == waiting {
		s.place = q.waiting.PushBack(s)
	}
	s.class, s.descriptors = to, descriptors
	select {
	case q.changed <- struct{}{}:
	default:
	}
}

// fitsLocked reports whether a share has room for so many more. Management may also use what clients leave.
func (s *Slot) fitsLocked(share class, descriptors int) bool {
	used, shares := &s.quota.used, s.quota.shares
	return !s.condemned && used[client]+used[management]+descriptors <= shares.Clients+shares.Management &&
		(share == management || used[client]+descriptors <= shares.Clients)
}

func (s *Slot) refuseLocked() error {
	s.quota.refused++
	return fmt.Errorf("too many connections: the broker's limit of file descriptors (ulimit -n) leaves %d for clients", s.quota.shares.Clients)
}

// Admit counts a connection that has logged in as a client, until it is dismissed or closed.
func (s *Slot) Admit() error {
	return s.locked(func() error {
		s.forCalls = false
		switch {
		case s.class == client:
		case s.managementOnly:
			s.quota.refused++
			return errRelayFull
		case s.fitsLocked(client, 1):
			s.moveLocked(client, 1)
		default:
			return s.refuseLocked()
		}
		return nil
	})
}

// Admitted reports whether Admit has counted the connection as a client.
func (s *Slot) Admitted() (admitted bool) {
	_ = s.locked(func() error {
		admitted = s.class == client
		return nil
	})
	return admitted
}

// AdmitRequest keeps the connection of a management request that has logged in, until its context ends.
func (s *Slot) AdmitRequest(request context.Context) error { return s.admitDuring(request, management) }

// AdmitCall is AdmitRequest on the clients' share, for a call whose login another node checks.
func (s *Slot) AdmitCall(call context.Context) error { return s.admitDuring(call, client) }

func (s *Slot) admitDuring(request context.Context, share class) error {
	return s.locked(func() error {
		if s.class == waiting {
			if !s.fitsLocked(share, 1) {
				return s.refuseLocked()
			}
			s.moveLocked(share, 1)
			s.forCalls = share == client
		}
		s.requests++
		context.AfterFunc(request, s.endRequest)
		return nil
	})
}

func (s *Slot) endRequest() {
	_ = s.locked(func() error {
		s.requests--
		if s.requests == 0 && (s.class == management || s.class == client && s.forCalls) {
			s.moveLocked(waiting, 1)
		}
		return nil
	})
}

// AdmitRelay is for a Quota that is Relaying. It counts a connection, and its link to the leader.
//
// This node sees no login, nor under TLS what a request is for. So when the clients' share is full, a connection
// that may be for the management API is admitted as ManagementOnly, and the leader then refuses it any other use.
func (s *Slot) AdmitRelay(mayManage bool) error {
	return s.locked(func() error {
		relays := s.quota.shares.Relays
		hasMemory := relays == 0 || s.quota.relays < relays
		switch {
		case hasMemory && s.fitsLocked(client, withLink):
			s.moveLocked(client, withLink)
		case mayManage && s.fitsLocked(management, withLink):
			s.managementOnly = true
			s.moveLocked(management, withLink)
		case !hasMemory:
			s.quota.refused++
			return fmt.Errorf("too many connections: this node has memory to relay %d: use another node, or raise --memory-limit", relays)
		default:
			return s.refuseLocked()
		}
		return nil
	})
}

// ManagementOnly reports whether the connection is on a relaying node's share for management.
func (s *Slot) ManagementOnly() (only bool) {
	_ = s.locked(func() error {
		only = s.managementOnly
		return nil
	})
	return only
}

// Dismiss undoes Admit or AdmitRelay, whose link must have been closed. The connection waits again.
func (s *Slot) Dismiss() {
	_ = s.locked(func() error {
		s.managementOnly = false
		s.moveLocked(waiting, 1)
		return nil
	})
}

// Forget stops counting a connection whose descriptor is allowed for elsewhere.
func (s *Slot) Forget() {
	_ = s.locked(func() error {
		s.moveLocked(uncounted, 0)
		return nil
	})
}

// AwaitInput returns when the peer has sent a byte, which the next Read gets.
func (s *Slot) AwaitInput() error {
	if len(s.peeked) > 0 {
		return nil
	}
	first := make([]byte, 1)
	_, err := io.ReadFull(s, first)
	if err == nil {
		s.peeked = first
	}
	return err
}

// StandFor says, before the connection is used, that its peer is a proxy for a client, who has sent some bytes already.
func (s *Slot) StandFor(client net.Addr, early []byte) { s.client, s.peeked = client, early }

// RemoteAddr returns the client's address, also behind a proxy.
func (s *Slot) RemoteAddr() net.Addr {
	if s.client != nil {
		return s.client
	}
	return s.Conn.RemoteAddr()
}

// RelayedBy returns the id of the node of a cluster that has relayed the connection, or 0.
func (s *Slot) RelayedBy() uint64 {
	if s != nil {
		if relayed, ok := s.Conn.(interface{ RelayedBy() uint64 }); ok {
			return relayed.RelayedBy()
		}
	}
	return 0
}

func (s *Slot) Read(p []byte) (int, error) {
	if len(s.peeked) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.peeked)
	s.peeked = s.peeked[n:]
	return n, nil
}

// Close returns when the descriptor is free, also to a second caller.
func (s *Slot) Close() (err error) {
	s.closing.Do(func() {
		err = s.Conn.Close()
		s.Forget()
	})
	return err
}

// CloseWrite shuts the sending direction.
func (s *Slot) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// SyscallConn lets an Outbox write to a plain socket directly.
func (s *Slot) SyscallConn() (syscall.RawConn, error) {
	if plain, ok := s.Conn.(syscall.Conn); ok {
		return plain.SyscallConn()
	}
	return nil, errors.ErrUnsupported
}
