package cluster

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// oldCluster has the three folders that the first release left when its nodes were killed, and must never
// be written again. Its queue "orders" has "created" and "paid". That release knew none of the arguments
// for jobs, and so has stored "once" with x-message-deduplication, and "odd" with an x-rate-limit of -5.
const oldCluster = "fixtures/format-1-d264770.zip"

func plannedOldCluster(t *testing.T) *harness.Cluster {
	c := harness.PlannedCluster(t)
	archive, err := zip.OpenReader(oldCluster)
	harness.Must(t, err)
	defer func() { _ = archive.Close() }()
	for _, n := range c.Nodes {
		folder, err := fs.Sub(archive, n.Name)
		harness.Must(t, err)
		harness.Must(t, os.CopyFS(n.DataDir, folder))
	}
	return c
}

func announcesSettle(client *harness.Client) bool {
	capabilities, _ := client.Conn.Properties["capabilities"].(amqp.Table)
	return capabilities["cairnmq.settle"] == true
}

func publishTwice(client *harness.Client, id string) {
	for range 2 {
		client.MustPublish("", "once", harness.Headed(id, amqp.Table{"x-deduplication-header": id}))
	}
}

func TestAClusterOfFormat1MovesTo2ForGoodWhenItsLastNodeIsUpgraded(t *testing.T) {
	c, keyed := plannedOldCluster(t), harness.WithArg("x-key-concurrency", 1)
	c.Start(c.Nodes[:2]...)
	leader := c.AwaitNodes(c.Nodes[0], func(all []harness.NodeStatus) bool { return all[0].Running && all[1].Running })
	client, admin := leader.Connect(t), leader.Console(t)
	admin.WantShown("1, ready for 2", "cluster status")
	client.WantRefused(client.DeclareQueue("keyed", keyed), amqp.PreconditionFailed,
		"'x-key-concurrency' cannot be used until all of the cluster is upgraded: node c is not running")
	admin.WantFailure("cannot be used until all of the cluster is upgraded: node c is not running", "cluster shards add")
	client.Must(client.DeclareQueue("once", harness.WithArg("x-message-deduplication", true)))
	publishTwice(client, "before")
	harness.Equal(t, "amq.settle is announced", announcesSettle(client), false)

	c.Start(c.Nodes[2])
	harness.Eventually(t, func() error {
		if log := leader.Process.Stderr.String(); !strings.Contains(log, "the cluster has a new format") {
			return fmt.Errorf("the leader has logged:\n%s", log)
		}
		return nil
	})
	publishTwice(client, "after")

	c.AwaitWhole()
	admin.WantShown("Added shard 1", "cluster shards add")
	c.Kill(leader)
	via := c.Others(leader)[0]
	c.AwaitShards(via, func(all []harness.ShardStatus) bool { return all[0].State == "running" && all[0].Leader != leader.Name })
	client = via.Connect(t)
	harness.Equal(t, "amq.settle is announced", announcesSettle(client), true)
	client.Must(client.DeclareQueue("keyed", keyed))
	client.Must(client.DeclareQueue("odd", harness.WithArg("x-rate-limit", -5)))
	publishTwice(client, "after")
	for name, want := range map[string][]string{"once": {"before", "before", "after"}, "orders": {"created", "paid"}, "odd": {"kept"}} {
		harness.Equal(t, name, harness.Bodies(client.Drain(name)), want)
	}
	harness.Console{T: t}.WantShown("which has format 2", "check --data-dir", leader.DataDir)
}

func TestANewClusterOffersJobsToItsFirstClient(t *testing.T) {
	c := harness.PlannedCluster(t, "--definitions", harness.FileOf(t, `{"queues": [{"vhost": "/", "name": "keyed", "durable": true, "arguments": {"x-key-concurrency": 1}}]}`))
	c.Start(c.Nodes...)
	client := c.AwaitLeader(c.Nodes[0]).Connect(t)
	client.Must(client.FindQueue("keyed"))
	harness.Equal(t, "amq.settle is announced", announcesSettle(client), true)
}
