package cluster

import "slices"

// The limits of a Layout.
const (
	MaxNodes  = 32
	MaxShards = 64
)

// Map is what every node of a cluster with shards knows. The leader of shard 0 makes each version
// from what that shard has committed. A Map never changes.
type Map struct {
	Version uint64 `json:"version"`
	Layout
	// VHosts has the shard of each. The package only carries it, and the two fields below.
	VHosts map[string]Home `json:"vhosts"`
	// Keys has the vhost of each access key.
	Keys map[string]string `json:"keys,omitempty"`
	// ColonUsers are the users who have a colon in their names.
	ColonUsers []string `json:"colon_users,omitempty"`
}

// Home is where a vhost is.
type Home struct {
	Shard int `json:"shard"`
	// MovingTo is nil unless it is closed for a move.
	MovingTo *int `json:"moving_to,omitempty"`
}

// Layout is the nodes and the shards, in order of name and of number.
type Layout struct {
	Nodes  []MapNode `json:"nodes"`
	Shards []Shard   `json:"shards"`
	// Rebalancing is set until the replicas are spread evenly.
	Rebalancing bool `json:"rebalancing,omitempty"`
}

// MapNode is a node of a Layout.
type MapNode struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Leaving is set while its replicas are being moved to others.
	Leaving bool `json:"leaving,omitempty"`
}

// Shard is a Raft group as it is meant to be. Its leader brings it there.
type Shard struct {
	ID int `json:"id"`
	// Serial tells it from an earlier shard with the same number. It is 0 for shard 0.
	Serial uint64 `json:"serial,omitempty"`
	// Nodes are to have a replica. Plan rises with each change of them.
	Nodes []string `json:"nodes"`
	Plan  uint64   `json:"plan"`
	// Founder is nil once the shard has formed. Until then it takes no vhosts.
	Founder *Founder `json:"founder,omitempty"`
	// Step is the last change of Nodes, until the group has carried it out.
	Step *Step `json:"step,omitempty"`
}

// Founder is the one run of one node that may found a shard. A node that has started again since may have lost
// its folder, and would then found the shard a second time.
type Founder struct {
	Name string `json:"name"`
	Run  uint64 `json:"run"`
}

// Step takes a replica of a shard from one node to another. Either name may be empty.
type Step struct {
	Shard int    `json:"shard"`
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
}

// Names returns those of the nodes.
func (l *Layout) Names() (names []string) {
	for _, node := range l.Nodes {
		names = append(names, node.Name)
	}
	return names
}

// Node finds one by its name. The result points into the layout.
func (l *Layout) Node(name string) (*MapNode, bool) {
	return pointTo(l.Nodes, func(node MapNode) bool { return node.Name == name })
}

// Shard finds one by its number. The result points into the layout.
func (l *Layout) Shard(id int) (*Shard, bool) {
	return pointTo(l.Shards, func(s Shard) bool { return s.ID == id })
}

func (l *Layout) withSerial(serial uint64) (*Shard, bool) {
	return pointTo(l.Shards, func(s Shard) bool { return s.Serial == serial })
}

func pointTo[T any](all []T, wanted func(T) bool) (*T, bool) {
	if i := slices.IndexFunc(all, wanted); i >= 0 {
		return &all[i], true
	}
	return nil, false
}

// ShardsOn returns the numbers of those that a node is to have.
func (l *Layout) ShardsOn(node string) (ids []int) {
	for _, s := range l.Shards {
		if slices.Contains(s.Nodes, node) {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// Clone returns a copy that may be changed.
func (l *Layout) Clone() Layout {
	c := Layout{slices.Clone(l.Nodes), slices.Clone(l.Shards), l.Rebalancing}
	for i := range c.Shards {
		c.Shards[i].Nodes = slices.Clone(c.Shards[i].Nodes)
	}
	return c
}

func (l *Layout) member(name string) member {
	m := member{Name: name}
	if node, listed := l.Node(name); listed {
		m.Address = node.Address
	}
	return m
}
