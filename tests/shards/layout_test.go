package shards

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func vhostsOf(shards []harness.ShardStatus) (all [][]string) {
	for _, s := range shards {
		all = append(all, s.VHosts)
	}
	return all
}

func TestShardsAreAddedListedAndRemoved(t *testing.T) {
	c := harness.StartCluster(t)
	admin, api := c.Nodes[1].Console(t), c.Nodes[2].AsGuest(t)
	admin.WantFailure("5 replicas need as many nodes, and the cluster has 3", "cluster shards add --replicas 5")
	admin.WantFailure("3 or 5 replicas, not 4", "cluster shards add --replicas 4")
	admin.WantFailure("up to 64 shards", "cluster shards add --count 64")
	admin.WantFailure("there is no shard 1", "vhosts add v --shard 1")
	admin.WantFailure("there is no shard 1", "vhosts move / --shard 1")
	harness.Equal(t, "vhosts after the refusals", vhostsOf(c.AwaitWholeShards()), [][]string{{"/"}})

	admin.WantShown("Added shard 2, on nodes a, b, c.", "cluster shards add --count 2")
	for _, line := range []string{"vhosts add named --shard 2", "vhosts add first", "vhosts add second"} {
		admin.Run(line)
	}
	shards := c.AwaitWholeShards()
	harness.Equal(t, "vhosts", vhostsOf(shards), [][]string{{"/", "second"}, {"first"}, {"named"}})
	harness.Equal(t, "leaders", slices.Sorted(slices.Values([]string{shards[0].Leader, shards[1].Leader, shards[2].Leader})), []string{"a", "b", "c"})
	api.Await("/api/vhosts/named", `"shard":2`)
	api.Want(http.StatusBadRequest, "PUT /api/vhosts/named", `{"shard": 1}`)
	admin.WantShown("named", "cluster shards")

	admin.WantFailure("shard 1 is not empty", "cluster shards remove 1")
	admin.WantFailure("cannot be removed", "cluster shards remove 0")
	admin.WantFailure("there is no shard 7", "cluster shards remove 7")
	admin.Run("vhosts move first --shard 2")
	admin.Run("cluster shards remove 1")
	harness.Eventually(t, func() error {
		if left, err := filepath.Glob(filepath.Join(c.Nodes[0].DataDir, "shards", "1-*")); len(left) > 0 || err != nil {
			return fmt.Errorf("the node still has %s: %w", left, err)
		}
		return nil
	})
	admin.WantShown("Added shard 1", "cluster shards add")
	admin.Run("vhosts move first --shard 1")

	c.Kill(c.Nodes...)
	c.Start(c.Nodes...)
	harness.Equal(t, "vhosts after a crash", vhostsOf(c.AwaitWholeShards()), [][]string{{"/", "second"}, {"first"}, {"named"}})
}

func TestAClusterGrowsAndShrinksWithItsMessages(t *testing.T) {
	c := harness.StartShards(t, 3)
	c.AddVHost("v", 2)
	admin, client := c.Nodes[0].Console(t), c.Nodes[0].ConnectTo(t, "v")
	client.Must(client.DeclareQueue("q", harness.Traits{}))
	client.Send("q", "kept")
	admin.WantFailure("add a node first", "cluster remove b")

	d := c.Plan("d")
	admin.Run("cluster add d=" + d.PeerAddress())
	c.Start(d)
	c.AwaitWholeShards()
	admin.WantShown("empty running", "cluster status")
	admin.WantShown("2. move shard 1 from node", "cluster rebalance --dry-run")
	admin.WantShown("The leaders follow", "cluster rebalance")
	admin.WantShown("spread evenly", "cluster rebalance --dry-run")

	// The command is given at the very node that it removes.
	admin.WantShown("Removed node 'a'", "cluster remove a")
	c.Kill(c.Nodes[0])
	for _, s := range c.AwaitWholeShards() {
		harness.Equal(t, "nodes", s.Nodes, []string{"b", "c", "d"})
	}
	d.Console(t).Run("cluster transfer d --shard 2")
	d.ConnectTo(t, "v").WantQueue("q", "kept")
}

