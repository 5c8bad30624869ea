package shards

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

var rounds = flag.Int("cluster.rounds", 1, "how often the cluster meets each fault")

// trial is five nodes under load. The vhost / travels from shard to shard, and "fixed" stays in shard 2.
type trial struct {
	*harness.Cluster
	shops  []*harness.Shop
	probes *harness.Probes
	// shards are as they were before the fault.
	shards []harness.ShardStatus
}

func (r *trial) source() harness.ShardStatus { return harness.Home(r.shards, "/") }
func (r *trial) target() harness.ShardStatus { return r.shards[(r.source().ID+1)%len(r.shards)] }

func (r *trial) leaderOf(s harness.ShardStatus) *harness.Node { return r.Node(s.Leader) }

func (r *trial) awaitTrade() {
	r.T.Helper()
	for _, s := range r.shops {
		s.AwaitTrade()
	}
}

func (r *trial) beginMove(via *harness.Node) {
	r.Insist(via, "POST /api/vhosts/%2F/move", fmt.Sprintf(`{"shard": %d}`, r.target().ID))
}

// slowLinks makes a copy last long enough for a fault to fall into it, or for clients to use a vhost that ought to be closed.
func (r *trial) slowLinks(perKiB time.Duration) (mend func()) {
	set := func(perKiB time.Duration) {
		for _, n := range r.Nodes {
			for _, cable := range n.Cables {
				cable.PerKiB.Store(int64(perKiB))
			}
		}
	}
	set(perKiB)
	return func() { set(0) }
}

func (r *trial) crashInMove(victims ...*harness.Node) {
	defer r.slowLinks(200 * time.Microsecond)()
	r.beginMove(r.Nodes[0])
	time.Sleep(rand.N(150 * time.Millisecond))
	r.Kill(victims...)
	if len(victims) == 1 {
		r.awaitTrade()
	}
	r.Start(victims...)
}

func (r *trial) awaitRebalance(via *harness.Node) {
	r.T.Helper()
	r.Insist(via, "POST /api/rebalance/replicas", "")
	via.AsGuest(r.T).Await("/api/rebalance/replicas", `"steps":[]`)
}

type fault struct {
	name    string
	inflict func(*trial)
}

var plainMove = fault{"move the vhost", func(r *trial) {
	defer r.slowLinks(200 * time.Microsecond)()
	r.beginMove(r.Nodes[0])
	r.AwaitShards(r.Nodes[0], func(all []harness.ShardStatus) bool { return harness.Home(all, "/").ID == r.target().ID })
}}

var totalCrash = fault{"kill all five in a move", func(r *trial) { r.crashInMove(r.Nodes...) }}

var faults = []fault{
	plainMove,
	{"kill the source's leader in a move", func(r *trial) { r.crashInMove(r.leaderOf(r.source())) }},
	{"rebalance, and kill shard 0's leader meanwhile", func(r *trial) {
		victim := r.leaderOf(r.shards[0])
		r.Insist(victim, "POST /api/rebalance/replicas", "")
		time.Sleep(rand.N(300 * time.Millisecond))
		r.Kill(victim)
		r.awaitTrade()
		r.Start(victim)
		r.awaitRebalance(victim)
	}},
	{"remove a right, and kill the target's leader in a move", func(r *trial) {
		defer r.probes.Ban(r.Nodes[1])()
		r.crashInMove(r.leaderOf(r.target()))
	}},
	{"remove a right while the vhost's leader is frozen", func(r *trial) {
		frozen := r.leaderOf(r.source())
		harness.Must(r.T, frozen.Process.Cmd.Process.Signal(syscall.SIGSTOP))
		defer r.probes.Ban(r.Others(frozen)[0])()
		harness.Must(r.T, frozen.Process.Cmd.Process.Signal(syscall.SIGCONT))
		r.awaitTrade()
	}},
	{"move the vhost while its leader is cut off", func(r *trial) {
		alone := []*harness.Node{r.leaderOf(r.source())}
		others := r.Others(alone[0])
		defer harness.Sever(alone, others)()
		defer harness.Sever(others, alone)()
		r.beginMove(others[0])
		r.AwaitShards(others[0], func(all []harness.ShardStatus) bool { return harness.Home(all, "/").ID == r.target().ID })
		r.awaitTrade()
	}},
	{"kill shard 0's leader in a move", func(r *trial) { r.crashInMove(r.leaderOf(r.shards[0])) }},
	{"remove the vhost's leader, and add it again empty", func(r *trial) {
		leaving := r.leaderOf(r.source())
		via := r.Others(leaving)[0]
		r.Insist(via, "DELETE /api/nodes/"+leaving.Name, "")
		via.AsGuest(r.T).Await("/api/nodes/"+leaving.Name, "Not Found")
		r.Kill(leaving)
		harness.Must(r.T, os.RemoveAll(leaving.DataDir))
		r.Insist(via, "PUT /api/nodes/"+leaving.Name, fmt.Sprintf(`{"address": %q}`, leaving.PeerAddress()))
		r.Start(leaving)
		r.awaitRebalance(via)
	}},
	totalCrash,
}

