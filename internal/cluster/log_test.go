package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/store"
)

func (m *machine) segments(t *testing.T) []string {
	names, err := m.disk.List("data/raft")
	must(t, err)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".segment") })
}

func TestALogThatHasLostItsEntriesAndKeptItsNotesIsRefused(t *testing.T) {
	_, _, follower, _ := commitWithoutOne(t, store.NewestFormat)
	must(t, follower.stop())
	options := logOptions(follower.configOn(follower.disk).Folder)
	l, err := openRaftLog(options)
	must(t, err)
	l.SetNote("any", []byte("note"))
	must(t, l.Close())
	segments := follower.segments(t)
	for _, name := range segments[:len(segments)-1] {
		must(t, follower.disk.Remove("data/raft/"+name))
	}
	_, err = openRaftLog(options)
	wantError(t, err, "is missing: empty this node's data folder")
}

func TestTheLogFromBeforeACheckpointIsDeleted(t *testing.T) {
	machines := startThree(t)
	r := awaitOffice(t, machines)
	awaitLogFormat(t, machines, store.NewestFormat)
	away := without(machines, r.group.node)[0]
	must(t, away.stop())
	old, reached := away.segments(t), read(r.group.node, func(c *core) uint64 { return c.last() })
	must(t, r.commit(100))
	must(t, r.commit(100))
	await(t, "the log no longer reaches the node", func() bool { return r.group.node.base() > reached })
	config := away.configOn(away.disk)
	config.LogSize = 1 << 30 // so that it has no other reason to truncate
	n, err := Start(config)
	must(t, err)
	defer func() { must(t, n.Stop()) }()
	await(t, "its old segments are gone", func() bool { return !slices.Contains(away.segments(t), old[len(old)-1]) })
}
