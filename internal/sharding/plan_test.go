package sharding

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/cluster"
)

func addNodes(l *cluster.Layout, r room, count int) {
	for range count {
		name := fmt.Sprintf("n%02d", len(l.Nodes))
		l.Nodes, r[name] = append(l.Nodes, cluster.MapNode{Name: name}), cluster.MaxShards
	}
}

// layoutOf takes each shard as the letters of its nodes.
func layoutOf(nodes string, shards ...string) (l cluster.Layout, r room) {
	r = room{}
	for name := range strings.SplitSeq(nodes, "") {
		l.Nodes, r[name] = append(l.Nodes, cluster.MapNode{Name: name}), cluster.MaxShards
	}
	for id, names := range shards {
		l.Shards = append(l.Shards, cluster.Shard{ID: id, Nodes: strings.Split(names, "")})
	}
	return l, r
}

func carryOut(t *testing.T, l *cluster.Layout, r room) (count int) {
	t.Helper()
	steps, err := planSteps(*l, r)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range steps {
		if s := take(l, step); len(slices.Compact(slices.Clone(s.Nodes))) != len(s.Nodes) || len(s.Nodes) < 3 {
			t.Fatalf("%+v leaves the shard on %v", step, s.Nodes)
		}
	}
	return len(steps)
}

// grownLayout is a cluster that has got nodes and shards in turns.
func grownLayout(t *testing.T, random *rand.Rand) (cluster.Layout, room) {
	l, r := cluster.Layout{}, room{}
	addNodes(&l, r, 5)
	l.Shards = []cluster.Shard{{Nodes: l.Names()}}
	for range 1 + random.IntN(3) {
		if _, err := planShards(&l, r, 1+random.IntN(20), 3+2*random.IntN(2)); err != nil {
			t.Fatal(err)
		}
		addNodes(&l, r, 1+random.IntN(8))
	}
	return l, r
}

func TestARebalanceEndsEvenAndARemovalEmptiesItsNode(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		l, r := grownLayout(t, random)
		l.Rebalancing = true
		carryOut(t, &l, r)
		var counts []int
		for _, name := range l.Names() {
			counts = append(counts, len(l.ShardsOn(name)))
		}
		if slices.Max(counts)-slices.Min(counts) > 1 || carryOut(t, &l, r) > 0 {
			t.Fatalf("seed %d: the nodes have %v replicas", seed, counts)
		}
		leaving := &l.Nodes[random.IntN(len(l.Nodes))]
		held := len(l.ShardsOn(leaving.Name))
		leaving.Leaving, l.Rebalancing = true, false
		if steps := carryOut(t, &l, r); steps != held || len(l.ShardsOn(leaving.Name)) > 0 {
			t.Fatalf("seed %d: %d steps for %d replicas leave %v", seed, steps, held, l.ShardsOn(leaving.Name))
		}
	}
}

func TestNoStepIsPlannedThatCouldNotEnd(t *testing.T) {
	for _, row := range []struct{ nodes, shards, leaving, down, full, want string }{
		{"abc", "abc", "a", "", "", "[{0 a }]"},
		{"abc", "abc", "a", "b", "", "add a node first"},
		{"abcd", "abc abc", "ab", "b", "", "add a node first"},
		{"abcde", "abc abc", "ab", "b", "", "[{0 b d} {1 b e} {0 a e} {1 a d}]"},
		{"abcde", "ade abc", "c", "bc", "", "shard 1 has no majority"},
		{"abcde", "abc abc", "c", "", "d", "[{0 c e} {1 c e}]"},
	} {
		l, r := layoutOf(row.nodes, strings.Fields(row.shards)...)
		for i, node := range l.Nodes {
			l.Nodes[i].Leaving = strings.Contains(row.leaving, node.Name)
			r.add(node.Name, &cluster.Resources{MemoryLimit: 1 << 30}, !strings.Contains(row.full, node.Name))
		}
		maps.DeleteFunc(r, func(name string, _ int) bool { return strings.Contains(row.down, name) })
		if got := fmt.Sprint(planSteps(l, r)); !strings.Contains(got, row.want) {
			t.Errorf("%+v gives %s", row, got)
		}
	}
}

func TestShardsNeedMemoryAndFileDescriptors(t *testing.T) {
	for _, small := range []cluster.Resources{{MemoryLimit: 4 * memoryPerReplica}, {MemoryLimit: 1 << 30, DescriptorLimit: 8 * DescriptorsPerReplica}} {
		l, r := layoutOf("abc", "abc")
		r.add("c", &small, true)
		if _, err := planShards(&l, r, 4, 3); err == nil || !strings.Contains(err.Error(), "room for 3 more shards") {
			t.Errorf("with %+v: %v", small, err)
		}
	}
}

func TestLeadersSpreadEvenlyAndThenStay(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		// Shards that are added to the nodes as they are overlap enough for an even spread to exist.
		l, r := cluster.Layout{}, room{}
		addNodes(&l, r, 3+random.IntN(3))
		l.Shards = []cluster.Shard{{Nodes: l.Names()}}
		if _, err := planShards(&l, r, 1+random.IntN(63), 3); err != nil {
			t.Fatal(err)
		}
		var shards []cluster.ShardStatus
		for _, s := range l.Shards {
			status := cluster.ShardStatus{Shard: s, Leader: s.Nodes[random.IntN(2)]}
			for _, name := range s.Nodes {
				status.Replicas = append(status.Replicas, cluster.Replica{Node: name, Role: cluster.Voter, InStep: true})
			}
			shards = append(shards, status)
		}
		plan := func() map[int]string {
			return planLeaders(shards, func(string) bool { return true }, func(int) bool { return true })
		}
		for id, node := range plan() {
			if !slices.Contains(shards[id].Nodes, node) {
				t.Fatalf("seed %d: node %s is to lead shard %d, and has no replica", seed, node, id)
			}
			shards[id].Leader = node
		}
		counts := make([]int, len(l.Nodes))
		for _, s := range shards {
			counts[slices.Index(l.Names(), s.Leader)]++
		}
		if again := plan(); slices.Max(counts)-slices.Min(counts) > 1 || len(again) > 0 {
			t.Fatalf("seed %d: the nodes lead %v shards, and the next plan is %v", seed, counts, again)
		}
	}
}

func TestALeadIsPassedOnSoThatAnotherCanBeTaken(t *testing.T) {
	status := func(id int, leader, other string, inStep bool) cluster.ShardStatus {
		return cluster.ShardStatus{Shard: cluster.Shard{ID: id}, Leader: leader, Replicas: []cluster.Replica{{Node: other, Role: cluster.Voter, InStep: inStep}}}
	}
	for inStep, want := range map[bool]map[int]string{true: {1: "b", 2: "c"}, false: {}} {
		shards := []cluster.ShardStatus{status(0, "a", "b", true), status(1, "a", "b", true), status(2, "b", "c", inStep)}
		if got := planLeaders(shards, func(string) bool { return true }, func(int) bool { return true }); !maps.Equal(got, want) {
			t.Errorf("the plan is %v, want %v", got, want)
		}
	}
}
