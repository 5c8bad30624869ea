package sharding

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cairnmq/cairnmq/internal/cluster"
)

// This file tells how a cluster is doing, with or without a map. Without one, only the leader can.

// Empty is the role of a node that is running, and has no replica.
const Empty = "empty"

// NodeStatus is a node in all its shards. Leader is about shard 0, and Lag is the largest of its replicas'.
type NodeStatus struct {
	cluster.Status
	// Shards are those that it has a replica of, and Leads those that it leads.
	Shards, Leads []int
	Leaving       bool
}

// Nodes returns them in order of name.
func (p *Peers) Nodes() (all []NodeStatus) {
	m := p.Node.Map()
	if m == nil {
		for _, s := range p.Node.Nodes() {
			all = append(all, OfOneShard(s))
		}
		return all
	}
	shards := p.Node.Shards(m)
	for _, peer := range p.Node.Peers(m) {
		n := NodeStatus{Shards: m.ShardsOn(peer.Name), Leaving: peer.Leaving, Status: cluster.Status{
			Name: peer.Name, Address: peer.Address, Role: cluster.Voter, Running: peer.Running, LowOnDisk: peer.LowOnDisk, Reads: peer.Reads, Resources: peer.Resources,
		}}
		for _, s := range shards {
			n.add(s)
		}
		if len(n.Shards) == 0 && n.Running {
			n.Role = Empty
		} else if len(n.Shards) == 0 {
			n.Role = cluster.Expected
		}
		all = append(all, n)
	}
	return all
}

// OfOneShard returns the status of a node in a cluster without a map.
func OfOneShard(s cluster.Status) NodeStatus {
	n := NodeStatus{Status: s, Shards: []int{0}}
	if s.Leader {
		n.Leads = n.Shards
	}
	return n
}

func (n *NodeStatus) add(s cluster.ShardStatus) {
	if s.Leader == n.Name {
		n.Leads, n.Leader = append(n.Leads, s.ID), n.Leader || s.ID == 0
	}
	if s.Leader == "" || !slices.Contains(s.Nodes, n.Name) {
		return
	}
	replica := replicaOn(s, n.Name)
	n.Lag = max(n.Lag, replica.Lag)
	if replica.Role != cluster.Voter {
		n.Role = cluster.Learner
	}
}

func replicaOn(s cluster.ShardStatus, node string) cluster.Replica {
	if i := slices.IndexFunc(s.Replicas, func(r cluster.Replica) bool { return r.Node == node }); i >= 0 {
		return s.Replicas[i]
	}
	return cluster.Replica{Node: node, Role: cluster.Expected}
}

// Statuses returns those of the shards, in order.
func (p *Peers) Statuses() []cluster.ShardStatus {
	if m := p.Node.Map(); m != nil {
		return p.Node.Shards(m)
	}
	return []cluster.ShardStatus{OnlyShard(p.Node.Nodes())}
}

// OnlyShard returns the status of shard 0 in a cluster without a map.
func OnlyShard(nodes []cluster.Status) cluster.ShardStatus {
	s := cluster.ShardStatus{Serving: true, Settled: true}
	for _, n := range nodes {
		s.Nodes, s.Replicas = append(s.Nodes, n.Name), append(s.Replicas, cluster.Replica{Node: n.Name, Role: n.Role, InStep: n.InStep, Lag: n.Lag})
		if n.Leader {
			s.Leader = n.Name
		}
	}
	return s
}

// CheckSpare returns nil if every shard could go on without any one more node.
func (p *Peers) CheckSpare() error {
	m := p.Node.Map()
	if m == nil && !p.Node.HasSpare() {
		return errors.New("the cluster would have no majority")
	} else if m == nil {
		return nil
	}
	for _, s := range p.Node.Shards(m) {
		if !s.Spare {
			return fmt.Errorf("shard %d would have no majority", s.ID)
		}
	}
	return nil
}

// CheckOwnReplicas is for a cluster with a map. It returns nil if all of this node's would count towards a majority at once.
func (p *Peers) CheckOwnReplicas() error {
	name := p.Node.Name()
	for _, s := range p.Statuses() {
		switch replica := replicaOn(s, name); {
		case !slices.Contains(s.Nodes, name):
		case s.Leader == "":
			return fmt.Errorf("shard %d has no leader", s.ID)
		case replica.Role != cluster.Voter:
			return fmt.Errorf("node %s has no vote in shard %d yet", name, s.ID)
		case !replica.InStep:
			return fmt.Errorf("node %s is catching up in shard %d, and lacks %d commits", name, s.ID, replica.Lag)
		}
	}
	return nil
}

// Standing is for a cluster with a map. The node counts as a leader if it leads any shard, and has a leader if every shard has.
func (p *Peers) Standing() cluster.Standing {
	s := cluster.Standing{Role: cluster.Joining}
	s.HasLeader = !slices.ContainsFunc(p.Statuses(), func(shard cluster.ShardStatus) bool { return shard.Founder == nil && !shard.Serving })
	for _, n := range p.Nodes() {
		if n.Name != p.Node.Name() || n.Role == Empty {
			continue
		}
		s.Role, s.Lag = n.Role, n.Lag
		if len(n.Leads) > 0 {
			s.Role = cluster.Leader
		}
	}
	return s
}
