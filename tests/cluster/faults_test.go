package cluster

import (
	"errors"
	"flag"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

var clusterRounds = flag.Int("cluster.rounds", 1, "how often the cluster meets each fault")

var isolation = harness.Fault{Name: "cut the leader off", Inflict: func(s *harness.Shop, leader *harness.Node, followers []*harness.Node) {
	defer harness.Sever([]*harness.Node{leader}, followers)()
	defer harness.Sever(followers, []*harness.Node{leader})()
	s.AwaitSuccessor(leader)
}}

var faults = []harness.Fault{
	{Name: "kill the leader", Inflict: func(s *harness.Shop, leader *harness.Node, _ []*harness.Node) {
		s.Kill(leader)
		s.AwaitTrade()
		s.Start(leader)
	}},
	{Name: "kill a follower", Inflict: func(s *harness.Shop, _ *harness.Node, followers []*harness.Node) {
		s.Kill(followers[0])
		s.AwaitTrade()
		s.Start(followers[0])
	}},
	{Name: "kill all three", Inflict: func(s *harness.Shop, _ *harness.Node, _ []*harness.Node) {
		s.Kill(s.Nodes...)
		s.Start(s.Nodes...)
	}},
	{Name: "freeze the leader", Inflict: func(s *harness.Shop, leader *harness.Node, _ []*harness.Node) {
		harness.Must(s.T, leader.Process.Cmd.Process.Signal(syscall.SIGSTOP))
		s.AwaitTrade()
		s.AwaitSuccessor(leader)
		harness.Must(s.T, leader.Process.Cmd.Process.Signal(syscall.SIGCONT))
	}},
	isolation,
	{Name: "cut what the leader sends", Inflict: func(s *harness.Shop, leader *harness.Node, followers []*harness.Node) {
		defer harness.Sever([]*harness.Node{leader}, followers)()
		s.AwaitSuccessor(leader)
	}},
	{Name: "cut what the leader hears", Inflict: func(s *harness.Shop, leader *harness.Node, followers []*harness.Node) {
		defer harness.Sever(followers, []*harness.Node{leader})()
		s.AwaitSuccessor(leader)
	}},
	{Name: "cut the leader from one follower", Inflict: func(s *harness.Shop, leader *harness.Node, followers []*harness.Node) {
		defer harness.Sever([]*harness.Node{leader}, followers[:1])()
		defer harness.Sever(followers[:1], []*harness.Node{leader})()
		s.AwaitNodes(followers[1], func(all []harness.NodeStatus) bool { return !all[0].Running || !all[1].Running || !all[2].Running })
		s.AwaitTrade()
	}},
	{Name: "stop the leader", Inflict: func(s *harness.Shop, leader *harness.Node, _ []*harness.Node) {
		leader.Stop(s.T, syscall.SIGTERM)
		s.AwaitTrade()
		s.Start(leader)
	}},
	{Name: "wipe the leader's disk", Inflict: func(s *harness.Shop, leader *harness.Node, _ []*harness.Node) {
		s.Kill(leader)
		harness.Must(s.T, os.RemoveAll(leader.DataDir))
		s.Start(leader)
		leader.WantLogged(s.T, "caught up from a checkpoint")
	}},
}

func TestAClusterLosesNothingConfirmedThroughFaults(t *testing.T) {
	// The log is so short that a node which is away for long needs a checkpoint.
	c := harness.StartCluster(t, "--cluster-log-size", "1MiB")
	orders, jobs, payments := c.TradeThrough(slices.Repeat(faults, *clusterRounds)...)
	harness.Must(t, errors.Join(orders.Check(), jobs.Check(), payments.Check()))
	if jobs.Resent == 0 {
		t.Error("no job was sent again, so the window was not tried")
	}
	c.WantSameStores()
}

func TestTheCheckerCatchesALeaderThatConfirmsBeforeTheCommit(t *testing.T) {
	if *clusterRounds == 1 {
		t.Skip("this belongs to the long run, with -cluster.rounds: a broker with this bug may also crash")
	}
	c := harness.PlannedCluster(t)
	// The bug: a leader that has once waited 400 ms for a majority waits no more.
	flawed := harness.BuildWith(t, map[string][]string{"internal/cluster/office.go": {
		`"errors"`, `"errors"; "time"`,
		"type Office struct {", "type Office struct { tired bool",
		"Replicate(changes []byte) error {", "Replicate(changes []byte) error { if o.tired { return nil }",
		"case <-o.applied:", "case <-time.After(400 * time.Millisecond): o.tired = true; return nil; case <-o.applied:",
	}})
	for _, n := range c.Nodes {
		n.Binary = flawed
	}
	c.Start(c.Nodes...)
	c.AwaitWhole()
	orders, _, _ := c.TradeThrough(isolation)
	err := orders.Check()
	t.Log("the checker finds: ", err)
	if err == nil || !strings.Contains(err.Error(), "was confirmed, and is lost") {
		t.Fail()
	}
}
