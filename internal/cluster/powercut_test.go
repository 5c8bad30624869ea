package cluster

import (
	"errors"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/cairnmq/cairnmq/store/kv"
)

// Killing a process cannot show a missing sync, nor a log that was truncated past what the replica had flushed.
func TestAPowerCutOfEveryNodeLosesNothingCommitted(t *testing.T) {
	inEachFormat(t, cutPowerOfEveryNode)
}

func cutPowerOfEveryNode(t *testing.T, format kv.Format) {
	machines, committed := startReleases(t, format, format, format), 0
	for round := range 4 {
		r := awaitOffice(t, machines)
		if r.commits < committed {
			t.Fatalf("after %d power cuts there are %d of %d commits", round, r.commits, committed)
		}
		// Every second round goes on until the log has been truncated.
		for base, least := r.group.node.base(), r.commits+50; r.commits < least || round%2 == 1 && r.group.node.base() == base; time.Sleep(time.Millisecond) {
			if err := r.commit(4); errors.Is(err, ErrDeposed) {
				break // a busy machine can cause an election
			} else {
				must(t, err)
			}
		}
		committed = r.commits
		for _, m := range machines {
			m.disk = m.disk.CrashClone(vfs.CrashCloneCfg{})
		}
		_ = r.Close() // what follows the cut does not count
		for _, m := range machines {
			must(t, m.stop())
		}
		for _, m := range machines {
			m.start(t)
		}
	}
	if committed < 50 {
		t.Fatalf("only %d commits were made", committed)
	}
}
