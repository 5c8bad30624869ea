package cluster

import (
	"errors"
	"path"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"
)

// Remove refuses this, but a node can be elected after its removal was proposed.
func TestALeaderThatIsRemovedStepsDown(t *testing.T) {
	machines := startThree(t)
	first := awaitOffice(t, machines)
	must(t, first.group.node.ask(func(c *core) error {
		self, _ := c.roster.byID(c.id)
		return c.propose(raftpb.ConfChangeRemoveNode, c.id, c.roster.without(self), nobodyWaits())
	}))
	await(t, "its office has ended", closed(first.Ended()))
	second := awaitOffice(t, without(machines, first.group.node))
	must(t, second.commit(1))
	await(t, "two nodes are listed", func() bool { return len(second.group.node.Nodes()) == 2 })
}

func TestAVoterThatIsCatchingUpIsNotReliedOn(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	behind, other := without(machines, r.group.node)[0], without(machines, r.group.node)[1]
	await(t, "a node is spare", r.group.node.HasSpare)
	must(t, behind.stop())
	last := read(r.group.node, (*core).last)
	must(t, r.commit(1))
	must(t, r.commit(64))
	must(t, r.commit(64))
	await(t, "the log is truncated", func() bool { return r.group.node.base() > last })
	arriving, mend := behind.hold("data/incoming/*")
	defer mend()
	behind.start(t)
	await(t, "the checkpoint arrives", closed(arriving))
	await(t, "all run", func() bool {
		return !slices.ContainsFunc(r.group.node.Nodes(), func(s Status) bool { return !s.Running })
	})

	if r.group.node.HasSpare() {
		t.Error("a node is said to be spare")
	}
	wantError(t, r.group.node.Remove(other.name), "no majority")
	wantError(t, r.group.node.Transfer(behind.name), "still catching up")
	mend()
	await(t, "a node is spare again", r.group.node.HasSpare)
}

func TestALearnerIsDroppedWhenTheFolderThatItReplacesIsBack(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	members := func() []member { return read(r.group.node, func(c *core) []member { return c.roster.Members }) }
	m, before := without(machines, r.group.node)[0], members()
	must(t, m.stop())
	own := m.disk
	m.disk = vfs.NewCrashableMem()
	m.onWrite.Store(new(func(file string) error {
		if path.Dir(file) == "data/incoming" {
			return errors.New("it never catches up")
		}
		return nil
	}))
	m.start(t)
	await(t, "there is a learner", func() bool { return len(members()) > len(before) })
	_ = m.stop() // its disk may have failed by now
	m.disk = own
	m.onWrite.Store(nil)
	m.start(t)
	await(t, "the members are as before", func() bool { return slices.Equal(members(), before) })
}

func TestTwoNodesCannotHaveOneAddress(t *testing.T) {
	machines := startThree(t)
	wantError(t, awaitOffice(t, machines).group.node.Add("d", machines[1].addresses["b"]), "is the address of node b")
}
