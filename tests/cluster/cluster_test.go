package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	cairnmq "github.com/cairnmq/cairnmq/client"
	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestEveryKindOfStateOutlivesTheLeader(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	via := c.Others(leader)[0]
	admin, before := via.Console(t), via.Connect(t)
	admin.Reading("secret").Run("users add clerk")
	before.Must(before.DeclareQueue("jobs", harness.Traits{}))
	before.Send("jobs", "acked", "unacked", "waiting")
	before.Must(before.MustGet("jobs").Ack(false))
	before.MustGet("jobs")
	before.MustPublish("", "jobs", harness.Headed("tomorrow", amqp.Table{"x-deliver-in": 86_400_000}))
	before.Must(before.DeclareQueue("retried", harness.Traits{Args: amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 86_400_000}}))
	before.Send("retried", "failing")
	before.Must(before.MustGet("retried").Reject(true))
	before.Must(before.DeclareQueue("events", harness.Traits{Args: amqp.Table{"x-queue-type": "stream"}}))
	before.Send("events", "e0", "e1")
	admin.Run("groups move events billing 1")
	devices, meter := harness.Fleet{Broker: via.Broker, T: t, Version: 5}, harness.MQTTLogin{ID: "meter", Persistent: true}
	devices.Join(meter).Subscribe(2, "t").Leave()
	devices.Guest().Retain(2, "t", "reading")
	before.Must(before.DeclareQueue("ticks", harness.Traits{}))
	before.MustPublish("", "ticks", harness.Headed("tick", amqp.Table{"x-schedule-name": "clock", "x-schedule-every": 1000, "x-schedule-missed": "all", "x-deliver-in": 1}))
	firstRun := before.MustGet("ticks").Headers["x-scheduled-at"].(int64)
	before.MustPublish("", "jobs", harness.Headed("replaced", amqp.Table{"x-schedule-name": "reminder", "x-deliver-in": 86_400_000}))
	lost := before.Conn.NotifyClose(make(chan *amqp.Error, 1))

	c.Kill(leader)
	<-lost
	c.AwaitLeader(via)
	after, newLeaderAt := via.Connect(t), time.Now().UnixMilli()
	unacked := after.MustGet("jobs")
	harness.Equal(t, "first in the queue", []any{string(unacked.Body), unacked.Redelivered}, []any{"unacked", true})
	harness.Equal(t, "next", string(after.MustGet("jobs").Body), "waiting")
	admin.WantShown("clerk", "users")
	after.MustPublish("", "jobs", harness.Headed("moved", amqp.Table{"x-schedule-name": "reminder"}))
	harness.Equal(t, "the reminder", string(after.MustGet("jobs").Body), "moved")
	admin.WantShown("1 delayed, 2 scheduled", "status")
	admin.WantShown("billing 0 1 0 1", "groups events")
	devices.Join(meter).Want("t reading 2")
	devices.Guest().Subscribe(1, "t").Want("t reading 1 retained")
	c.AwaitNodes(via, func(all []harness.NodeStatus) bool { return !all[slices.Index(c.Nodes, leader)].Running })
	admin.WantShown("voter down", "cluster status")
	via.WantSeries(t, fmt.Sprintf(`cairnmq_cluster_node_running{node=%q} 0`, leader.Name))
	status, _, err := via.Fetch("/api/health/checks/node-is-quorum-critical")
	harness.Equal(t, "with no node to spare", []any{status, err}, []any{http.StatusServiceUnavailable, nil})
	for at := firstRun; at <= newLeaderAt+1000; at += 1000 {
		harness.Equal(t, "the next run", after.MustGet("ticks").Headers["x-scheduled-at"], any(at))
	}
}

func TestAMessageWithNoTimeToLiveReachesAWaitingConsumerOfACluster(t *testing.T) {
	client := harness.StartCluster(t).Nodes[0].Connect(t)
	client.Must(client.DeclareQueue("offers", harness.Traits{Args: amqp.Table{"x-message-ttl": 0}}))
	client.Send("offers", "unheard")
	waiting := client.MustConsume("offers")
	client.Send("offers", "heard")
	harness.Equal(t, "delivery", string(harness.Receive(t, waiting.Deliveries).Body), "heard")
}

