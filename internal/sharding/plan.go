package sharding

import (
	"cmp"
	"slices"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/store"
)

// This file decides where replicas go. It reads no clock and does no I/O.

// A node needs this much for each replica. Half of its memory and of its file descriptors is left for clients.
const (
	memoryPerReplica = 8 << 20
	// DescriptorsPerReplica are for its store and its log.
	DescriptorsPerReplica = store.MinOpenFiles + 8
)

// room has the nodes that are running, with the most replicas that each can have. That is 0 for one that takes no more.
type room map[string]int

func (r room) add(name string, resources *cluster.Resources, takesMore bool) {
	if resources == nil {
		return
	} else if !takesMore {
		r[name] = 0
		return
	}
	r[name] = int(min(resources.MemoryLimit/memoryPerReplica, cluster.MaxShards))
	if limit := resources.DescriptorLimit; limit > 0 {
		r[name] = min(r[name], limit/2/DescriptorsPerReplica)
	}
}

func (r room) isRunning(name string) bool {
	_, listed := r[name]
	return listed
}

// hasMajority reports whether more than half of some nodes are running.
func (r room) hasMajority(names []string) bool {
	return 2*len(slices.DeleteFunc(slices.Clone(names), r.isRunning)) < len(names)
}

func replicaCounts(l *cluster.Layout) map[string]int {
	counts := map[string]int{}
	for _, s := range l.Shards {
		for _, name := range s.Nodes {
			counts[name]++
		}
	}
	return counts
}

// emptiest returns the nodes that have room for one more replica, other than some, with the emptiest first.
func (r room) emptiest(l *cluster.Layout, except []string) (names []string) {
	counts := replicaCounts(l)
	for _, node := range l.Nodes {
		if !node.Leaving && counts[node.Name] < r[node.Name] && !slices.Contains(except, node.Name) {
			names = append(names, node.Name)
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return counts[a] - counts[b] })
	return names
}

// planShards adds some to a layout, each on the emptiest nodes and under the lowest free number. It returns the numbers.
func planShards(l *cluster.Layout, r room, count, replicas int) (ids []int, _ error) {
	switch {
	case count < 1 || count > cluster.MaxShards-len(l.Shards):
		return nil, fault.Precondition.Errorf("the count is %d, but a cluster has up to %d shards, and this one has %d", count, cluster.MaxShards, len(l.Shards))
	case replicas != 3 && replicas != 5:
		return nil, fault.Precondition.Errorf("a shard has 3 or 5 replicas, not %d", replicas)
	case replicas > len(l.Nodes):
		return nil, fault.Precondition.Errorf("%d replicas need as many nodes, and the cluster has %d", replicas, len(l.Nodes))
	case replicas > len(r):
		return nil, fault.Precondition.Errorf("%d replicas need as many nodes that are running, and there are %d", replicas, len(r))
	}
	for id := 1; len(ids) < count; id++ {
		if _, isTaken := l.Shard(id); isTaken {
			continue
		}
		nodes := r.emptiest(l, nil)
		if len(nodes) < replicas {
			return nil, fault.Precondition.Errorf("the nodes have room for %d more shards: each replica needs %d MiB of --memory-limit, %d of ulimit -n, and a disk with no alarm",
				len(ids), memoryPerReplica>>20, 2*DescriptorsPerReplica)
		}
		l.Shards, ids = append(l.Shards, cluster.Shard{ID: id, Nodes: slices.Sorted(slices.Values(nodes[:replicas])), Plan: 1}), append(ids, id)
	}
	return ids, nil
}

// take changes a layout as a step says.
func take(l *cluster.Layout, step cluster.Step) *cluster.Shard {
	s, _ := l.Shard(step.Shard)
	s.Nodes = slices.DeleteFunc(s.Nodes, func(name string) bool { return name == step.From })
	if step.To != "" {
		s.Nodes = slices.Sorted(slices.Values(append(s.Nodes, step.To)))
	}
	s.Plan++
	return s
}

// planSteps returns all that nextStep will, if nothing else changes.
func planSteps(l cluster.Layout, r room) (steps []cluster.Step, _ error) {
	for l = l.Clone(); ; {
		step, err := nextStep(&l, r)
		if step == nil {
			return steps, err
		}
		take(&l, *step)
		steps = append(steps, *step)
	}
}

