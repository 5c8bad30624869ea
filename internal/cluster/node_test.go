package cluster

import (
	"errors"
	"path"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

func closed(signal <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-signal:
			return true
		default:
			return false
		}
	}
}

func TestALeaderWhoseDiskFailsEndsAndTheOthersGoOn(t *testing.T) {
	// The log fails at a small commit, since Pebble would end the process if it were changing files. The replica writes only when it has enough.
	for files, size := range map[string]int{"data/raft/*": 1, "data/*.sst": 64} {
		t.Run(files, func(t *testing.T) {
			machines := startThree(t)
			first, broken := awaitOffice(t, machines), errors.New("the disk is broken")
			must(t, first.commit(1))
			for _, m := range machines {
				if m.Node != first.group.node {
					continue
				}
				m.onWrite.Store(new(func(file string) error {
					if fails, _ := path.Match(files, file); fails {
						return broken
					}
					return nil
				}))
				await(t, "a commit fails", func() bool { return first.commit(size) != nil })
				await(t, "the node has failed", closed(m.Failed()))
				wantError(t, m.stop(), broken.Error())
			}
			second := awaitOffice(t, without(machines, first.group.node))
			if second.commits < first.commits {
				t.Fatalf("there are %d of %d commits", second.commits, first.commits)
			}
			must(t, second.commit(1))
		})
	}
}

func TestACommitThatIsSlowToWriteCausesNoElection(t *testing.T) {
	for slow, leading := range map[string]bool{"on the leader": true, "on both followers": false} {
		t.Run(slow, func(t *testing.T) {
			machines := startThree(t)
			r := awaitOffice(t, machines)
			must(t, r.commit(1))
			// A node that is held up repeats its last heartbeat, or answer to one, and a new cluster may have had none yet.
			for _, m := range machines {
				await(t, "each node has a heartbeat to repeat", func() bool {
					return read(m.Node, func(c *core) bool {
						beats := 0
						for range c.beats.Range {
							beats++
						}
						return beats == 2 || beats == 1 && !c.leads()
					})
				})
			}
			var watcher *Node
			var mends []func()
			for _, m := range machines {
				if (m.Node == r.group.node) != leading {
					watcher = m.Node
					continue
				}
				_, mend := m.hold("data/raft/*")
				defer mend()
				mends = append(mends, mend)
			}
			committed := make(chan error, 1)
			go func() { committed <- r.commit(1) }()
			ticks := func() int { return read(watcher, func(c *core) int { return c.ticks }) }
			overdue := ticks() + 3*electionTicks
			await(t, "an election would be overdue", func() bool { return ticks() > overdue })
			for _, mend := range mends {
				mend()
			}
			must(t, <-committed)
			must(t, r.commit(1))
		})
	}
}

func TestALeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	machines := startThree(t)
	first := awaitOffice(t, machines)
	for _, m := range machines {
		if m.Node == first.group.node {
			_, mend := m.hold("data/raft/*")
			defer mend()
		}
	}
	go func() { _ = first.commit(1) }()
	must(t, awaitOffice(t, without(machines, first.group.node)).commit(1))
}

func TestTheLogWaitsForACheckpointWhileItIsSmallerThanTheData(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	stretch := int(logStretch * r.group.node.config.LogSize >> 10)
	for range 8 {
		must(t, r.commit(stretch))
	}
	slow := without(machines, r.group.node)[0]
	must(t, slow.stop())
	slow.disk = vfs.NewCrashableMem()
	arriving, mend := slow.hold("data/incoming/*")
	defer mend()
	slow.start(t)
	await(t, "the checkpoint arrives", closed(arriving))

	for range 3 {
		must(t, r.commit(stretch))
	}
	must(t, r.group.node.Replica.Flush())
	var base, sent uint64
	await(t, "the log is trimmed", func() (trimmed bool) {
		must(t, r.group.node.ask(func(c *core) error {
			trimmed = !c.truncating.Load()
			clear(c.heard) // a node is silent while it installs a large one
			err := c.trimLog()
			base, sent = c.BaseIndex, c.progress()[slow.identity.Load().ID].PendingSnapshot
			return err
		}))
		return trimmed
	})
	if base != sent {
		t.Fatalf("the log starts after %d, and the checkpoint ends at %d", base, sent)
	}
}

func TestAProbeCarriesNoEntries(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	must(t, r.commit(1))
	id := without(machines, r.group.node)[0].identity.Load().ID
	var carried []int
	await(t, "the follower is in step", func() bool {
		must(t, r.group.node.ask(func(c *core) error {
			if c.probing(id) {
				return nil
			}
			via, tap := route{id, true}, &sender{messages: make(chan *raftpb.Message, 1), life: c.life}
			defer func(usual *usedRoute) { c.routes[via] = usual }(c.routes[via])
			c.routes[via] = &usedRoute{sender: tap}
			for range 2 {
				c.send(&raftpb.Message{Type: raftpb.MsgApp.Enum(), To: &id, Entries: []*raftpb.Entry{{}}})
				carried = append(carried, len((<-tap.messages).Entries))
				c.raw.ReportUnreachable(id)
			}
			return nil
		}))
		return carried != nil
	})
	if carried[0] != 1 || carried[1] != 0 {
		t.Fatalf("an append has %d entries, and a probe %d", carried[0], carried[1])
	}
	must(t, r.commit(1))
}

// The leader holds back the news of a commit, which must then come with a heartbeat.
func TestFollowersApplyTheLastCommitOfAll(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	for range 20 {
		must(t, r.commit(0))
	}
	last := read(r.group.node, func(c *core) uint64 { return c.last() })
	for _, m := range machines {
		await(t, "each node has applied it", func() bool {
			at, err := m.Replica.Position()
			return err == nil && at.Index >= last
		})
	}
}

func TestOnlyTheNewsOfACommitOnABusyLinkCanWait(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	to := without(machines, r.group.node)[0].identity.Load().ID
	await(t, "the follower is in step", func() bool {
		must(t, r.commit(0))
		return read(r.group.node, func(c *core) bool { return !c.probing(to) })
	})
	got := read(r.group.node, func(c *core) (waits [3]bool) {
		empty, link := &raftpb.Message{Type: raftpb.MsgApp.Enum(), To: &to}, c.routes[route{to, true}]
		link.usedIn = c.ticks - 1
		waits[0] = c.canWait(empty)
		link.usedIn = c.ticks
		waits[1], waits[2] = c.canWait(empty), c.canWait(&raftpb.Message{Type: empty.Type, To: &to, Entries: []*raftpb.Entry{{}}})
		return waits
	})
	if got != [3]bool{false, true, false} {
		t.Errorf("on an idle link, on a busy one, and with an entry, it can wait: %v", got)
	}
}

func TestTheLogKeepsItsFirstFormUntilEveryNodeReadsTheNext(t *testing.T) {
	machines := startReleases(t, store.NewestFormat, store.NewestFormat, kv.FirstFormat)
	r := awaitOffice(t, machines)
	must(t, r.commit(1))
	ticks := func() int { return read(r.group.node, func(c *core) int { return c.ticks }) }
	later := ticks() + 3
	await(t, "a conversion would have begun", func() bool { return ticks() > later })
	for _, m := range machines {
		if !read(m.Node, func(c *core) bool { return c.Lags(store.NewestFormat) }) {
			t.Errorf("node %s could not go back to the first release", m.name)
		}
	}
}
