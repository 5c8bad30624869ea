package cluster

import (
	"errors"
	"net"
	"strconv"

	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

const (
	// MaxMembers is for one shard.
	MaxMembers = 7
	minVoters  = 2
	// A learner gets its vote when it lacks no more commits than this.
	nearlyCaughtUp = 16
)

var errBusy = fault.Precondition.Errorf("another change of members or of the leader is under way: try again")

// CheckAddress refuses what cannot be a node's address.
func CheckAddress(address string) error {
	host, port, _ := net.SplitHostPort(address)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" {
		return fault.Precondition.Errorf("%q is not an address such as 10.0.0.1:25672", address)
	}
	return nil
}

// propose starts a change of members, of which only one may be under way. With the ID 0 it changes
// nothing for Raft, and serves only to put a new roster in the log.
func (c *core) propose(kind raftpb.ConfChangeType, id uint64, next roster, done chan<- error) error {
	if c.changing != nil || c.successor != 0 || !c.settled() {
		return errBusy
	}
	err := c.raw.ProposeConfChange(&raftpb.ConfChange{Type: &kind, NodeId: &id, Context: encode(next)})
	if err == nil {
		c.changing = done
	}
	return err
}

// nobodyWaits returns a place for the outcome of a change that the node makes by itself.
func nobodyWaits() chan<- error { return make(chan error, 1) }

// change returns once what a function has proposed is committed.
func (g *Group) change(propose func(c *core, done chan<- error) error) error {
	done := make(chan error, 1)
	if err := g.ask(func(c *core) error { return propose(c, done) }); err != nil {
		return err
	}
	return g.await(done)
}

// Add lets a node of that name join. It comes as a learner, and votes once it has caught up.
func (g *Group) Add(name, address string) error {
	if err := errors.Join(CheckName(name), CheckAddress(address)); err != nil {
		return err
	}
	return g.change(func(c *core, done chan<- error) error {
		if _, taken := c.roster.byName(name); taken {
			return fault.Precondition.Errorf("node %s is a member already", name)
		} else if other, taken := c.roster.find(func(m member) bool { return c.addressOf(m) == address }); taken {
			return fault.Precondition.Errorf("%s is the address of node %s", address, other.Name)
		} else if len(c.roster.Members) >= MaxMembers {
			return fault.Precondition.Errorf("a shard has %d nodes at most: remove one first", MaxMembers)
		}
		return c.propose(raftpb.ConfChangeAddLearnerNode, 0, c.roster.with(member{Name: name, Address: address}), done)
	})
}

// Remove takes a node out of the cluster, unless the rest would have no running majority.
func (g *Group) Remove(name string) error {
	for again := true; again; {
		err := g.change(func(c *core, done chan<- error) error {
			m, found := c.roster.find(func(m member) bool { return m.Name == name })
			if !found {
				return fault.NotFound.Errorf("the cluster has no node %s", name)
			}
			rest := c.roster.without(m)
			if err := c.checkRemoval(m, rest); err != nil {
				return err
			}
			_, again = rest.byName(name)
			return c.propose(raftpb.ConfChangeRemoveNode, m.ID, rest, done)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *core) checkRemoval(m member, rest roster) error {
	voters := rest.confState().Voters
	switch running := c.inStep(voters...); {
	case m.ID == c.id:
		return fault.Precondition.Errorf("node %s leads: transfer the lead first", m.Name)
	case m.Voter && len(voters) < minVoters:
		return fault.Precondition.Errorf("a cluster needs %d voters: add a node first", minVoters)
	case m.Voter && running <= len(voters)/2:
		return fault.Precondition.Errorf("without node %s only %d of %d voters would be running and caught up, which is no majority", m.Name, running, len(voters))
	}
	return nil
}

// Transfer begins to hand the lead to a node. The holder of the office stops first.
func (g *Group) Transfer(name string) error {
	return g.ask(func(c *core) error { return c.transferTo(name) })
}

func (c *core) transferTo(name string) error {
	switch m, found := c.roster.byName(name); {
	case !found:
		return fault.NotFound.Errorf("the cluster has no node %s", name)
	case m.ID == c.id:
	case !m.Voter || !c.isRunning(m.ID):
		return fault.Precondition.Errorf("node %s is not a running voter", name)
	case c.inStep(m.ID) == 0:
		return fault.Precondition.Errorf("node %s is still catching up", name)
	case c.office == nil || c.successor != 0 || c.changing != nil:
		return errBusy
	default:
		c.successor = m.ID
		close(c.office.resigning)
	}
	return nil
}

// admit makes a learner of a node that asks to join. It asks again until it is one.
func (c *core) admit(joiner member) error {
	if _, listed := c.roster.byID(joiner.ID); listed {
		return nil
	}
	switch known, found := c.roster.byName(joiner.Name); {
	case !found:
		return notAMember(joiner.Name)
	case c.isRunning(known.ID):
		return fault.Precondition.Errorf("another node is running under the name %s", joiner.Name)
	case known.ID == 0:
		joiner.Address = known.Address
		return c.propose(raftpb.ConfChangeAddLearnerNode, joiner.ID, c.roster.without(known).with(joiner), nobodyWaits())
	case known.Voter:
		joiner.Address = known.Address
		return c.propose(raftpb.ConfChangeAddLearnerNode, joiner.ID, c.roster.with(joiner), nobodyWaits())
	default: // a learner that has lost its folder too
		return c.propose(raftpb.ConfChangeRemoveNode, known.ID, c.roster.without(known).with(member{Name: known.Name, Address: known.Address}), nobodyWaits())
	}
}

// promoteLearners gives one that has caught up its vote, after removing the voter that it replaces.
func (c *core) promoteLearners() {
	if c.changing != nil || !c.settled() {
		return
	}
	committed := c.raw.BasicStatus().GetCommit()
	for id, p := range c.progress() {
		learner, _ := c.roster.byID(id)
		old, replaces := c.roster.find(func(m member) bool { return m.Name == learner.Name && m.Voter })
		// A refusal only means that it is tried again at the next tick.
		switch {
		case !p.IsLearner:
		case replaces && c.isRunning(old.ID): // the folder that was thought lost is back
			_ = c.propose(raftpb.ConfChangeRemoveNode, id, c.roster.without(learner), nobodyWaits())
		case !c.isRunning(id) || p.State != tracker.StateReplicate || p.Match+nearlyCaughtUp < committed:
		case replaces:
			_ = c.propose(raftpb.ConfChangeRemoveNode, old.ID, c.roster.without(old), nobodyWaits())
		default:
			voter := learner
			voter.Voter = true
			_ = c.propose(raftpb.ConfChangeAddNode, id, c.roster.without(learner).with(voter), nobodyWaits())
		}
	}
}
