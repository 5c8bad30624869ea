package socket

import (
	"context"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// arrive returns a new connection, and how long it had to wait for room.
func arrive(q *Quota) (*Slot, time.Duration) {
	start := time.Now()
	conn, _ := net.Pipe()
	return q.Adopt(conn), time.Since(start)
}

func isClosed(s *Slot) bool { return s.SetDeadline(time.Time{}) != nil }

func TestANewcomerDropsOnlyWhoHasWaitedLongestAndHadItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQuota(Shares{Clients: 1, Waiting: 2})
		admitted, _ := arrive(q)
		oldest, _ := arrive(q)
		second, _ := arrive(q)
		if admitted.Admit() != nil || second.Admit() == nil {
			t.Fatal("the clients' share is not one")
		}
		if _, waited := arrive(q); waited != handshakeGrace || !isClosed(oldest) || isClosed(second) || isClosed(admitted) {
			t.Fatalf("after %v these are closed: oldest %v, second %v, admitted %v", waited, isClosed(oldest), isClosed(second), isClosed(admitted))
		}
	})
}

func TestANewcomerTakesADescriptorAsSoonAsItIsFree(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQuota(Shares{Waiting: 1})
		first, _ := arrive(q)
		time.AfterFunc(time.Millisecond, func() { _, _ = first.Close(), first.Close() })
		if _, waited := arrive(q); waited != time.Millisecond || q.used[waiting] != 1 {
			t.Fatalf("it waited %v, and %d descriptors are counted", waited, q.used[waiting])
		}
	})
}

func TestAManagementRequestHoldsItsPlaceUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQuota(Shares{Management: 1, Waiting: 1})
		busy, _ := arrive(q)
		request, end := context.WithCancel(t.Context())
		if busy.Admit() == nil || busy.AdmitRequest(request) != nil {
			t.Fatal("the share for management is open to clients, or closed to requests")
		}
		_, _ = arrive(q)
		next, _ := arrive(q)
		if isClosed(busy) || next.AdmitRequest(t.Context()) == nil {
			t.Fatal("a request under way lost its place")
		}
		end()
		synctest.Wait()
		if err := next.AdmitRequest(t.Context()); err != nil {
			t.Fatal(err)
		}
	})
}

func TestANodeRelaysNoMoreClientsThanItHasMemoryFor(t *testing.T) {
	q := NewQuota(Shares{Clients: 100, Management: withLink, Waiting: 10, Relaying: true, Relays: 1})
	first, _ := arrive(q)
	second, _ := arrive(q)
	operator, _ := arrive(q)
	if err := first.AdmitRelay(false); err != nil {
		t.Fatal(err)
	}
	if err := second.AdmitRelay(false); err == nil || !strings.Contains(err.Error(), "--memory-limit") {
		t.Fatalf("one more got %v", err)
	}
	if err := operator.AdmitRelay(true); err != nil || !operator.ManagementOnly() {
		t.Fatalf("the management API is out of reach: %v", err)
	}
	_ = first.Close()
	if err := second.AdmitRelay(false); err != nil {
		t.Fatal(err)
	}
}

func TestACallThatIsPassedOnHoldsAClientsPlaceOnlyUntilItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQuota(Shares{Clients: 1, Waiting: 2})
		caller, _ := arrive(q)
		other, _ := arrive(q)
		call, end := context.WithCancel(t.Context())
		if caller.AdmitCall(call) != nil || other.Admit() == nil {
			t.Error("the call does not have the one place")
		}
		end()
		synctest.Wait()
		if err := other.Admit(); err != nil {
			t.Error(err)
		}
	})
}

func TestANodesOwnClientsTakeNoMemoryForRelays(t *testing.T) {
	q := NewQuota(Shares{Clients: 10, Waiting: 10, Relays: 1})
	for i, admit := range []func(*Slot) error{(*Slot).Admit, (*Slot).Admit, func(s *Slot) error { return s.AdmitRelay(false) }} {
		if s, _ := arrive(q); admit(s) != nil {
			t.Fatalf("connection %d is refused", i)
		}
	}
	if s, _ := arrive(q); s.AdmitRelay(false) == nil {
		t.Error("a second relay is admitted")
	}
}
