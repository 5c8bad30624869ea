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

func TestRejectionsInOneHoldPostponeTheLettersThatWouldSwellItsCommit(t *testing.T) {
	const count = 20
	r := newRig(t, roomyBudget)
	r.declare("dead")
	r.declare("q", deadLettersTo("dead")...)
	var taken []Got
	var prepared []Prepared
	batch := r.NewBatch()
	for range count {
		r.send(message.New("", "q", persistent, strings.Repeat("x", 1<<20)))
		got, _ := r.get("q")
		p, err := batch.Prepare(got.From, got.Ref, queue.Settlement{Outcome: queue.Discarded})
		batch.End()
		r.must(err)
		taken, prepared = append(taken, got), append(prepared, p)
	}
	before := r.info("dead").Totals.Published
	// Without tasks, what is postponed stays so until the restart.
	r.broker.shard.Tasks().Stop()
	for i, got := range taken {
		batch.Apply(got.From, got.Ref, &prepared[i])
	}
	r.must(batch.Commit())
	if routed := r.info("dead").Totals.Published - before; routed == 0 || routed == count {
		t.Errorf("%d of %d letters were routed in the hold", routed, count)
	}
	r.restart(true, 0)
	r.quiesce()
	if ready := r.info("dead").Ready; ready != count {
		t.Errorf("%d of %d letters arrived", ready, count)
	}
}