func TestADeadNodeIsReplaced(t *testing.T) {
	c := harness.StartShards(t, 3)
	admin, dead := c.Nodes[0].Console(t), c.Nodes[2]
	c.Kill(dead)
	c.Nodes[0].AsGuest(t).Await("/api/nodes/c/memory", `"binary":0`, `"rss":0`)
	d := c.Plan("d")
	c.Insist(c.Nodes[0], "PUT /api/nodes/d", fmt.Sprintf(`{"address": %q}`, d.PeerAddress()))
	c.Start(d)
	c.Nodes[0].AsGuest(t).Await("/api/nodes/d", `"role":"empty"`)
	admin.WantFailure("node c is not running", "cluster rebalance")
	admin.WantShown("Removed node 'c'", "cluster remove c")
	for _, s := range c.AwaitWholeShards() {
		harness.Equal(t, "nodes", s.Nodes, []string{"a", "b", "d"})
	}
}

func TestLeadersSpreadAgainAfterARestart(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out this test, which waits until a node counts as steady")
	}
	c := harness.StartShards(t, 3)
	c.Kill(c.Nodes[2])
	c.AwaitShards(c.Nodes[0], func(all []harness.ShardStatus) bool {
		return !slices.ContainsFunc(all, func(s harness.ShardStatus) bool { return s.Leader == "c" || s.Leader == "" })
	})
	c.Start(c.Nodes[2])
	c.AwaitShards(c.Nodes[0], func(all []harness.ShardStatus) bool {
		return strings.Join(slices.Sorted(slices.Values([]string{all[0].Leader, all[1].Leader, all[2].Leader})), "") == "abc"
	})
}

func fillThreeVHosts(t *testing.T, c *harness.Cluster) {
	for shard, vhost := range []string{"v0", "v1", "v2"} {
		c.AddVHost(vhost, shard)
		client := c.Nodes[0].ConnectTo(t, vhost)
		client.Must(client.DeclareQueue("q", harness.Traits{}))
		client.Send("q", vhost)
	}
}

func TestABackupOrOneNodesFolderGivesASingleNodeEveryShard(t *testing.T) {
	c := harness.StartShards(t, 3)
	fillThreeVHosts(t, c)
	offline, scratch, last := harness.Console{T: t}, t.TempDir(), c.Nodes[1]
	backup, restored, recovered := filepath.Join(scratch, "backup"), filepath.Join(scratch, "restored"), filepath.Join(scratch, "recovered")
	last.Console(t).Run("backup", backup)
	offline.Run("restore --data-dir", restored, backup)
	harness.Eventually(t, func() error {
		if page := last.Scrape(t); !strings.Contains(page, `cairnmq_cluster_node_lag{node="b"} 0`) {
			return errors.New("node b lags")
		}
		return nil
	})
	c.Kill(c.Nodes...)

	offline.WantFailure("it belongs to a cluster", "serve --amqp 127.0.0.1:0 --http 127.0.0.1:0 --mqtt 127.0.0.1:0 --data-dir", last.DataDir)
	offline.Run("check --data-dir", last.DataDir)
	offline.WantFailure("--to", "cluster recover --data-dir", last.DataDir)
	offline.Run("cluster recover --data-dir", last.DataDir, "--to", recovered)
	for _, dir := range []string{restored, recovered} {
		single := &harness.Broker{DataDir: dir}
		harness.Must(t, single.Launch(single.ServeArgs()))
		for _, vhost := range []string{"v0", "v1", "v2"} {
			single.ConnectTo(t, vhost).WantQueue("q", vhost)
		}
		single.Stop(t, syscall.SIGTERM)
	}
}
