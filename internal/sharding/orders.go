package sharding

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/cluster"
)

// This file has what administrators ask of the Keeper, apart from moves. A refusal changes nothing.

// layoutOrFirst returns the layout, or else the one that a cluster without a map would begin with. The caller holds editing.
func (k *Keeper) layoutOrFirst() (l cluster.Layout, r room, _ error) {
	if l, exists := k.layout(); exists && k.node.Map() == nil {
		return l, nil, errStopping // the first layout could not be committed
	} else if exists {
		return l, roomOf(k.node.Peers(k.node.Map())), nil
	}
	if err := k.broker.CheckShardsOffered(); err != nil {
		return l, nil, err
	}
	l.Shards, r = []cluster.Shard{{Plan: 1}}, room{}
	for _, s := range k.node.Nodes() {
		if s.Role != cluster.Voter {
			return l, nil, fault.Precondition.Errorf("node %s has not joined yet: wait until it votes, or remove it", s.Name)
		}
		l.Nodes, l.Shards[0].Nodes = append(l.Nodes, cluster.MapNode{Name: s.Name, Address: s.Address}), append(l.Shards[0].Nodes, s.Name)
		r.add(s.Name, s.Resources, !s.LowOnDisk)
	}
	if len(l.Nodes) == 0 {
		return l, nil, errStopping
	}
	return l, r, nil
}

var errStopping = fault.Unavailable.Errorf("shard 0 is changing its leader: look at what has been done, and try again")

// AddShards returns their numbers, once they have formed and take vhosts.
func (k *Keeper) AddShards(ctx context.Context, count, replicas int) ([]int, error) {
	added, err := k.beginShards(ctx, count, replicas)
	var ids []int
	for err == nil && len(added) > 0 {
		switch s, exists := k.node.Map().Shard(added[0].ID); {
		case !exists || s.Serial != added[0].Serial:
			err = fault.Unavailable.Errorf("shard %d has not formed on nodes %s, and was taken out again: their logs say why", added[0].ID, strings.Join(added[0].Nodes, ", "))
		case s.Founder == nil:
			ids, added = append(ids, s.ID), added[1:]
		case !pause(ctx, tendPause/4) || k.life.Err() != nil:
			err = errStopping
		}
	}
	return ids, err
}

func (k *Keeper) beginShards(ctx context.Context, count, replicas int) (added []cluster.Shard, _ error) {
	k.editing.Lock()
	defer k.editing.Unlock()
	before, r, err := k.layoutOrFirst()
	if err != nil {
		return nil, err
	}
	l := before.Clone()
	ids, err := planShards(&l, r, count, replicas)
	if err != nil {
		return nil, err
	}
	// A founder is named by its run, and nodes report those only once there is a map.
	if k.node.Map() == nil {
		if err := k.setLayout(before); err != nil {
			return nil, err
		}
	}
	runs, err := k.awaitRuns(ctx, r)
	if err != nil {
		return nil, err
	}
	leads := map[string]int{}
	for _, s := range k.node.Shards(k.node.Map()) {
		leads[s.Leader]++
	}
	for _, id := range ids {
		s, _ := l.Shard(id)
		founder := slices.MinFunc(s.Nodes, func(a, b string) int { return leads[a] - leads[b] })
		leads[founder]++
		s.Serial, s.Founder = k.broker.NewSerial(), &cluster.Founder{Name: founder, Run: runs[founder]}
		added = append(added, *s)
	}
	return added, k.setLayout(l)
}

func (k *Keeper) awaitRuns(ctx context.Context, nodes room) (map[string]uint64, error) {
	for start := time.Now(); k.node.Map() != nil; {
		runs, silent := map[string]uint64{}, ""
		for _, p := range k.node.Peers(k.node.Map()) {
			runs[p.Name] = p.Run
			if _, isWanted := nodes[p.Name]; isWanted && !p.Running {
				silent = p.Name
			}
		}
		if silent == "" {
			return runs, nil
		} else if time.Since(start) > spreadPatience || !pause(ctx, retryPause) {
			return nil, fault.Unavailable.Errorf("node %s does not answer", silent)
		}
	}
	return nil, errStopping
}

