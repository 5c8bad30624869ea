package broker

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/schedule"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

const leaseTime = 30 * time.Second

// leaseRig is a rig whose tests receive from the queue q, which dead-letters to the queue dead.
type leaseRig struct{ *rig }

func withLeaseRig(t *testing.T, test func(leaseRig), arguments ...any) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		t.Run(fmt.Sprint("budget ", budget), func(t *testing.T) {
			r := leaseRig{newRig(t, budget)}
			r.declare("dead")
			r.declare("q", deadLettersTo("dead", arguments...)...)
			test(r)
		})
	}
}

func (r leaseRig) put(bodies ...string) {
	for _, body := range bodies {
		r.send(message.New("", "q", persistent, body))
	}
	r.quiesce()
}

type polled struct {
	leased []Leased
	err    error
}

// park returns once a Receive waits, for longer than any test.
func (r leaseRig) park(ctx context.Context) <-chan polled {
	consumers := func() int { return r.info("q").Consumers }
	before, done := consumers(), make(chan polled, 1)
	go func() {
		leased, err := r.Leases.Receive(ctx, "q", Poll{Max: 10, Invisible: leaseTime, Wait: time.Minute})
		done <- polled{leased, err}
	}()
	for consumers() == before {
		runtime.Gosched()
		if len(done) > 0 {
			r.t.Fatalf("the call did not wait: %+v", <-done)
		}
	}
	return done
}

// wantLeased compares messages with a text such as "a#1 b#2", and returns their receipts.
func (r leaseRig) wantLeased(got polled, want string) (receipts []string) {
	r.t.Helper()
	r.must(got.err)
	var all []string
	for _, l := range got.leased {
		all, receipts = append(all, fmt.Sprintf("%s#%d", idOf(l.Message), l.DeliveryCount)), append(receipts, l.Receipt)
	}
	if text := strings.Join(all, " "); text != want {
		r.t.Fatalf("received %q, want %q", text, want)
	}
	return receipts
}

// wantNow receives one by one, since a batch may end where the memory does.
func (r leaseRig) wantNow(want string) []string {
	r.t.Helper()
	var all polled
	for more := true; more; {
		leased, err := r.Leases.Receive(r.t.Context(), "q", Poll{Max: 1, Invisible: leaseTime})
		all, more = polled{append(all.leased, leased...), err}, len(leased) > 0
	}
	return r.wantLeased(all, want)
}

// wantSettled wants every receipt to fail for a reason, or none to fail.
func (r leaseRig) wantSettled(receipts []string, outcome queue.Outcome, reason error) {
	r.t.Helper()
	failed, err := r.Leases.Settle("q", receipts, outcome)
	r.must(err)
	if reason == nil && len(failed) > 0 || reason != nil && (len(failed) != len(receipts) || !errors.Is(failed[0].Err, reason)) {
		r.t.Fatalf("failed: %v, want the reason %v", failed, reason)
	}
}

func (r leaseRig) wantDead(want string) {
	r.t.Helper()
	if got := strings.Join(idsOf(r.drainAtRest("dead")), " "); got != want {
		r.t.Fatalf("dead letters: %q, want %q", got, want)
	}
}

// wantWokenAfter checks that a message comes to a parked call after exactly so long.
func (r leaseRig) wantWokenAfter(d time.Duration, want string) []string {
	r.t.Helper()
	r.advance(d - 1)
	r.wantNow("")
	call := r.park(r.t.Context())
	r.advance(1)
	return r.wantLeased(<-call, want)
}

func TestPublishWakesTheCallThatHasWaitedLongest(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		first, second := r.park(r.t.Context()), r.park(r.t.Context())
		r.put("a")
		r.wantLeased(<-first, "a#1")
		r.put("b")
		r.wantLeased(<-second, "b#1")
		if counts, _ := r.counts("q"); counts.Unacked != 2 {
			r.t.Fatalf("leases are not counted as unacked: %+v", counts)
		}
	})
}

func TestDueDelayAndLapsedLeaseWakeACall(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.send(message.New("", "q", withHeaders(schedule.DeliverIn, 5000), "a"))
		r.wantWokenAfter(5*time.Second, "a#1")
		r.wantWokenAfter(leaseTime, "a#2")
		r.wantWokenAfter(leaseTime, "a#3")
	})
}

func TestLapseCountsForBackOffAndTheDeliveryLimit(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.put("a")
		r.wantNow("a#1")
		r.wantWokenAfter(leaseTime+time.Second, "a#2")
		r.wantWokenAfter(leaseTime+2*time.Second, "a#3")
		r.advance(leaseTime)
		r.wantDead("a")
		r.wantNow("")
	}, "x-delivery-limit", 2, "x-delayed-retry-type", "failed", "x-delayed-retry-min", 1000, "x-delayed-retry-max", 60_000)
}

func TestDeliveryCountGoesOnFromAnUncountedReturn(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.put("a")
		got, _ := r.get("q")
		r.settle(queue.Returned, got)
		r.wantSettled(r.wantNow("a#2"), queue.Returned, nil)
		r.wantNow("a#3")
	})
}

func TestStaleReceiptSettlesNoLaterDelivery(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.put("a")
		old := r.wantNow("a#1")
		r.clock.Add(int64(leaseTime)) // and nothing has noticed yet
		r.wantSettled(old, queue.Acked, shard.ErrStaleReceipt)
		current := r.wantNow("a#2")
		r.wantSettled(old, queue.Discarded, shard.ErrStaleReceipt)
		if failed, err := r.Leases.Extend("q", old, time.Hour); len(failed) != 1 || err != nil {
			r.t.Fatalf("extending a stale receipt: %v, %v", failed, err)
		}
		r.wantSettled(current, queue.Acked, nil)
		r.wantSettled(current, queue.Acked, shard.ErrStaleReceipt)
		r.advance(time.Hour)
		r.wantNow("")
		r.wantDead("")
	})
}

