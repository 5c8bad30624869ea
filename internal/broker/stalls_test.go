package broker

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/internal/mailbox"
	"github.com/cairnmq/cairnmq/internal/shard"
	"github.com/cairnmq/cairnmq/queue"
)

// The tests in this file have one client ask for much, and check that the others need not wait for it.

// fullQueuesOnFanout binds full queues to the fanout that they dead-letter to.
func (r *rig) fullQueuesOnFanout(count int, overflow string) {
	for i := range count {
		name := strconv.Itoa(i)
		r.declare(name, "x-max-length", 1, "x-overflow", overflow, "x-dead-letter-exchange", "amq.fanout")
		r.send(message.New("", name, persistent, "old"))
		r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: name}))
	}
}

func (r *rig) wantHoldsWithin(work int) {
	r.t.Helper()
	if heaviest := r.broker.shard.HeaviestHold(); heaviest > work {
		r.t.Errorf("one hold did %d units of work, and may do %d", heaviest, work)
	}
}

func TestACascadeOfDeadLettersHasALimitAndComesInSlices(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.fullQueuesOnFanout(9, "reject-publish-dlx")
	r.declare("audit")
	r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: "audit"}))
	r.send(message.New("amq.fanout", "", persistent, "new"))
	r.quiesce()
	// A queue with room gets the message and every letter. Without the limit there would be nine generations.
	if counts, _ := r.counts("audit"); counts.Ready != 1+9+9*8+9*8*7+9*8*7*6 {
		t.Errorf("the queue with room has %d messages", counts.Ready)
	}
	if sums := r.vhost.plane.Sums(); sums.Stranded != 0 {
		t.Errorf("%d letters still wait", sums.Stranded)
	}
	r.wantHoldsWithin(2*shard.DefaultBudget + 100)
}

func TestACascadeThroughQueuesThatDropTheirHeadsEnds(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.fullQueuesOnFanout(12, "drop-head")
	r.send(message.New("amq.fanout", "", persistent, "new"))
	r.quiesce()
	if sums := r.vhost.plane.Sums(); sums.Ready != 12 || sums.Totals.Queues.Published > 30_000 {
		t.Errorf("%d messages are left, of %d", sums.Ready, sums.Totals.Queues.Published)
	}
	r.wantHoldsWithin(2*shard.DefaultBudget + 100)
}

func TestPostponedLettersKeepTheirOrderAndOutlastACrash(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("dead")
	r.declare("full", deadLettersTo("dead", "x-max-length", 0, "x-overflow", "reject-publish-dlx")...)
	// Without tasks, what is postponed stays so until the restart.
	r.broker.shard.Tasks().Stop()
	batch := r.NewBatch()
	var want []string
	for i := range 50 {
		want = append(want, strconv.Itoa(i))
		r.must(errorOf(batch.Publish(message.New("", "full", persistent, want[i]), false)))
	}
	r.must(batch.Commit())
	if counts, _ := r.counts("full"); counts.Stranded < 40 {
		t.Fatalf("only %d letters were postponed", counts.Stranded)
	}
	r.restart(true, 0)
	got := r.drain("dead")
	if !slices.Equal(idsOf(got), want) {
		t.Errorf("the letters are %v", idsOf(got))
	}
	for _, letter := range got {
		if deaths := len(slices.Collect(letter.Message.Headers().Get("x-death").Items())); deaths != 1 {
			t.Fatalf("a letter has %d deaths", deaths)
		}
	}
}

func TestAPostponedLetterWithoutARouteIsDroppedAsAnyOther(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("full", deadLettersTo("nowhere", "x-max-length", 0, "x-overflow", "reject-publish-dlx")...)
	r.send(slices.Repeat([]message.Message{message.New("", "full", persistent, "m")}, 50)...)
	r.quiesce()
	if sums := r.vhost.plane.Sums(); sums.Stranded != 0 || sums.Totals.DeadLettersDropped != 50 {
		t.Errorf("%d are stranded, and %d were dropped", sums.Stranded, sums.Totals.DeadLettersDropped)
	}
}