func TestAFollowerRelaysTLSAndTheClientsOwnAddress(t *testing.T) {
	authority := harness.NewIdentity(t, "authority", nil)
	server := harness.NewIdentity(t, "server", authority)
	c := harness.StartCluster(t, "--amqps", harness.AnyPort, "--tls-cert", server.CertFile, "--tls-key", server.KeyFile, "--tls-client-ca", authority.CertFile)
	leader := c.AwaitWhole()
	via := harness.SecureBroker{Broker: c.Others(leader)[0].Broker, Authority: authority}
	source := &net.TCPAddr{IP: net.ParseIP(c.Subnet + "99")}
	config := via.ClientConfig(harness.NewIdentity(t, "guest", authority))
	conn, err := amqp.DialConfig("amqps://"+via.Process.Addresses["amqps"], amqp.Config{
		SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, TLSClientConfig: config, Dial: (&net.Dialer{LocalAddr: source}).Dial,
	})
	harness.Must(t, err)
	defer func() { _ = conn.Close() }()
	leader.WantLogged(t, `"peer":"`+conn.LocalAddr().String())
	if _, body, _ := leader.Fetch("/api/connections"); !strings.Contains(body, `"peer_host":"`+source.IP.String()) || !strings.Contains(body, `"ssl":true`) {
		t.Fatalf("the connections are %s", body)
	}
}

func TestWithoutAMajorityEveryProtocolIsToldWhy(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	client := leader.Connect(t)
	client.Must(client.DeclareQueue("jobs", harness.Traits{}))
	deliveries := client.MustConsume("jobs")
	c.Kill(c.Others(leader)...)
	for _, key := range []string{"jobs", "nowhere"} {
		if confirm, err := client.PublishWithDeferredConfirm("", key, false, false, harness.Persistent("x")); err == nil {
			defer func() { harness.Equal(t, "confirmed for "+key, confirm.Wait(), false) }()
		}
	}
	for d := range deliveries.Deliveries {
		t.Fatalf("%q was delivered, which no other node has", d.Body)
	}
	const reason = "cannot reach a majority"
	leader.WantUnready(t, reason)
	status, _, err := leader.Fetch("/healthz")
	harness.Equal(t, "/healthz", []any{status, err}, []any{http.StatusOK, nil})
	if _, err := amqp.Dial(leader.URL); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("AMQP gave %v", err)
	}
	refused := harness.Fleet{Broker: leader.Broker, T: t, Version: 5}.Try(harness.MQTTLogin{})
	harness.Equal(t, "MQTT 5.0", []any{refused.Code, strings.Contains(refused.Offered.ReasonString, reason)}, []any{byte(0x88), true})
	harness.Equal(t, "MQTT 3.1.1", harness.Fleet{Broker: leader.Broker, T: t, Version: 3}.Try(harness.MQTTLogin{}).Code, 3)
	leader.Console(t).WantFailure(reason, "queues")
}

func TestStrangersAndOtherClustersAreRefused(t *testing.T) {
	c := harness.StartCluster(t)
	a, b := c.Nodes[0], c.Nodes[1]
	a.Console(t).Run("queues declare ours")
	conn, err := tls.Dial("tcp", a.PeerAddress(), &tls.Config{InsecureSkipVerify: true})
	harness.Must(t, err)
	defer func() { _ = conn.Close() }()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Fatal("a client without the key got an answer")
	}
	a.WantLogged(t, "did not prove that it has this node's secret")

	other := harness.NewCluster(t)
	other.Secret = c.Secret
	other.Start(other.Nodes...)
	other.AwaitWhole()
	other.Kill(other.Nodes...)
	c.Kill(b)
	own := b.DataDir
	b.DataDir = other.Nodes[1].DataDir
	c.Start(b)
	b.WantUnready(t, "belongs to another cluster")
	c.Kill(b)

	b.DataDir, b.Flags = t.TempDir(), []string{"--cluster-secret-file", harness.FileOf(t, strings.Repeat("x", 32))}
	c.Start(b)
	b.WantLogged(t, "waiting to join the cluster")
	a.WantLogged(t, "it has another cluster secret")
	c.Kill(b)

	secret, err := os.ReadFile(c.Secret)
	harness.Must(t, err)
	b.DataDir, b.Flags = own, []string{"--cluster-secret-file", harness.FileOf(t, "\ufeff"+string(secret)+"\r\n")}
	c.Start(b)
	c.AwaitWhole()
	b.Console(t).WantShown("ours", "queues")
}

