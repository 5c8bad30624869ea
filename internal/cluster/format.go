package cluster

import (
	"fmt"
	"math"

	"github.com/cairnmq/cairnmq/store/kv"
)

// A cluster is upgraded one node at a time, so it keeps its format until every member reads the next.
// Each call that a node makes says which formats it reads. A follower calls the leader to answer its
// heartbeats, so the leader knows that of every node that is running. What a node said before it
// stopped does not count: it may come back with its old release.
//
// This package only gathers that. The holder of the office raises the format, with an ordinary
// commit, and so the switch is replicated and outlasts the leader as any commit does (see
// store/kv/format.go). From then on, a node that does not read the format has its calls refused.
//
// A new cluster need not wait for any of this. Its founder has greeted all the nodes, and starts with their format.

// reads returns the newest format that this node reads.
func (g *Group) reads() kv.Format { return g.config.Folder.Layout.Newest() }

// formatReadBy returns 0 for a node that is not running.
func (c *core) formatReadBy(id uint64) kv.Format {
	switch {
	case id == c.id:
		return c.reads()
	case c.isRunning(id):
		return c.formats[id]
	default:
		return 0
	}
}

func formatReadByAll(greetings []greeting) kv.Format {
	common := kv.Format(math.MaxInt)
	for _, g := range greetings {
		common = min(common, max(g.Reads, kv.FirstFormat))
	}
	return common
}

func tooOld(name string, reads, needed kv.Format) error {
	return fmt.Errorf("node %s reads up to format %v, and the cluster has format %v: upgrade that node to a newer release", name, reads, needed)
}

// CommonFormat returns the newest format that every member reads. It is 0 while
// a member is not running or has yet to come, and on a node that does not lead.
func (g *Group) CommonFormat() (common kv.Format) {
	for i, node := range g.Nodes() {
		if i == 0 || node.Reads < common {
			common = node.Reads
		}
	}
	return common
}

// Behind describes the members that keep the cluster from a format, if this node leads.
func (g *Group) Behind(format kv.Format) (reasons []string) {
	for _, node := range g.Nodes() {
		if node.Reads == 0 {
			reasons = append(reasons, fmt.Sprintf("node %s is not running", node.Name))
		} else if node.Reads < format {
			reasons = append(reasons, fmt.Sprintf("node %s needs the upgrade", node.Name))
		}
	}
	return reasons
}
