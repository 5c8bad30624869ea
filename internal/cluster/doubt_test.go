package cluster

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/store/kv"
)

// kill stops the node, and leaves its disk as the end of its process would.
func (m *machine) kill(t *testing.T) {
	m.disk = m.copyOfDisk()
	must(t, m.stop())
}

func (m *machine) copyOfDisk() *vfs.MemFS {
	return m.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: rand.New(rand.NewPCG(0, 0))})
}

func isLogFile(name string) bool {
	return strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".segment")
}

// damageLog changes a byte of the last commit that leaderStore.commit put in the node's newest log.
func (m *machine) damageLog(t *testing.T) (path string) {
	names, err := m.disk.List("data/raft")
	must(t, err)
	path = "data/raft/" + slices.Max(slices.DeleteFunc(names, func(name string) bool { return !isLogFile(name) }))
	file, err := m.disk.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	must(t, err)
	content, err := io.ReadAll(file)
	must(t, err)
	_, err = file.WriteAt([]byte("F"), int64(bytes.LastIndex(content, []byte("filler"))))
	must(t, err)
	must(t, file.Close())
	return path
}

// loseMarks does what a power cut may, so that the damage can no longer be told from a torn write.
func (m *machine) loseMarks(t *testing.T) { must(t, m.disk.Remove("data/raft/synced")) }

func (n *Node) inDoubt() bool { return read(n, func(c *core) bool { return c.InDoubt() }) }

// commitWithoutOne has a leader and one follower make a last commit that the third node lacks.
func commitWithoutOne(t *testing.T, format kv.Format) (r *leaderStore, leader, follower, absent *machine) {
	machines := startReleases(t, format, format, format)
	r = awaitOffice(t, machines)
	must(t, r.commit(0))
	followers := without(machines, r.group.node)
	leader = machines[slices.IndexFunc(machines, func(m *machine) bool { return m.Node == r.group.node })]
	await(t, "both followers know that they vote", func() bool {
		return !slices.ContainsFunc(followers, func(m *machine) bool {
			return read(m.Node, func(c *core) int { return len(c.roster.confState().Voters) }) < 3
		})
	})
	awaitLogFormat(t, machines, format)
	// They store that knowledge with their next entry. A node that lacks it calls for no votes, and so is not heard.
	must(t, r.commit(0))
	await(t, "both followers have the entry", func() bool {
		return read(r.group.node, func(c *core) bool {
			return !slices.ContainsFunc(followers, func(m *machine) bool { return c.progress()[m.identity.Load().ID].Match < c.last() })
		})
	})
	followers[1].kill(t)
	must(t, r.commit(0))
	return r, leader, followers[0], followers[1]
}

func TestANodeWhoseLogIsDamagedDoesNotStart(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format kv.Format) {
		_, _, follower, _ := commitWithoutOne(t, format)
		follower.kill(t)
		path := follower.damageLog(t)
		follower.config.Folder.FS = follower.disk
		_, err := Start(follower.config)
		wantError(t, err, path+" is damaged")
		wantError(t, err, "it will join again")
	})
}

func TestANodeInDoubtDoesNotElectOneThatLacksACommit(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format kv.Format) {
		r, leader, follower, absent := commitWithoutOne(t, format)
		follower.kill(t)
		leader.kill(t)
		follower.damageLog(t)
		follower.loseMarks(t)
		follower.start(t)
		// The doubt outlasts the log that gave rise to it.
		follower.kill(t)
		follower.start(t)
		absent.start(t)
		await(t, "two elections would be overdue", func() bool {
			return read(follower.Node, func(c *core) int { return c.ticks }) > 4*electionTicks
		})
		if follower.Leading() || absent.Leading() {
			t.Fatal("two nodes that lack a commit have elected a leader")
		}
		await(t, "the node says why it waits", func() bool { return follower.obstacle.Load() != nil })
		wantError(t, *follower.obstacle.Load(), errInDoubt.Error())

		leader.start(t)
		if next := awaitOffice(t, []*machine{leader, follower, absent}); next.commits != r.commits {
			t.Fatalf("there are %d of %d commits", next.commits, r.commits)
		}
		await(t, "the doubt has ended", func() bool { return !follower.inDoubt() })
	})
}

func TestNodesThatAreAllInDoubtElectTheOneWithTheMost(t *testing.T) {
	inEachFormat(t, func(t *testing.T, format kv.Format) {
		r, leader, follower, absent := commitWithoutOne(t, format)
		follower.kill(t)
		leader.kill(t)
		machines := []*machine{leader, follower, absent}
		follower.damageLog(t)
		follower.loseMarks(t)
		for _, m := range []*machine{leader, absent} {
			doubt, err := m.disk.Create("data/raft/in-doubt", vfs.WriteCategoryUnspecified)
			must(t, err)
			must(t, doubt.Close())
		}
		for _, m := range machines {
			m.start(t)
		}
		if next := awaitOffice(t, machines); next.commits != r.commits {
			t.Fatalf("there are %d of %d commits", next.commits, r.commits)
		}
		await(t, "no doubt is left", func() bool { return !slices.ContainsFunc(machines, (*machine).inDoubt) })
	})
}

func TestAFollowerThatHasLostWhatItAcknowledgedEndsAndStaysOut(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	must(t, r.commit(0))
	follower := without(machines, r.group.node)[0]
	hasAll := func() bool {
		return read(r.group.node, func(c *core) bool { return c.progress()[follower.identity.Load().ID].Match == c.last() })
	}
	await(t, "the follower has all", hasAll)
	older := follower.copyOfDisk()
	must(t, r.commit(0))
	await(t, "the follower has all", hasAll)
	must(t, follower.stop())

	follower.disk = older
	follower.start(t)
	await(t, "the node has failed", closed(follower.Failed()))
	wantError(t, follower.stop(), "has lost entries")
	_, err := Start(follower.config)
	wantError(t, err, "has lost entries")

	follower.disk = vfs.NewCrashableMem()
	follower.start(t)
	await(t, "it has joined again", func() bool { return follower.identity.Load() != nil && hasAll() })
}