func TestAWideFanOutToFullQueuesIsNoCascade(t *testing.T) {
	const wide = 101
	r := newRig(t, roomyBudget)
	r.declare("first", "x-max-length", 0, "x-dead-letter-exchange", "amq.fanout")
	r.declare("last")
	for i := range wide {
		r.declare(strconv.Itoa(i), deadLettersTo("last", "x-max-length", 0)...)
		r.must(r.Topology.Bind(Binding{Source: "amq.fanout", Destination: strconv.Itoa(i)}))
	}
	r.send(message.New("", "first", persistent, "m"))
	r.quiesce()
	if got := r.info("last").Ready; got != wide {
		t.Errorf("%d letters arrived", got)
	}
}

func TestPostponedLettersDoNotGoWithTheirQueue(t *testing.T) {
	const count = 300
	for name, remove := range map[string]func(*rig) error{
		"purge":    func(r *rig) error { return errorOf(r.Backlog.Purge("full")) },
		"deletion": func(r *rig) error { return errorOf(r.Topology.DeleteQueue("full", false, false)) },
	} {
		r := newRig(t, tinyBudget)
		r.declare("dead")
		r.declare("full", deadLettersTo("dead", "x-max-length", 0, "x-overflow", "reject-publish-dlx")...)
		batch := r.NewBatch()
		for range count {
			r.must(errorOf(batch.Publish(message.New("", "full", persistent, "m"), false)))
		}
		batch.End()
		r.must(remove(r))
		r.quiesce()
		if got := r.info("dead").Ready; got != count {
			t.Errorf("after a %s, %d letters have arrived", name, got)
		}
	}
}

func TestAnOverdrawnBatchStillStoresAPacketID(t *testing.T) {
	r := newRig(t, tinyBudget)
	r.declare("dead")
	r.declare("full", deadLettersTo("dead", "x-max-length", 0)...)
	d := r.arrive(lasting("device"))
	r.quiesce()
	r.broker.shard.Tasks().Stop() // so what the batch puts off stays undone
	batch := d.session.NewBatch()
	for range 20 {
		r.must(errorOf(batch.Publish(message.New("", "full", persistent, "m"), false)))
	}
	r.must(errorOf(d.Publish(batch, onTopic("once", persistent), 7, deviceWindow)))
	r.must(batch.Commit())
	r.restart(true, 0)
	r.arrive(lasting("device")).use(func(box *mailbox.Mailbox) {
		if known, _ := box.HasReceived(7); !known {
			t.Error("the id is lost, so the message would be routed again")
		}
	})
}

func TestAnExpiredQueueRestsUntilItIsDeleted(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("q", "x-expires", 1000)
	r.quiesce()
	before := r.broker.shard.Tasks().Drain()
	r.advance(time.Second)
	const queueThenReaper = 2
	if _, exists := r.counts("q"); exists || r.broker.shard.Tasks().Drain()-before != queueThenReaper {
		t.Errorf("it took %d runs, and the queue exists: %t", r.broker.shard.Tasks().Drain()-before, exists)
	}
}

func TestMessagesFallDueWhileExpiredQueuesWaitForTheDisk(t *testing.T) {
	r := newRig(t, roomyBudget)
	for i := range 100 {
		r.declare(strconv.Itoa(i), "x-expires", 1000)
	}
	r.declare("due")
	r.declare("waiting", deadLettersTo("due", "x-message-ttl", 2000)...)
	c, err := r.consume("due", queue.Consumer{})
	r.must(err)
	r.send(message.New("", "due", withHeaders("x-deliver-in", 2000), "delayed"), message.New("", "waiting", persistent, "expired"))
	r.quiesce()

	stuck := make(chan struct{})
	defer close(stuck)
	r.disk.onWrite.Store(new(func(errorfs.Op) error { <-stuck; return nil }))
	passSecond := func(until func() bool) {
		r.clock.Add(int64(time.Second))
		go r.broker.shard.Tasks().Drain() // it returns only when the disk does
		for !until() {
			runtime.Gosched()
		}
	}
	passSecond(func() bool { return r.vhost.plane.Sums().Queues < 102 })
	delivered := 0
	passSecond(func() bool {
		delivered += len(c.take())
		return delivered == 2
	})
}