// The node still calls for votes, and the leader hears that.
func TestANodeThatTheLeaderDoesNotReachIsDownAndSaysWhy(t *testing.T) {
	c := harness.StartCluster(t)
	deaf := c.Others(c.AwaitWhole())[0]
	defer harness.Sever(c.Others(deaf), []*harness.Node{deaf})()
	deaf.WantUnready(t, "does not reach this node")
	c.AwaitNodes(c.Others(deaf)[0], func(all []harness.NodeStatus) bool { return !all[slices.Index(c.Nodes, deaf)].Running })
}

// With b's disk gone and a away, only c's vote is left. Had b kept its own, the two would elect c, and lose the message.
func TestANodeThatLostItsDiskDoesNotVote(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	wiped, behind := c.Others(leader)[0], c.Others(leader)[1]
	c.Kill(behind)
	client := leader.Connect(t)
	client.Must(client.DeclareQueue("jobs", harness.Traits{}))
	client.Send("jobs", "kept")
	c.Kill(leader, wiped)
	harness.Must(t, os.RemoveAll(filepath.Join(wiped.DataDir, "raft")))
	c.WantEnd(wiped, "and with it the node's votes")
	harness.Must(t, os.RemoveAll(wiped.DataDir))
	c.Start(wiped, behind)
	wiped.WantUnready(t, "belongs to a cluster that has no leader")
	behind.WantUnready(t, "cannot reach a majority")
	c.Start(leader)
	wiped.WantLogged(t, "caught up from a checkpoint")
	c.AwaitWhole()
	wiped.Connect(t).WantQueue("jobs", "kept")
}

func TestANodeCatchesUpFromTheLogOrPastItFromACheckpoint(t *testing.T) {
	c := harness.StartCluster(t, "--cluster-log-size", "1MiB", "--log-level", "debug")
	leader := c.AwaitWhole()
	away, client := c.Others(leader)[0], leader.Connect(t)
	client.Must(client.DeclareQueue("jobs", harness.Traits{}))
	c.Kill(away)
	client.Send("jobs", "small")
	c.Start(away)
	c.AwaitWhole()
	harness.Equal(t, "took a checkpoint", strings.Contains(away.Stop(t, syscall.SIGTERM), "checkpoint"), false)

	for i := range 40 {
		client.Send("jobs", string(harness.Noise(i, 512<<10)))
	}
	// For a moment the leader still counts on the node, and truncates only up to its ten or so entries.
	pastTheNode := regexp.MustCompile(`"index":[3-9]\d,.*"truncated the log"`)
	harness.Eventually(t, func() error {
		if !pastTheNode.MatchString(leader.Process.Stderr.String()) {
			return errors.New("the leader has not truncated 30 entries")
		}
		return nil
	})
	c.Start(away)
	away.WantLogged(t, "caught up from a checkpoint")
	c.WantSameStores()
}

