package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestEachNodeHasItsOwnMetricsWithOrWithoutALeader(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	follower, other := c.Others(leader)[0], c.Others(leader)[1]
	leader.Console(t).Run("queues declare work")
	scraper := leader.AsGuest(t).AddUser("scraper", "monitoring")
	leader.AsGuest(t).AddUser("ann", "management")
	scraper.Await("/metrics/node", `cairnmq_node_role{role="leader"} 1`, `queue="work"`)
	scraper.Broker = follower.Broker
	own := scraper.Await("/metrics/node", `cairnmq_node_role{role="voter"} 1`, "cairnmq_node_has_leader 1", "cairnmq_node_lag 0", `rabbitmq_node="`+follower.Name+`"`)
	if strings.Contains(own, "rabbitmq_queue") || strings.Contains(own, "rabbitmq_global") {
		t.Errorf("a follower has the leader's series:\n%s", own)
	}
	harness.Eventually(t, func() error {
		var nodes []struct {
			Memory int64 `json:"mem_used"`
			Disk   int64 `json:"disk_used"`
		}
		harness.Must(t, json.Unmarshal([]byte(scraper.Want(http.StatusOK, "GET /api/nodes")), &nodes))
		for _, n := range nodes {
			if n.Memory == 0 || n.Disk < 1<<20 { // the ballast alone is more
				return fmt.Errorf("%+v", nodes)
			}
		}
		return nil
	})

	leader.Console(t).Run("cluster status --check")
	c.Kill(other)
	c.AwaitNodes(leader, func(all []harness.NodeStatus) bool {
		return slices.ContainsFunc(all, func(s harness.NodeStatus) bool { return !s.Running })
	})
	leader.Console(t).WantFailure("down: "+other.Name, "cluster status --check")
	c.Kill(leader)
	follower.WantUnready(t, "no leader")
	scraper.Await("/metrics/node", "cairnmq_node_has_leader 0", "rabbitmq_disk_space_available_bytes")
	scraper.Want(http.StatusServiceUnavailable, "GET /metrics")
	follower.As(t, "scraper", "wrong").Want(http.StatusUnauthorized, "GET /metrics/node")
	follower.As(t, "ann", "secret").Want(http.StatusUnauthorized, "GET /metrics/node")
	follower.Console(t).WantFailure("no leader", "health")
	follower.Console(t).Run("health --live")
}

func TestAWipedNodeIsNotCaughtUpUntilItVotes(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	wiped, other := c.Others(leader)[0], c.Others(leader)[1]
	wiped.Console(t).Run("health --caught-up")
	c.Kill(wiped)
	harness.Must(t, os.RemoveAll(wiped.DataDir))
	c.Start(wiped)
	// Whenever the probe first passes, the cluster must be able to spare another node.
	harness.Eventually(t, func() error {
		if status, body, err := wiped.Fetch("/readyz?caught-up"); status != http.StatusOK {
			return fmt.Errorf("%d %s: %w", status, body, err)
		}
		return nil
	})
	c.Kill(other)
	leader.Console(t).Run("queues declare work")
}

func TestAClusterImportsAFileOnceResetsAPasswordAndKeepsItsShovels(t *testing.T) {
	c := harness.StartCluster(t, "--definitions", harness.FileOf(t, `{"users": [{"name": "root", "password": "first", "tags": "administrator"}]}`))
	leader := c.AwaitWhole()
	var nodes []string
	for _, n := range c.Nodes {
		nodes = append(nodes, n.Name+"="+n.PeerAddress())
	}
	console, reset := harness.Console{T: t}.Reading("second"), "reset-password root --cluster "+strings.Join(nodes, ",")+" --cluster-secret-file"
	console.WantFailure("another cluster secret", reset, harness.FileOf(t, strings.Repeat("x", 32)))
	console.Run(reset, c.Secret)
	leader.Console(t).Run("shovels set s --src-queue from --dest-queue to")
	leader.AsGuest(t).Await("/api/shovels", `"state":"running"`)

	leader.Stop(t, syscall.SIGKILL)
	survivor := c.Others(leader)[0]
	root := survivor.As(t, "root", "second")
	survivor.AsGuest(t).Await("/api/shovels", `"state":"running"`)
	root.Await("/api/audit", `"protocol":"cluster"`, "shovel.create")
	client := survivor.Connect(t)
	client.Send("from", "a")
	client.WantQueue("to", "a")
}
