package cluster

import (
	"cmp"
	"context"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/store/kv"
)

// This file tells what a node knows of a cluster that has a map.

// ShardStatus is a shard of the map, and how its group is doing.
type ShardStatus struct {
	Shard
	// Leader is empty if no node is known to lead it, and the rest is then unknown too.
	Leader string
	// Serving is set once the leader has its Office.
	Serving bool
	// Settled says that the nodes which the map wants, and no others, are its voters.
	Settled bool
	// Spare says that it could go on without any one more node.
	Spare    bool
	Replicas []Replica
}

// Peer is a node of the map. The fields after Running are as it has last reported, if it is running.
type Peer struct {
	MapNode
	Running    bool
	Run        uint64
	MapVersion uint64
	Reads      kv.Format
	LowOnDisk  bool
	Resources  *Resources
}

// Shards returns those of a map.
func (n *Node) Shards(m *Map) (all []ShardStatus) {
	for _, shard := range m.Shards {
		s := ShardStatus{Shard: shard}
		if led, found := n.leadOf(shard.Serial); found {
			s.Leader, s.Serving, s.Spare, s.Replicas = led.node, led.InOffice, led.Spare, led.Replicas
			s.Settled = led.Plan == shard.Plan && len(led.IDs) == len(shard.Nodes) && !slices.ContainsFunc(led.Replicas, func(r Replica) bool {
				return r.Role != Voter || !slices.Contains(shard.Nodes, r.Node)
			})
		}
		all = append(all, s)
	}
	return all
}

// Peers returns the nodes of a map, this one too.
func (n *Node) Peers(m *Map) (all []Peer) {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	reports := n.reportsLocked(m, n.ownCondition())
	for _, node := range m.Nodes {
		p := Peer{MapNode: node}
		p.Address = n.addressOf(m.member(node.Name))
		if r := reports[node.Name]; r != nil {
			p.Running, p.Run, p.MapVersion, p.Reads, p.LowOnDisk, p.Resources = true, r.Run, r.MapVersion, r.Reads, r.LowOnDisk, r.Resources
		}
		all = append(all, p)
	}
	return all
}

// Leader returns the node that serves a shard. The context ends when that is no longer so, or the node has fallen silent.
func (n *Node) Leader(shard int) (name string, _ context.Context, _ error) {
	m := n.Map()
	if _, listed := m.Node(n.config.Name); !listed {
		return "", nil, notAMember(n.config.Name)
	}
	s, exists := m.Shard(shard)
	if !exists {
		return "", nil, fault.Unavailable.Errorf("there is no shard %d", shard)
	}
	led, found := n.leadOf(s.Serial)
	if !found || !led.InOffice {
		return "", nil, fault.Unavailable.Errorf("shard %d has no leader that node %s can reach", shard, n.config.Name)
	}
	return led.node, led.life, nil
}

// Unserved returns for how long this node has known of no leader that serves a shard.
func (n *Node) Unserved(shard int) time.Duration {
	s, exists := n.Map().Shard(shard)
	if !exists {
		return 0
	}
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	return time.Duration(n.ticks.Load()-n.peers.servedIn[s.Serial]) * tick
}

// expectLeaders has Unserved count from now for the shards that are new to this node.
func (n *Node) expectLeaders(m *Map) {
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	before := n.peers.servedIn
	n.peers.servedIn = map[uint64]int64{}
	for _, s := range m.Shards {
		n.peers.servedIn[s.Serial] = cmp.Or(before[s.Serial], n.ticks.Load())
	}
}

// DialRequests returns a link to a node, which gives it to its Config.AcceptRequests. That may be this node.
func (n *Node) DialRequests(name string) (net.Conn, error) {
	l, _, err := n.call(n.life, n.Map().member(name), request{Purpose: toRequest})
	return plainLink{l}, err
}

// plainLink hides that a link has TLS, which HTTP would take for its own.
type plainLink struct{ net.Conn }

func (n *Node) admitRequests(l link) error {
	if !l.accept() {
		return net.ErrClosed
	}
	n.config.AcceptRequests(plainLink{l})
	return nil
}

// ShardFolders returns the folders of the replicas in a stopped node's, other than that of shard 0, by shard.
func ShardFolders(options kv.Options) (map[int]string, error) {
	folder := kv.FolderAt(options.FS, filepath.Join(options.Dir, ShardsFolder))
	names, err := folder.List()
	found := map[int]string{}
	for _, name := range names {
		if shard, _, isReplica := parseFolderName(name); isReplica {
			found[shard] = folder.Path(name)
		}
	}
	return found, err
}