// tradeThrough returns all that the checkers find.
func tradeThrough(c *harness.Cluster, faults ...fault) error {
	c.FormShards()
	c.AddVHost("fixed", 2)
	r := &trial{Cluster: c, shops: []*harness.Shop{c.OpenShop("/"), c.OpenShop("fixed")}, probes: c.StartProbes()}
	fifo, began := c.StartFIFOTraffic(), time.Now()
	for _, f := range append(faults, fault{"nothing more", func(*trial) {}}) {
		r.awaitTrade()
		fifo.AwaitProgress(1)
		r.probes.AwaitUse()
		r.shards = c.AwaitWholeShards()
		c.T.Logf("%v: %s, with the vhost in shard %d", time.Since(began).Round(time.Millisecond), f.name, r.source().ID)
		f.inflict(r)
	}
	found := []error{r.probes.Finish().Check(), fifo.Finish().Check()}
	for _, s := range r.shops {
		orders, jobs := s.Close()
		found = append(found, orders.Check(), jobs.Check())
	}
	return errors.Join(found...)
}

// The log is so short that a node which is away for long needs a checkpoint.
func plannedTrial(t *testing.T) *harness.Cluster {
	return harness.PlannedShards(t, 5, "--cluster-log-size", "3MiB")
}

func TestShardsLoseNothingConfirmedThroughFaults(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which keeps five nodes busy")
	}
	harness.Must(t, tradeThrough(plannedTrial(t), slices.Repeat(faults, *rounds)...))
}

func TestTheCheckerCatchesBugsInAMove(t *testing.T) {
	if *rounds == 1 {
		t.Skip("this belongs to the long run, with -cluster.rounds: each bug needs a build of its own")
	}
	harness.Each(t, map[string]map[string][]string{
		"the source goes on serving during the copy": {
			"internal/broker/move.go":      {"!p.IsMoving() {\n\t\tv.plane.Reopen()", "p.VHost == name {\n\t\tv.plane.Reopen()"},
			"internal/broker/move_copy.go": {"if !isVisited && !slices", "if true || !isVisited && !slices"},
		},
		"scheduled messages stay behind": {
			"internal/broker/holdings.go": {"= append(v.owners, definition.ID), definition.ID", "= v.owners, definition.ID"},
		},
	}, func(t *testing.T, edits map[string][]string) {
		c, flawed := plannedTrial(t), harness.BuildWith(t, edits)
		for _, n := range c.Nodes {
			n.Binary = flawed
		}
		// The crash makes the FIFO queue's clients send some jobs again, without which no trial passes.
		err := tradeThrough(c, plainMove, plainMove, totalCrash)
		t.Log("the checker finds: ", err)
		if err == nil || !strings.Contains(err.Error(), "was confirmed, and is lost") {
			t.Fail()
		}
	})
}

func TestTheCheckerOfProbesFindsWhatItIsFor(t *testing.T) {
	spans := func(times ...time.Duration) (all []harness.Span) {
		for pair := range slices.Chunk(times, 2) {
			all = append(all, harness.Span{From: pair[0], To: pair[1]})
		}
		return all
	}
	for want, h := range map[string]harness.ProbeHistory{
		"<nil>":             {Tenures: spans(1, 5, 6, 9, 8, 7), Bans: spans(10, 20), Uses: spans(9, 11, 19, 21)},
		"in two places":     {Tenures: spans(1, 5, 4, 9)},
		"after its removal": {Bans: spans(10, 20), Uses: spans(11, 12)},
	} {
		if got := fmt.Sprint(h.Check()); !strings.Contains(got, want) {
			t.Errorf("%+v gives %s, want %s", h, got, want)
		}
	}
}