func TestAnImportComesInSlicesAndACrashLeavesAllOfIt(t *testing.T) {
	r := newRig(t, roomyBudget)
	r.declare("bystander")
	d := Definitions{Exchanges: []ExchangeDefinition{{"/", exchange.Spec{Name: "x", Type: "fanout", Durable: true}}}}
	for i := range many {
		d.Queues = append(d.Queues, QueueDefinition{VHost: "/", Spec: queue.Spec{Name: fmt.Sprint(i), Durable: true}})
		d.Bindings = append(d.Bindings, BindingDefinition{"/", Binding{Source: "x", Destination: fmt.Sprint(i)}})
	}
	r.apply(Definitions{Users: []access.User{{Name: "ann", Password: access.NewGuest().Password}}, Permissions: []Permission{{"/", "ann", Everything, Everything, Everything}}})
	ann, err := r.broker.Connect("ann", "/")
	r.must(err)
	d.Permissions = []Permission{{"/", "ann", "", "", "^ann"}}
	declared := make(chan error, 1)
	pauses := 0
	cuts := r.inSlices(func() error { return errorOf(r.broker.Apply(d)) }, func() {
		r.send(message.New("", "bystander", persistent, "confirmed meanwhile"))
		// The new exchange is either missing, or has all its bindings.
		if queues, _, err := r.Topology.Explain(message.New("x", "", persistent, "")); err == nil && len(queues) != many {
			t.Errorf("the new exchange routes to %d queues", len(queues))
		}
		if !errors.Is(errorOf(ann.Consumers.Get("0", true)), fault.AccessRefused) {
			t.Error("a right that the import takes away reaches its new queue")
		}
		pauses++
		if pauses == 1 {
			// The import has not made this queue yet, and must still get to do so.
			go func() { declared <- errorOf(r.Topology.DeclareQueue(queue.Spec{Name: fmt.Sprint(many - 1)})) }()
		}
	})
	if err := <-declared; !errors.Is(err, fault.Precondition) {
		t.Errorf("a declaration that conflicts with the import got %v", err)
	}
	r.wantHoldsWithin(smallSlice*shard.StepCost + shard.QueueCost + many)
	for _, cut := range []*disk{cuts[0], cuts[len(cuts)-1]} {
		if got := r.after(cut).broker.Export(); len(got.Queues) != many+1 || len(got.Bindings) != many {
			t.Errorf("a crash left %d queues and %d bindings", len(got.Queues), len(got.Bindings))
		}
	}
}

func TestDeclaringWhatExistsDoesNotWaitForOtherChanges(t *testing.T) {
	r := newRig(t, roomyBudget)
	declareAll := func() {
		r.declare("q")
		r.declareExchange("x", false)
		r.must(r.Topology.Bind(Binding{Source: "x", Destination: "q"}))
	}
	declareAll()
	r.must(r.broker.shard.Freeze(func(shard.Frozen) error {
		declareAll()
		return nil
	}))
}

func TestAQueueWithTooManyLeasesGivesNoMore(t *testing.T) {
	r := leaseRig{newRig(t, roomyBudget)}
	r.broker.Shares().Deliveries.Limit = 16 << 10
	r.declare("q")
	r.send(slices.Repeat([]message.Message{message.New("", "q", persistent, "m")}, 1000)...)
	var receipts []string
	receive := func(string) error {
		leased, err := r.Leases.Receive(t.Context(), "q", Poll{Max: 1, Invisible: leaseTime})
		for _, one := range leased {
			receipts = append(receipts, one.Receipt)
		}
		return err
	}
	untilNoRoom(t, receive)
	r.must(errorOf(r.Leases.Settle("q", receipts, queue.Acked)))
	r.must(receive(""))
}
