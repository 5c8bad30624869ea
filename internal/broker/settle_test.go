package broker

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

func TestSettlementsAreRefusedByNameUntilTheClusterIsUpgraded(t *testing.T) {
	r := newLeaderRig(t)
	r.declare("q")
	r.send(message.New("", "q", persistent, "a"))
	got, _ := r.get("q")
	settlement := queue.Settlement{Outcome: queue.Discarded, Error: "malformed"}
	try := func() (prepared, leased, found error) {
		batch := r.NewBatch()
		_, prepared = batch.Prepare(got.From, got.Ref, settlement)
		batch.End()
		_, leased = r.Leases.Apply("q", nil, settlement)
		return prepared, leased, r.Topology.InspectExchange(exchange.Settle)
	}
	prepared, leased, found := try()
	if !errors.Is(prepared, fault.Precondition) || !strings.Contains(prepared.Error(), exchange.Settle) ||
		!errors.Is(leased, fault.Unsupported) || !errors.Is(found, fault.NotFound) {
		t.Errorf("before the upgrade: %v; %v; %v", prepared, leased, found)
	}
	r.must(r.broker.RaiseFormat(store.JobsFormat))
	r.must(errors.Join(try()))
}

// A transaction prepares long before it commits, and its messages may be paged out in between.
func TestAPreparedSettlementNeedsNoRead(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("q")
	r.send(message.New("", "q", persistent, padded("a", 1000)))
	got, _ := r.get("q")
	wantPagedOut := func() {
		t.Helper()
		r.quiesce()
		if resident := r.broker.shard.Store().Resident(); resident >= 1000 {
			t.Fatalf("%d bytes are still in memory", resident)
		}
	}
	wantPagedOut()
	batch := r.NewBatch()
	prepared, err := batch.Prepare(got.From, got.Ref, queue.Settlement{Outcome: queue.Failed, Wait: time.Hour, HasWait: true, Error: "timeout"})
	batch.End()
	r.must(err)
	wantPagedOut()

	batch.Apply(got.From, got.Ref, &prepared)
	r.must(batch.Commit())
	r.restart(true, time.Hour-1)
	if counts, _ := r.counts("q"); counts != (queue.Counts{Delayed: 1}) {
		t.Fatalf("just before its time the queue has %+v", counts)
	}
	r.advance(1)
	got, _ = r.get("q")
	if text := got.Message.Headers().Get(dlx.LastErrorHeader); text != message.String("timeout") || idOf(got.Message) != "a" {
		t.Errorf("got %s", describe(got))
	}
}