// RemoveShard refuses one that has a vhost.
func (k *Keeper) RemoveShard(id int) error {
	k.editing.Lock()
	defer k.editing.Unlock()
	l, _ := k.layout()
	if id == 0 {
		return fault.Precondition.Errorf("shard 0 keeps the users and the map, and cannot be removed")
	} else if _, exists := l.Shard(id); !exists {
		return fault.NotFound.Errorf("there is no shard %d", id)
	}
	l.Shards = slices.DeleteFunc(l.Shards, func(s cluster.Shard) bool { return s.ID == id })
	return k.setLayout(l)
}

// AddNode lets one join. In a cluster of one shard it gets a copy of that, and otherwise nothing until a rebalance.
func (k *Keeper) AddNode(name, address string) error {
	k.editing.Lock()
	defer k.editing.Unlock()
	if k.node.Map() == nil && len(k.node.Nodes()) < cluster.MaxMembers {
		return k.node.Add(name, address)
	}
	l, _, err := k.layoutOrFirst()
	if err := cmp.Or(cluster.CheckName(name), cluster.CheckAddress(address), err); err != nil {
		return err
	}
	for _, other := range l.Nodes {
		if other.Name == name {
			return fault.Precondition.Errorf("node %s is a member already", name)
		} else if other.Address == address {
			return fault.Precondition.Errorf("%s is the address of node %s", address, other.Name)
		}
	}
	if len(l.Nodes) >= cluster.MaxNodes {
		return fault.Precondition.Errorf("a cluster has %d nodes at most: remove one first", cluster.MaxNodes)
	}
	l.Nodes = append(l.Nodes, cluster.MapNode{Name: name, Address: address})
	return k.setLayout(l)
}

// RemoveNode takes one out of the cluster. With a map it only begins to, by moving the node's replicas to others.
func (k *Keeper) RemoveNode(name string) (isDone bool, _ error) {
	k.editing.Lock()
	defer k.editing.Unlock()
	if _, exists := k.layout(); !exists {
		return true, k.node.Remove(name)
	}
	l, r, err := k.layoutOrFirst()
	if err != nil {
		return false, err
	}
	node, listed := l.Node(name)
	if !listed {
		return false, fault.NotFound.Errorf("the cluster has no node %s", name)
	}
	node.Leaving = true
	if _, err := planSteps(l, r); err != nil {
		return false, err
	}
	return false, k.setLayout(l)
}

// Transfer begins to hand a node the lead of a shard.
func (k *Keeper) Transfer(ctx context.Context, shard int, node string) error {
	m := k.node.Map()
	if m == nil && shard == 0 {
		return k.node.Transfer(node)
	} else if m == nil || !slices.Contains(k.peers.Shards(), shard) {
		return fault.Precondition.Errorf("there is no shard %d", shard)
	}
	if _, listed := m.Node(node); listed && !slices.Contains(m.ShardsOn(node), shard) {
		return fault.Precondition.Errorf("node %s has no replica of shard %d", node, shard)
	}
	if shard == 0 {
		return k.node.Transfer(node) // a call would be cut off by the very change that it asks for
	}
	_, err := transferCall.On(ctx, k.peers, shard, node)
	return err
}

// Steps returns the step that is under way and those that are to follow. With rebalancing it is as if Rebalance had been called.
func (k *Keeper) Steps(rebalancing bool) (steps []cluster.Step, _ error) {
	m := k.node.Map()
	if m == nil {
		return nil, nil
	}
	l, peers := m.Clone(), k.node.Peers(m)
	if down := downNode(peers); rebalancing && down != "" {
		return nil, fault.Precondition.Errorf("node %s is not running: start it, or remove it", down)
	}
	for _, s := range l.Shards {
		if s.Step != nil {
			steps = append(steps, *s.Step)
		}
	}
	l.Rebalancing = l.Rebalancing || rebalancing
	rest, err := planSteps(l, roomOf(peers))
	return append(steps, rest...), err
}

// Rebalance begins to spread the replicas evenly, and returns the steps that this will take.
func (k *Keeper) Rebalance() ([]cluster.Step, error) {
	k.editing.Lock()
	defer k.editing.Unlock()
	steps, err := k.Steps(true)
	if err != nil || len(steps) == 0 {
		return nil, err
	}
	l, _ := k.layout()
	l.Rebalancing = true
	return steps, k.setLayout(l)
}