// The message takes three seconds to reach a follower, which is twice the longest wait for a heartbeat.
func TestAMessageThatIsSlowToSendIsConfirmed(t *testing.T) {
	c := harness.StartCluster(t)
	c.Nodes[0].Console(t).Run("queues declare jobs")
	for _, n := range c.Nodes {
		for _, cable := range n.Cables {
			cable.PerKiB.Store(int64(time.Millisecond))
		}
	}
	// A busy machine can cause an election too, but not at every try.
	harness.Eventually(t, func() error {
		confirm, err := c.AwaitWhole().Connect(t).PublishWithDeferredConfirm("", "jobs", false, false, harness.Persistent(string(harness.Noise(0, 3000<<10))))
		if err == nil && !confirm.Wait() {
			err = errors.New("the message was not confirmed")
		}
		return err
	})
}

func TestMembersAreAddedAndRemovedAndTheLeadMoves(t *testing.T) {
	c := harness.StartCluster(t)
	a := c.Nodes[0]
	admin := a.Console(t)
	admin.Run("queues declare jobs")
	admin.Run("publish jobs first")
	d := c.Plan("d")
	c.Start(d)
	d.WantUnready(t, "is not a member")
	admin.WantFailure("is not an address", "cluster add d=nowhere")
	admin.WantFailure("a member already", "cluster add b=127.0.0.1:1")
	admin.Run("cluster add d=" + d.PeerAddress())
	c.AwaitWhole()
	d.WantLogged(t, "caught up from a checkpoint")

	admin.Run("cluster transfer d")
	harness.Equal(t, "leader", c.AwaitWhole().Name, "d")
	// A node finds a leader that its own --cluster does not list.
	b := c.Nodes[1]
	c.Kill(b)
	b.DataDir = t.TempDir()
	(&harness.Cluster{T: t, Nodes: c.Nodes[:3], Subnet: c.Subnet, Secret: c.Secret, Flags: nil}).Start(b)
	b.WantLogged(t, "caught up from a checkpoint")
	c.AwaitWhole()
	admin.WantFailure("transfer the lead first", "cluster remove d")
	admin.WantFailure("no node e", "cluster remove e")
	admin.WantFailure("no node e", "cluster transfer e")
	c.Kill(c.Nodes[2])
	c.AwaitNodes(d, func(all []harness.NodeStatus) bool { return !all[2].Running })
	admin.WantFailure("not a running voter", "cluster transfer c")
	admin.Run("cluster remove a")
	a.WantUnready(t, "is not a member")
	admin = d.Console(t)
	admin.WantFailure("no majority", "cluster remove b")
	admin.Run("cluster remove c")
	harness.Equal(t, "members", admin.Column("name", "cluster status"), []string{"b", "d"})
	d.Connect(t).WantQueue("jobs", "first")
}

func TestFiveNodesOutlastTheLossOfTwo(t *testing.T) {
	c := harness.PlannedCluster(t)
	c.Plan("d")
	c.Plan("e")
	c.Start(c.Nodes...)
	leader := c.AwaitWhole()
	others := c.Others(leader)
	leader.Console(t).Run("queues declare jobs")
	leader.Console(t).Run("publish jobs kept")
	c.Kill(leader, others[0])
	harness.Equal(t, "message", string(c.AwaitLeader(others[1]).Connect(t).MustGet("jobs").Body), "kept")
	c.Kill(others[2])
	others[1].WantUnready(t, "cannot reach a majority")
}

func TestAStopHandsOverTheLeadWithoutAnElectionsWait(t *testing.T) {
	c := harness.StartCluster(t, "--log-level", "debug")
	leader := c.AwaitWhole()
	leader.Stop(t, syscall.SIGTERM)
	c.AwaitLeader(c.Others(leader)[0]).WantLogged(t, "received MsgTimeoutNow")
}

