package broker

import (
	"slices"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

func (r *rig) inspectQueue(name string) QueueInfo {
	r.t.Helper()
	info, _, err := r.broker.Queue("/", name)
	r.must(err)
	return info
}

func (r *rig) deadLetters(name string) int64 { return r.inspectQueue(name).DeadLetters }

func positionsOf(seen []queue.Seen) (positions []queue.Position) {
	for _, one := range seen {
		positions = append(positions, one.Position)
	}
	return positions
}

func deadLettersAmong(seen []queue.Seen) []queue.Position {
	return positionsOf(slices.DeleteFunc(slices.Clone(seen), func(one queue.Seen) bool { return !one.Message.DeadLettered() }))
}

func (r *rig) wantDeadLetters(after string, want int64) {
	r.t.Helper()
	r.quiesce()
	found, err := r.search("dead", Query{Filter: queue.Filter{DeadLettered: true}, Limit: 1000})
	r.must(err)
	if info := r.inspectQueue("dead"); info.DeadLetters != want || info.CountingDeadLetters || int64(len(found)) != want {
		r.t.Fatalf("after %s: counts %d dead letters and finds %d, want %d", after, info.DeadLetters, len(found), want)
	}
}

func TestAQueueCountsItsReadyDeadLetters(t *testing.T) {
	for _, budget := range []int64{roomyBudget, tinyBudget} {
		r := newRig(t, budget)
		r.expireInto(6, 40_000)
		r.send(message.New("", "dead", persistent.WithHeaders(forgedDeath("q")), "forged"),
			message.New("", "q", message.Properties{}.WithText(message.Expiration, "0"), "transient"))
		r.wantDeadLetters("seven deaths", 7)
		got, _ := r.get("dead")
		r.wantDeadLetters("a delivery", 6)
		r.settle(queue.Returned, got)
		r.wantDeadLetters("a requeue", 7)
		r.get("dead")
		r.restart(true, 0)
		r.wantDeadLetters("a power cut", 6)
		r.wantReplay("dead", Selection{Limit: 1}, Outcome{Done: 1})
		r.wantDeadLetters("a replay", 5)

		r.setPolicy("brief", "^dead$", "message-ttl", 1000)
		r.send(message.New("", "q", persistent.WithText(message.Expiration, "0"), "behind"))
		r.drain("q")
		r.advance(time.Millisecond)
		r.wantDeadLetters("another death", 6)
		r.advance(time.Second)
		r.wantDeadLetters("its expiry", 5)

		r.loseAndRepair(func(key, _ []byte) bool { return key[0] == 'l' })
		r.wantDeadLetters("a repair without the lanes' records", 5)
		_, err := r.Backlog.Purge("dead")
		r.must(err)
		r.wantDeadLetters("a purge", 0)
	}
}

func TestADeadLetterTargetThatLeadsNowhereIsNamed(t *testing.T) {
	r := newRig(t, roomyBudget)
	want := func(name, problem string) {
		t.Helper()
		if got := r.broker.DeadLetterProblem("/", r.inspectQueue(name).DeadLetterTo); got != problem {
			t.Errorf("%s: %q, want %q", name, got, problem)
		}
	}
	r.declare("any", "x-dead-letter-exchange", "dlx")
	r.declare("keyed", "x-dead-letter-exchange", "dlx", "x-dead-letter-routing-key", "k")
	r.declare("direct", deadLettersTo("parked")...)
	want("any", "The dead-letter exchange 'dlx' does not exist.")
	want("direct", "The dead-letter queue 'parked' does not exist.")

	r.declare("parked")
	r.must(r.Topology.DeclareExchange(exchange.Spec{Name: "dlx", Type: "topic", Arguments: table(exchange.AlternateKey, "rest")}))
	r.must(r.Topology.DeclareExchange(exchange.Spec{Name: "rest", Type: "fanout"}))
	r.must(r.Topology.Bind(Binding{Source: "rest", Destination: "dlx", ToExchange: true}))
	want("direct", "")
	want("any", "No queue is bound to the dead-letter exchange 'dlx'.")

	r.must(r.Topology.Bind(Binding{Source: "dlx", Destination: "parked", Key: "other"}))
	want("any", "")
	want("keyed", "No queue is bound to the dead-letter exchange 'dlx' for the key 'k'.")
	r.must(r.Topology.Bind(Binding{Source: "rest", Destination: "parked"}))
	want("keyed", "")
}

func TestAStallLastsFromADeliveryUntilASettlement(t *testing.T) {
	r := newRig(t, roomyBudget)
	want := func(stalled time.Duration) {
		t.Helper()
		r.advance(time.Second)
		if r.inspectQueue("q").StalledFor != stalled {
			t.Errorf("stalled for %v, want %v", r.inspectQueue("q").StalledFor, stalled)
		}
	}
	r.declare("q")
	r.send(message.New("", "q", persistent, "a"))
	want(0)
	c, err := r.consume("q", queue.Consumer{Prefetch: 1})
	r.must(err)
	r.quiesce()
	want(time.Second)
	r.send(message.New("", "q", persistent, "b"))
	want(2 * time.Second)
	r.settle(queue.Acked, c.take()...)
	want(time.Second)
	r.settle(queue.Acked, c.take()...)
	want(0)
}

func TestALongPollWorkerCountsUntilItsLastLeaseEnds(t *testing.T) {
	r := newRig(t, roomyBudget)
	want := func(workers int) {
		t.Helper()
		if got := r.inspectQueue("q").LongPollWorkers; got != workers {
			t.Errorf("%d workers, want %d", got, workers)
		}
	}
	r.declare("q")
	r.send(message.New("", "q", persistent, "a"), message.New("", "q", persistent, "b"), message.New("", "q", persistent, "c"))
	first, err := r.Leases.Receive(t.Context(), "q", Poll{Max: 2, Invisible: time.Hour})
	r.must(err)
	_, err = r.Leases.Receive(t.Context(), "q", Poll{Max: 1, Invisible: time.Second})
	r.must(err)
	want(2)
	for i, l := range first {
		_, err = r.Leases.Settle("q", []string{l.Receipt}, queue.Acked)
		r.must(err)
		want(2 - i)
	}
	_, err = r.consume("q", queue.Consumer{})
	r.must(err)
	r.advance(time.Second)
	want(0)
}
