package cluster

import (
	"errors"
	"fmt"
)

// Resources are what a node has and uses. It tells the others. The first release tells nothing.
type Resources struct {
	UptimeMillis int64 `json:"uptime"`
	Processors   int   `json:"processors"`
	MemoryUsed   int64 `json:"memory_used"`
	MemoryLimit  int64 `json:"memory_limit"`
	MemoryAlarm  bool  `json:"memory_alarm"`
	DiskUsed     int64 `json:"disk_used"`
	// DiskFree is negative if it cannot be told.
	DiskFree        int64 `json:"disk_free"`
	DiskFreeLimit   int64 `json:"disk_free_limit"`
	Descriptors     int   `json:"descriptors"`
	DescriptorLimit int   `json:"descriptor_limit"`
	Sockets         int   `json:"sockets"`
	SocketLimit     int   `json:"socket_limit"`
}

// SetResources changes what this node says of itself.
func (n *Node) SetResources(r Resources) { n.resources.Store(&r) }

// The roles that only a Standing has.
const (
	Leader = "leader"
	// Joining is not yet a member, or has been removed.
	Joining = "joining"
)

// Standing is a node as it sees itself.
type Standing struct {
	// Role is Leader, Voter, Learner or Joining.
	Role      string
	HasLeader bool
	// Lag is how many it lacks of the commits that it has heard of.
	Lag uint64
}

// Standing returns this node's.
func (g *Group) Standing() Standing {
	v := g.view.Load()
	s := Standing{Role: Joining, HasLeader: v.leader.ID != 0 && !v.roster.Founding, Lag: v.lag}
	switch {
	case v.leading:
		s.Role = Leader
	case v.votes:
		s.Role = Voter
	case v.listed:
		s.Role = Learner
	}
	return s
}

// ownLag goes by the others' reports, since Raft tells a follower of no commit beyond the end of its own log.
func (c *core) ownLag(committed uint64) uint64 {
	for id, h := range c.health {
		if c.isRunning(id) && id != c.id {
			committed = max(committed, h.Committed)
		}
	}
	return committed - min(c.handed.Index, committed)
}

// CheckCaughtUp is for the leader. It returns nil if the node with an id would count towards a majority at once.
func (g *Group) CheckCaughtUp(id uint64) error {
	for _, s := range g.Nodes() {
		switch {
		case s.id != id:
		case s.Role != Voter:
			return fmt.Errorf("node %s has no vote yet", s.Name)
		case !s.InStep:
			return fmt.Errorf("node %s is catching up, and lacks %d commits", s.Name, s.Lag)
		default:
			return nil
		}
	}
	return errors.New("the node is not a member yet")
}
