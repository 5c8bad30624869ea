package broker

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/dlx"
	"github.com/cairnmq/cairnmq/exchange"
	"github.com/cairnmq/cairnmq/internal/base/message"
	"github.com/cairnmq/cairnmq/queue"
)

// parked is a message in the queue "dead".
type parked struct {
	id                       string
	size, priority, sequence int
	transient                bool
	origin                   string // where it died or claims to have, or ""
	onlyClaims               bool
	deadline                 int64
	delivery                 Got
}

// replayTrial has messages die in "a" and "b". They fan out to "dead" and "copy",
// which so share the large bodies. A policy makes some expire there, out of order.
type replayTrial struct {
	*rig
	random         *rand.Rand
	published      int
	ttl            time.Duration
	ready, unacked []*parked
	copies         []*parked
}

func TestBrowseAndReplayAgreeWithAPlainModel(t *testing.T) {
	for seed := range seeds(9) {
		budget := []int64{roomyBudget, 100 << 10, tinyBudget}[seed%3]
		t.Run(fmt.Sprintf("seed %d, budget %d", seed, budget), func(t *testing.T) {
			x := &replayTrial{rig: newRig(t, budget), random: rand.New(rand.NewPCG(seed, 3))}
			x.must(x.Topology.DeclareExchange(exchange.Spec{Name: "dlx", Type: "fanout", Durable: true}))
			x.declare("a", "x-dead-letter-exchange", "dlx")
			x.declare("b", "x-dead-letter-exchange", "dlx")
			x.declare("dead", "x-max-priority", 1)
			x.declare("copy")
			x.must(x.Topology.Bind(Binding{Source: "dlx", Destination: "dead"}))
			x.must(x.Topology.Bind(Binding{Source: "dlx", Destination: "copy"}))
			x.changeTTL()
			for range 120 {
				x.operate()
				x.compare()
			}
			x.wantBodies("copy", x.copies)
			x.settleSome(len(x.unacked))
			x.compare()
			x.wantBodies("dead", x.ready)
			x.must(x.broker.Delete(Key{Kind: KindVHost, VHost: "/"}))
			x.wantOnlyGuestStored()
		})
	}
}

func (x *replayTrial) operate() {
	switch n := x.random.IntN(100); {
	case n < 30:
		x.park()
	case n < 38:
		x.changeTTL()
	case n < 50:
		x.takeSome()
	case n < 60:
		x.settleSome(1 + x.random.IntN(4))
	case n < 85:
		x.replaySome()
	case n < 94:
		x.clock.Add(int64(beat))
	default:
		x.restart(x.random.IntN(2) == 0, 0)
		x.ready, x.unacked = append(x.ready, x.unacked...), nil
		transient := func(p *parked) bool { return p.transient }
		x.ready, x.copies = slices.DeleteFunc(x.ready, transient), slices.DeleteFunc(x.copies, transient)
	}
}

func (x *replayTrial) changeTTL() {
	x.ttl = pick(x.random, 1000*beat, 1000*beat, 4*beat, 2*beat)
	x.setPolicy("ttl", "^dead$", "message-ttl", millis(x.ttl))
}

func (x *replayTrial) park() {
	origin := pick(x.random, "a", "a", "b", "b", "")
	var burst []message.Message
	for range 1 + x.random.IntN(10) {
		x.published++
		p := &parked{
			id: strconv.Itoa(x.published), size: pick(x.random, 8, 8, 900, 9000, 40_000), priority: x.random.IntN(4) / 3,
			sequence: x.published, transient: x.random.IntN(4) == 0, origin: origin, deadline: x.clock.Load() + int64(x.ttl),
		}
		properties := message.Properties{}.WithOctet(message.Priority, byte(p.priority))
		// The broker's own record of a death overrules this claim. Without one, the claim counts if it is trusted.
		if origin != "" || x.published%2 == 0 {
			properties = properties.WithHeaders(forgedDeath("b"))
			p.origin, p.onlyClaims = cmp.Or(origin, "b"), origin == ""
		}
		if !p.transient {
			properties = properties.WithPersistence()
		}
		if origin == "a" {
			properties = properties.WithText(message.Expiration, "0")
		}
		burst = append(burst, message.New("", cmp.Or(origin, "dead"), properties, padded(p.id, p.size)))
		x.ready = append(x.ready, p)
		if origin != "" {
			x.copies = append(x.copies, p)
		}
	}
	x.send(burst...)
	if origin == "b" {
		for range burst {
			got, _ := x.get("b")
			x.settle(queue.Discarded, got)
		}
	}
}

