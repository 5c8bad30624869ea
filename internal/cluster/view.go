package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/store/kv"
)

var errNoMajority = errors.New("the cluster has no leader: this node cannot reach a majority of its nodes")

// The roles of a node.
const (
	Voter   = "voter"
	Learner = "learner"
	// Expected has been added, and has not yet come.
	Expected = "expected"
)

// Status is a node as the leader sees it.
type Status struct {
	Name, Address, Role string
	Running, Leader     bool
	// Lag is how many commits it lacks.
	Lag uint64
	// LowOnDisk is what it says of itself, if it is running.
	LowOnDisk bool
	// Reads is the newest format that it reads, or 0 if it is not running.
	Reads kv.Format
	// Resources is nil unless it is running, and has told of them.
	Resources *Resources

	// InStep is set if it runs, and is not catching up.
	InStep bool

	id uint64
}

// view is what other goroutines may know of Raft's state. It never changes.
type view struct {
	// leader has the ID 0 if there is none, and since is when that last changed.
	leader member
	since  time.Time
	// leadership ends when the leader changes.
	leadership    context.Context
	endLeadership context.CancelFunc

	leading, listed, votes, inDoubt bool
	committed, lag                  uint64
	roster                          roster
	// The rest is known to a leader alone.
	nodes           []Status
	spare, inOffice bool
	term            uint64
}

func (v *view) awaitsHandover() bool { return v.leading || v.leader.ID == 0 }

func (c *core) publishView() {
	status, previous := c.raw.BasicStatus(), c.view.Load()
	v := &view{since: previous.since, leadership: previous.leadership, endLeadership: previous.endLeadership, leading: c.leads(), inDoubt: c.InDoubt(), roster: c.roster}
	self, listed := c.roster.byID(c.id)
	v.listed, v.votes, v.committed, v.lag = listed, self.Voter, status.GetCommit(), c.ownLag(status.GetCommit())
	// Raft's own idea of the leader is not enough: a learner keeps it for ever, since it calls no election.
	if c.isRunning(status.Lead) {
		v.leader, _ = c.locate(status.Lead)
	}
	if v.leader.ID != previous.leader.ID {
		if previous.endLeadership != nil {
			previous.endLeadership()
		}
		v.since = time.Now()
		v.leadership, v.endLeadership = context.WithCancel(c.life)
		if v.leader.ID == 0 {
			c.config.Log.Warn().Msg("the cluster has no leader")
		} else {
			c.config.Log.Info().Str("leader", v.leader.Name).Uint64("term", status.GetTerm()).Msg("the cluster has a leader")
		}
	}
	if v.leading {
		voters := c.roster.confState().Voters
		v.nodes, v.spare = c.statuses(status.GetCommit()), c.inStep(voters...)-1 > len(voters)/2
	}
	v.inOffice, v.term = c.office != nil, status.GetTerm()
	c.view.Store(v)
	if v.leading != previous.leading || v.inOffice != previous.inOffice {
		c.node.reportSoon()
	}
}

func (c *core) statuses(committed uint64) (nodes []Status) {
	progress := c.progress()
	c.health[c.id] = c.node.ownHealth()
	for _, m := range c.roster.Members {
		if newest, _ := c.roster.byName(m.Name); newest != m {
			continue
		}
		role := Learner
		if m.Voter {
			role = Voter
		} else if m.ID == 0 {
			role = Expected
		}
		s := Status{
			Name: m.Name, Address: c.addressOf(m), Role: role, Running: c.isRunning(m.ID), Leader: m.ID == c.id,
			Lag: committed - min(progress[m.ID].Match, committed), LowOnDisk: c.isRunning(m.ID) && c.health[m.ID].LowOnDisk,
			Reads: c.formatReadBy(m.ID), id: m.ID, InStep: c.inStep(m.ID) > 0,
		}
		if s.Running {
			s.Resources = c.health[m.ID].Resources
		}
		nodes = append(nodes, s)
	}
	slices.SortFunc(nodes, func(a, b Status) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// SetLowOnDisk changes what this node says of itself to the leader.
func (n *Node) SetLowOnDisk(low bool) { n.lowOnDisk.Store(low) }

// Leading reports whether this node is the leader.
func (g *Group) Leading() bool { return g.view.Load().leading }

// Nodes returns them all, in order of name, if this one leads.
func (g *Group) Nodes() []Status { return g.view.Load().nodes }

// HasSpare reports whether the cluster could go on without any one more node, if this one leads.
func (g *Group) HasSpare() bool { return g.view.Load().spare }

// Leaderless returns for how long this node has known no leader.
func (g *Group) Leaderless() time.Duration {
	if v := g.view.Load(); v.leader.ID == 0 {
		return time.Since(v.since)
	}
	return 0
}
