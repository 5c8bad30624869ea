package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/store/kv"
)

// restartWith starts a machine again, as a release that reads up to a format.
func (m *machine) restartWith(t *testing.T, reads kv.Format) {
	t.Helper()
	must(t, m.stop())
	m.readsUpTo = reads
	m.start(t)
}

func (m *machine) awaitIndexOf(t *testing.T, leader *Node) {
	t.Helper()
	want, err := leader.Replica.Position()
	must(t, err)
	await(t, "node "+m.name+" has caught up", func() bool {
		at, err := m.Replica.Position()
		return err == nil && at.Index >= want.Index
	})
}

func awaitBehind(t *testing.T, leader *Node, want ...string) {
	t.Helper()
	await(t, "the leader says: "+strings.Join(want, ", "), func() bool { return leader.Leading() && slices.Equal(leader.Behind(2), want) })
}

func (r *leaderStore) raiseFormat(t *testing.T) {
	t.Helper()
	await(t, "all nodes read format 2", func() bool { return r.group.node.CommonFormat() == 2 })
	r.Gate.RLock()
	r.RaiseFormat(2)
	r.Gate.RUnlock()
	must(t, r.Sync())
}

func TestANewClusterOfNewNodesHasTheirFormatFromTheStart(t *testing.T) {
	if format := awaitOffice(t, startThree(t)).Format(); format != 2 {
		t.Fatalf("its first store has format %v", format)
	}
}

func TestOnlyRunningNodesWithTheNewReleaseCountTowardsANewFormat(t *testing.T) {
	machines := startReleases(t, 2, 2, 1)
	r, b, c := awaitOffice(t, machines), machines[1], machines[2]
	awaitBehind(t, r.group.node, "node c needs the upgrade")
	must(t, r.commit(1))

	// Node b has said that it reads 2, and is then rolled back.
	b.awaitIndexOf(t, r.group.node)
	must(t, b.stop())
	awaitBehind(t, r.group.node, "node b is not running", "node c needs the upgrade")
	b.restartWith(t, 1)
	awaitBehind(t, r.group.node, "node b needs the upgrade", "node c needs the upgrade")
	c.restartWith(t, 2)
	awaitBehind(t, r.group.node, "node b needs the upgrade")
	must(t, r.commit(1))
	b.awaitIndexOf(t, r.group.node)
	if r.group.node.CommonFormat() != 1 || r.Format() != 1 {
		t.Fatalf("all read format %v, and the store has %v", r.group.node.CommonFormat(), r.Format())
	}
}

// startUpgraded returns a cluster that was founded with format 1, and whose nodes now all read 2.
func startUpgraded(t *testing.T) ([]*machine, *leaderStore) {
	machines := startReleases(t, 2, 2, 1)
	r := awaitOffice(t, machines)
	must(t, r.commit(1))
	machines[2].restartWith(t, 2)
	return machines, r
}

func TestANewFormatOutlastsAPowerCutAndANodeThatStaysDown(t *testing.T) {
	machines, r := startUpgraded(t)
	r.raiseFormat(t)
	for _, m := range machines {
		m.disk = m.disk.CrashClone(vfs.CrashCloneCfg{})
	}
	_ = r.Close() // what follows the cut does not count
	for _, m := range machines {
		must(t, m.stop())
	}
	for _, m := range machines[1:] {
		m.start(t)
	}
	if next := awaitOffice(t, machines[1:]); next.Format() != 2 || next.commits != r.commits {
		t.Fatalf("the next leader has format %v, and %d of %d commits", next.Format(), next.commits, r.commits)
	}
}

func TestAfterTheSwitchAnOldReleaseIsRefusedOnItsFolderAndOnAnEmptyOne(t *testing.T) {
	machines, r := startUpgraded(t)
	r.raiseFormat(t)
	c := machines[2]
	c.awaitIndexOf(t, r.group.node)
	must(t, c.stop())
	c.readsUpTo = 1
	_, err := Start(c.configOn(c.disk))
	wantError(t, err, `it has format "2"`)

	c.disk = vfs.NewCrashableMem()
	c.start(t)
	await(t, "the old node is told why it cannot join", func() bool {
		why := c.obstacle.Load()
		return why != nil && (*why).Error() == tooOld("c", 1, 2).Error()
	})

	c.restartWith(t, 2)
	c.awaitIndexOf(t, r.group.node)
	if format := c.Replica.Format(); format != 2 {
		t.Fatalf("the checkpoint has left the node with format %v", format)
	}
}

// A node counts as running for a moment after it has stopped, so it can miss the switch and be rolled back.
func TestAnOldReleaseThatMissedTheSwitchAppliesNothingAfterIt(t *testing.T) {
	machines, r := startUpgraded(t)
	c := machines[2]
	await(t, "all nodes read format 2", func() bool { return r.group.node.CommonFormat() == 2 })
	must(t, c.stop())
	r.Gate.RLock()
	r.RaiseFormat(2)
	r.Gate.RUnlock()
	must(t, r.commit(1))

	c.restartWith(t, 1)
	_, _, err := c.call(t.Context(), member{Name: "a"}, request{Purpose: toSend})
	wantError(t, err, tooOld("c", 1, 2).Error())
	c.restartWith(t, 2)
	c.awaitIndexOf(t, r.group.node)
	if format := c.Replica.Format(); format != 2 {
		t.Fatalf("the log has left the node with format %v", format)
	}
}