func (x *replayTrial) takeSome() {
	for range min(1+x.random.IntN(6), len(x.ready)) {
		p := x.ready[0]
		p.delivery, _ = x.get("dead")
		if idOf(p.delivery.Message) != p.id {
			x.t.Fatalf("got %s, want %s", idOf(p.delivery.Message), p.id)
		}
		x.ready, x.unacked = x.ready[1:], append(x.unacked, p)
	}
}

func (x *replayTrial) settleSome(n int) {
	for range min(n, len(x.unacked)) {
		i, outcome := x.random.IntN(len(x.unacked)), pick(x.random, queue.Acked, queue.Returned, queue.Returned)
		x.settle(outcome, x.unacked[i].delivery)
		if outcome == queue.Returned {
			x.ready = append(x.ready, x.unacked[i])
		}
		x.unacked = slices.Delete(x.unacked, i, i+1)
	}
}

func (x *replayTrial) replaySome() {
	which := Selection{Limit: pick(x.random, 0, 1, 2, 5), Filter: queue.Filter{Reason: pick(x.random, "", "", dlx.Expired, dlx.Rejected)}}
	which.TrustXDeath = x.random.IntN(2) == 0
	candidates := slices.Clone(x.ready)
	if x.random.IntN(3) > 0 {
		which.Positions, candidates = []queue.Position{}, nil
		for i, seen := range x.browse("dead", 1000) {
			if x.random.IntN(5) == 0 {
				which.Positions, candidates = append(which.Positions, seen.Position), append(candidates, x.ready[i])
			}
		}
		slices.Reverse(which.Positions)
	}
	var want Outcome
	moved := map[string][]*parked{}
	for _, p := range candidates {
		switch reason := map[string]dlx.Reason{"a": dlx.Expired, "b": dlx.Rejected}[p.origin]; {
		case which.Limit > 0 && want.Done == which.Limit, which.Filter.Reason != "" && which.Filter.Reason != reason:
		case p.origin == "", p.onlyClaims && !which.TrustXDeath:
			want.Skipped++
		default:
			want.Done, moved[p.origin] = want.Done+1, append(moved[p.origin], p)
			x.ready = slices.DeleteFunc(x.ready, func(other *parked) bool { return other == p })
		}
	}
	x.wantReplay("dead", which, want)
	x.wantBodies("a", moved["a"])
	x.wantBodies("b", moved["b"])
}

func (x *replayTrial) wantBodies(name string, want []*parked) {
	got := x.drain(name)
	if !slices.EqualFunc(got, want, func(got Got, p *parked) bool { return got.Message.Body() == padded(p.id, p.size) }) {
		x.t.Fatalf("%s had %v, want %d messages", name, idsOf(got), len(want))
	}
}

func (x *replayTrial) compare() {
	x.quiesce()
	x.ready = slices.DeleteFunc(x.ready, func(p *parked) bool { return p.deadline <= x.clock.Load() })
	slices.SortFunc(x.ready, func(a, b *parked) int { return cmp.Or(b.priority-a.priority, a.sequence-b.sequence) })
	var want []string
	for _, p := range x.ready {
		want = append(want, p.id)
	}
	x.wantReady("dead", pick(x.random, 7, 1000), want...)
	if counts, _ := x.counts("dead"); counts != (queue.Counts{Ready: int64(len(want)), Unacked: int64(len(x.unacked))}) {
		x.t.Fatalf("%+v, want %d ready and %d unacked", counts, len(want), len(x.unacked))
	}
}