func TestASingleNodeSeedsAClusterAndItsLastNodeSeedsTheNext(t *testing.T) {
	c := harness.PlannedCluster(t)
	a, b := c.Nodes[0], c.Nodes[1]
	for _, n := range []*harness.Node{a, b} {
		n.Start(t)
		n.Console(t).Run("queues declare jobs")
		n.Console(t).Run("publish jobs from-" + n.Name)
		n.Console(t).WantFailure("a single node", "cluster remove b")
		n.Stop(t, syscall.SIGKILL)
	}
	c.Start(c.Nodes...)
	b.WantUnready(t, "only one can seed")
	c.Kill(a)
	solitary := a.DataDir
	a.DataDir = t.TempDir()
	c.Start(a)
	last := c.Others(c.AwaitWhole())[0]
	last.Console(t).Run("publish jobs clustered")
	c.AwaitNodes(last, func(all []harness.NodeStatus) bool {
		time.Sleep(100 * time.Millisecond) // for the leader's view of the lag to follow
		return !slices.ContainsFunc(all, func(s harness.NodeStatus) bool { return s.Lag > 0 })
	})
	c.Kill(a)
	kept := a.DataDir
	a.DataDir = solitary
	c.WantEnd(a, "has data of its own")
	a.DataDir = kept
	c.Kill(c.Others(a)...)

	offline := harness.Console{T: t}
	offline.WantFailure("belongs to a cluster", "", last.ServeArgs()...)
	offline.WantFailure("is empty", "cluster recover --data-dir", t.TempDir())
	offline.Run("cluster recover --data-dir", last.DataDir)
	offline.WantFailure("belongs to no cluster", "cluster recover --data-dir", last.DataDir)
	for _, lost := range c.Others(last) {
		lost.DataDir = t.TempDir()
	}
	c.Start(c.Nodes...)
	client := c.AwaitWhole().Connect(t)
	harness.Equal(t, "messages", []string{string(client.MustGet("jobs").Body), string(client.MustGet("jobs").Body)}, []string{"from-b", "clustered"})
}

func TestTheGoClientMovesToAnotherNode(t *testing.T) {
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	others := c.Others(leader)
	gone := c.Subnet + "98:5670"
	session, err := cairnmq.Dial(t.Context(), "amqp://guest:guest@"+gone, cairnmq.WithNodes(leader.AMQPAddress(), others[0].AMQPAddress(), others[1].AMQPAddress()))
	harness.Must(t, err)
	defer func() { _ = session.Close() }()
	leader.Console(t).Run("queues declare jobs")
	harness.Must(t, session.Publish(t.Context(), "", "jobs", cairnmq.Message{Body: []byte("before")}))
	c.Kill(leader)
	// One that is sent before the client has noticed has an unknown outcome.
	after := cairnmq.Message{Body: []byte("after")}
	if err := session.Publish(t.Context(), "", "jobs", after); errors.Is(err, cairnmq.ErrOutcomeUnknown) {
		harness.Must(t, session.Publish(t.Context(), "", "jobs", after))
	} else {
		harness.Must(t, err)
	}
	received, err := session.Receive(t.Context(), "jobs", 1, time.Minute)
	harness.Must(t, err)
	harness.Equal(t, "by the long poll", string(received[0].Body), "before")
}

func TestBadClusterFlagsNameTheirCause(t *testing.T) {
	t.Parallel()
	const three = "--node a --cluster a=127.0.0.1:1,b=127.0.0.1:2,c=127.0.0.1:3 --cluster-secret-file "
	secret := harness.FileOf(t, strings.Repeat("x", 32))
	for flags, cause := range map[string]string{
		"--node a":                         "go together",
		three + harness.FileOf(t, "short"): "32 characters",
		three + harness.FileOf(t, "\xff\xfe"+strings.Repeat("x\x00", 32)):      "saved as UTF-8",
		three + secret + " --definitions " + harness.FileOf(t, "{"):            "--definitions",
		three + secret + " --node d":                                           "does not list this node",
		"--node a --cluster 127.0.0.1:1 --cluster-secret-file " + secret:       "expected NAME=HOST:PORT",
		"--node a --cluster a=host --cluster-secret-file " + secret:            "is not an address",
		"--node A --cluster A=host:1 --cluster-secret-file " + secret:          "is not a node's name",
		"--node a --cluster a=host:1,b=host:1 --cluster-secret-file " + secret: "repeats",
	} {
		harness.Console{T: t}.WantFailure(cause, "serve --data-dir "+t.TempDir()+" "+flags)
	}
}
