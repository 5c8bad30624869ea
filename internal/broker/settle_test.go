package broker

import (
	"errors"
	"strings"
	"testing"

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