func TestReceiptOfAnotherQueueIsUnknown(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.put("a")
		old := r.wantNow("a#1")
		_, err := r.Topology.DeleteQueue("q", false, false)
		r.must(err)
		r.declare("q")
		r.put("b")
		r.wantNow("b#1")
		r.wantSettled(old, queue.Acked, shard.ErrUnknownReceipt)
		r.wantSettled([]string{"nonsense"}, queue.Acked, shard.ErrUnknownReceipt)
		r.wantWokenAfter(leaseTime, "b#2")
	})
}

func TestLeaseCanBeLengthenedAndShortened(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.put("a")
		receipts := r.wantNow("a#1")
		for i, d := range []time.Duration{time.Hour, time.Second} {
			_, err := r.Leases.Extend("q", receipts, d)
			r.must(err)
			receipts = r.wantWokenAfter(d, fmt.Sprint("a#", i+2))
		}
	})
}

func TestPowerCutKeepsSettlementsAndEndsLeases(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		r.put("acked", "rejected", "held")
		old := r.wantNow("acked#1 rejected#1 held#1")
		r.wantSettled(old[:1], queue.Acked, nil)
		r.wantSettled(old[1:2], queue.Discarded, nil)
		r.restart(true, 0)
		current := r.wantNow("held#2")
		r.wantSettled(old, queue.Acked, shard.ErrStaleReceipt)
		r.wantDead("rejected")
		r.restart(false, 0)
		r.wantSettled(current, queue.Acked, shard.ErrStaleReceipt)
		r.wantNow("held#2")
	})
}

func TestReceiveReturnsOnlyWhatIsOnDisk(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		receive := func(want string) []string {
			leased, err := r.Leases.Receive(r.t.Context(), "q", Poll{Max: 1, Invisible: leaseTime})
			return r.wantLeased(polled{leased, err}, want)
		}
		batch := r.NewBatch()
		_, err := batch.Publish(message.New("", "q", persistent, "a"), false)
		batch.End() // and nobody waits for a confirm
		r.must(err)
		receive("a#1")
		r.restart(true, 0)
		receive("a#2")
		r.clock.Add(int64(leaseTime))
		receive("a#3")
		r.restart(true, 0)
		receive("a#3")
	})
}

func TestCallerThatHasGoneTakesNothing(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		call := r.park(ctx)
		cancel()
		r.put("a")
		_, err := r.Leases.Receive(ctx, "q", Poll{Max: 1, Invisible: leaseTime})
		if got := <-call; !errors.Is(got.err, context.Canceled) || !errors.Is(err, context.Canceled) {
			r.t.Fatalf("got %+v and %v", got, err)
		}
		r.wantNow("a#1")
	}, "x-delivery-limit", 0)
}

func TestCallerThatGoesDuringTheSyncTakesNothing(t *testing.T) {
	r := leaseRig{newRig(t, roomyBudget)}
	r.declare("q", "x-delivery-limit", 0)
	ctx, cancel := context.WithCancel(t.Context())
	call, leased := r.park(ctx), make(chan struct{})
	r.disk.onWrite.Store(new(func(errorfs.Op) error { <-leased; return nil }))
	var publishing sync.WaitGroup
	publishing.Go(func() { _, _ = r.publish(message.New("", "q", persistent, "a")) })
	for parked := true; parked; runtime.Gosched() {
		parked = r.info("q").Consumers > 0
	}
	cancel()
	close(leased)
	if got := <-call; !errors.Is(got.err, context.Canceled) {
		t.Fatalf("got %+v", got)
	}
	publishing.Wait()
	r.wantNow("a#2")
}

func TestWhatElseEndsAParkedCall(t *testing.T) {
	withLeaseRig(t, func(r leaseRig) {
		call := r.park(r.t.Context())
		_, err := r.Topology.DeleteQueue("q", false, false)
		if got := <-call; err != nil || !errors.Is(got.err, fault.NotFound) {
			r.t.Fatalf("after a deletion (%v): %+v", err, got)
		}
		r.declare("q")
		call = r.park(r.t.Context())
		r.apply(Definitions{Permissions: []Permission{{User: "guest", VHost: "/", Write: ".*"}}})
		r.put("a")
		if got := <-call; !errors.Is(got.err, fault.AccessRefused) {
			r.t.Fatalf("after the right to read was lost: %+v", got)
		}
		r.apply(Definitions{Permissions: []Permission{{User: "guest", VHost: "/", Read: ".*"}}})
		r.wantNow("a#2")
		call = r.park(r.t.Context())
		r.broker.BeginStop()
		r.wantLeased(<-call, "")
	})
}

func TestBatchIsBoundedByCountAndBytes(t *testing.T) {
	r := leaseRig{newRig(t, roomyBudget)}
	r.declare("q")
	r.put("a", "b", "c", padded("d", 3<<20+1), "e")
	for _, want := range []string{"a#1 b#1", "c#1", "d#1", "e#1"} {
		leased, err := r.Leases.Receive(t.Context(), "q", Poll{Max: 2, Invisible: leaseTime})
		r.wantLeased(polled{leased, err}, want)
	}
}

func TestStreamLeasesNothing(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("s", "x-queue-type", "stream")
	if _, err := r.Leases.Receive(t.Context(), "s", Poll{Max: 1}); !errors.Is(err, fault.Unsupported) || !strings.Contains(err.Error(), "is a stream") {
		t.Fatal(err)
	}
}