// nextStep returns nil if the layout is as it should be, or with an error if a node that is leaving cannot be emptied.
func nextStep(l *cluster.Layout, r room) (*cluster.Step, error) {
	// Nodes that are down come first, since their shards have the fewest copies.
	var obstacle error
	for _, running := range []bool{false, true} {
		for _, node := range l.Nodes {
			if !node.Leaving || r.isRunning(node.Name) != running {
				continue
			}
			for _, id := range l.ShardsOn(node.Name) {
				step, err := stepOff(l, r, node.Name, id)
				if err == nil {
					return step, nil
				}
				obstacle = cmp.Or(obstacle, err)
			}
		}
	}
	if obstacle != nil {
		return nil, obstacle
	}
	first := l.Shards[0]
	// A cluster of one shard has it on every node, as far as that goes.
	if free := r.emptiest(l, first.Nodes); len(l.Shards) == 1 && len(first.Nodes) < cluster.MaxMembers && len(free) > 0 {
		return &cluster.Step{To: free[0]}, nil
	}
	if !l.Rebalancing || len(l.Shards) == 1 {
		return nil, nil
	}
	return cmp.Or(resizeShardZero(l, r), evenOut(l, r)), nil
}

func hasUsualSize(s *cluster.Shard) bool { return len(s.Nodes) == 3 || len(s.Nodes) == 5 }

// stepOff takes a replica off a node that is leaving.
func stepOff(l *cluster.Layout, r room, node string, id int) (*cluster.Step, error) {
	s, _ := l.Shard(id)
	free := r.emptiest(l, s.Nodes)
	rest := slices.DeleteFunc(slices.Clone(s.Nodes), func(name string) bool { return name == node })
	switch isAlone := len(l.Shards) == 1; {
	case !r.hasMajority(s.Nodes):
		return nil, fault.Precondition.Errorf("shard %d has no majority, which a change of its nodes needs: start more of them first", id)
	case len(free) > 0 && (hasUsualSize(s) || len(s.Nodes) < 3):
		return &cluster.Step{Shard: id, From: node, To: free[0]}, nil
	// Shard 0 may have any size, as it had before there were others.
	case id == 0 && (len(s.Nodes) > 3 || isAlone && len(s.Nodes) == 3) && r.hasMajority(rest):
		return &cluster.Step{From: node}, nil
	default:
		return nil, fault.Precondition.Errorf("no running node can take node %s's replica of shard %d: add a node first", node, id)
	}
}

// resizeShardZero gives it as many replicas as the largest other shard has. It began on every node.
func resizeShardZero(l *cluster.Layout, r room) *cluster.Step {
	first, counts := &l.Shards[0], replicaCounts(l)
	wanted := len(slices.MaxFunc(l.Shards[1:], func(a, b cluster.Shard) int { return len(a.Nodes) - len(b.Nodes) }).Nodes)
	switch free := r.emptiest(l, first.Nodes); {
	case len(first.Nodes) > wanted:
		return &cluster.Step{From: slices.MaxFunc(first.Nodes, func(a, b string) int { return counts[a] - counts[b] })}
	case len(first.Nodes) < wanted && len(free) > 0:
		return &cluster.Step{To: free[0]}
	default:
		return nil
	}
}

// evenOut takes a replica from the fullest node to the emptiest, if that has at least two fewer.
func evenOut(l *cluster.Layout, r room) *cluster.Step {
	counts, free := replicaCounts(l), r.emptiest(l, nil)
	fullest := slices.MaxFunc(l.Names(), func(a, b string) int { return counts[a] - counts[b] })
	if len(free) == 0 || counts[fullest]-counts[free[0]] < 2 {
		return nil
	}
	// Shard 0 comes last, since a change of its leader interrupts the Keeper.
	for _, s := range slices.Backward(l.Shards) {
		if slices.Contains(s.Nodes, fullest) && !slices.Contains(s.Nodes, free[0]) {
			return &cluster.Step{Shard: s.ID, From: fullest, To: free[0]}
		}
	}
	return nil
}
