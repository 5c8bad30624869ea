package cluster

import (
	"cmp"
	"math"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/cairnmq/cairnmq/store/kv"
)

// followMap takes a group one step towards the nodes that the map wants for it, if this node leads.
// A new node comes first, as a learner. An old voter goes only when all the wanted ones vote, so the
// shard never has fewer copies than it should.
func (c *core) followMap() {
	m := c.node.Map()
	if m == nil || c.changing != nil || c.successor != 0 || !c.settled() {
		return
	}
	shard, exists := m.withSerial(c.serial)
	// An earlier leader may have had a newer map than this node has yet.
	if !exists || shard.Plan < c.roster.Plan {
		return
	}
	next := c.roster
	next.Plan = shard.Plan
	// A refusal only means that it is tried again at the next tick.
	allVote := true
	for _, name := range shard.Nodes {
		wanted, listed := next.byName(name)
		if !listed {
			_ = c.propose(raftpb.ConfChangeAddLearnerNode, 0, next.with(m.member(name)), nobodyWaits())
			return
		}
		allVote = allVote && wanted.Voter
	}
	extra, found := next.find(func(one member) bool { return !slices.Contains(shard.Nodes, one.Name) && (!one.Voter || allVote) })
	switch {
	case found && extra.ID == c.id:
		for _, name := range shard.Nodes {
			if c.transferTo(name) == nil {
				return
			}
		}
	case found && c.checkRemoval(extra, next.without(extra)) == nil:
		_ = c.propose(raftpb.ConfChangeRemoveNode, extra.ID, next.without(extra), nobodyWaits())
	case next.Plan != c.roster.Plan:
		_ = c.propose(raftpb.ConfChangeAddLearnerNode, 0, next, nobodyWaits())
	}
}

// retire empties this node's replica of shard 0, which the group has let go of, and goes on under a new id.
// The folder stays open, since it holds the node's place in the cluster, and its other shards.
func (c *core) retire() error {
	if c.truncating.Load() || !c.receiving.TryLock() {
		return nil // it is asked again
	}
	defer c.receiving.Unlock()
	c.endOffice()
	if err := c.await(c.applier.drained()); err != nil {
		return err
	}
	c.SetNote(retiredNote, encode(true))
	if err := c.Commit(true); err != nil {
		return err
	}
	if err := c.finishRetiring(); err != nil {
		return err
	}
	c.id, c.roster, c.handed, c.forgotten = c.identity.Load().ID, roster{}, kv.Position{}, 0
	c.applier.term.Store(0)
	c.dismissSenders()
	clear(c.heard)
	c.config.Log.Info().Msg("removed this node's replica of shard 0")
	err := cmp.Or(c.endDoubt(), c.startRaft())
	c.publishView()
	return err
}

// finishRetiring does nothing unless a retirement has begun. After a crash it is run again.
func (g *Group) finishRetiring() error {
	var self identity
	var retired bool
	l := g.raftLog
	_, retiredErr := l.readNote(retiredNote, &retired)
	_, err := l.readNote(identityNote, &self)
	if err := cmp.Or(retiredErr, err); err != nil || !retired {
		return err
	}
	if err := g.Replica.Clear(); err != nil {
		return err
	}
	self.ID = newID()
	l.Drop(0, math.MaxUint64)
	l.logState, l.outline, l.recent, l.recentSize = logState{}, nil, nil, 0
	l.SetNote(stateNote, encode(l.logState))
	l.SetNote(identityNote, encode(self))
	l.SetNote(retiredNote, encode(false))
	if err := l.Commit(true); err != nil {
		return err
	}
	g.identity.Store(&self)
	return l.Forget(math.MaxUint64)
}
