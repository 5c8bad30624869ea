//go:build !race

package ui

import (
	"slices"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUIAddsShardsMovesAVHostAndSaysWhichShardIsMissing(t *testing.T) {
	needBrowser(t)
	c := harness.PlannedShards(t, 5)
	p := openTabOn(t, func() *harness.Broker {
		c.Start(c.Nodes...)
		return c.AwaitWhole().Broker
	})
	p.allowAnyFailureOfTheAPI()
	p.enter("#/admin/shards", "Admin")
	p.click("New shards")
	p.fill("How many", "2")
	p.submit("Add")
	p.wantText("Added 2 shards.")
	p.click("Remove shard 2")
	p.submit("Remove")
	p.wantText("Removed shard 2.")
	p.click("Rebalance")
	p.wantText("Take shard 0 off node")
	p.click("Cancel")

	p.load("#/admin/vhosts")
	p.click("Move /")
	p.submit("Move")
	shards := c.AwaitShards(c.Nodes[0], func(all []harness.ShardStatus) bool { return slices.Contains(all[1].VHosts, "/") })
	p.load("")
	p.within("Nodes").wantText("leads 1 of its")

	// Shard 0 has the login, and keeps its leader and its majority.
	for _, name := range slices.DeleteFunc(shards[1].Nodes, func(name string) bool { return name == shards[0].Leader })[:2] {
		c.Kill(c.Node(name))
	}
	p.wantText("No answer from shard 1.")
}
