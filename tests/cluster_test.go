package tests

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
)

func (n *node) wantUnready(t *testing.T, reason string) {
	t.Helper()
	eventually(t, func() error {
		if status, body, err := n.fetch("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, reason) {
			return errors.Join(fmt.Errorf("/readyz of node %s gives %d %s", n.name, status, body), err)
		}
		return nil
	})
}

// wantEnd waits for a node to exit by itself.
func (c *cluster) wantEnd(n *node, reason string) {
	c.t.Helper()
	console{t: c.t}.wantFailure(reason, "", c.args(n)...)
}

func TestEveryKindOfStateOutlivesTheLeader(t *testing.T) {
	c := startCluster(t)
	leader := c.awaitWhole()
	via := c.others(leader)[0]
	admin, before := via.console(t), via.connect(t)
	admin.reading("secret").run("users add clerk")
	before.must(before.declareQueue("jobs", traits{}))
	before.send("jobs", "acked", "unacked", "waiting")
	before.must(before.get("jobs").Ack(false))
	before.get("jobs")
	before.publish("", "jobs", headed("tomorrow", amqp.Table{"x-deliver-in": 86_400_000}))
	before.must(before.declareQueue("retried", traits{args: amqp.Table{"x-delayed-retry-type": "all", "x-delayed-retry-min": 86_400_000}}))
	before.send("retried", "failing")
	before.must(before.get("retried").Reject(true))
	before.must(before.declareQueue("events", traits{args: amqp.Table{"x-queue-type": "stream"}}))
	before.send("events", "e0", "e1")
	admin.run("groups move events billing 1")
	devices, meter := fleet{via.broker, t, 5}, mqttLogin{id: "meter", persistent: true}
	devices.join(meter).subscribe(2, "t").leave()
	devices.guest().retain(2, "t", "reading")
	lost := before.conn.NotifyClose(make(chan *amqp.Error, 1))

	c.kill(leader)
	<-lost
	c.awaitLeader(via)
	after := via.connect(t)
	unacked := after.get("jobs")
	equal(t, "first in the queue", []any{string(unacked.Body), unacked.Redelivered}, []any{"unacked", true})
	equal(t, "next", string(after.get("jobs").Body), "waiting")
	admin.wantShown("clerk", "users")
	admin.wantShown("1 delayed, 1 scheduled", "status")
	admin.wantShown("billing 0 1 0 1", "groups events")
	devices.join(meter).want("t reading 2")
	devices.guest().subscribe(1, "t").want("t reading 1 retained")
	c.awaitNodes(via, func(all []nodeStatus) bool { return !all[slices.Index(c.nodes, leader)].Running })
	admin.wantShown("voter down", "cluster status")
	via.wantSeries(t, fmt.Sprintf(`cairnmq_cluster_node_running{node=%q} 0`, leader.name))
	status, _, err := via.fetch("/api/health/checks/node-is-quorum-critical")
	equal(t, "with no node to spare", []any{status, err}, []any{http.StatusServiceUnavailable, nil})
}

func TestAMessageWithNoTimeToLiveReachesAWaitingConsumerOfACluster(t *testing.T) {
	client := startCluster(t).nodes[0].connect(t)
	client.must(client.declareQueue("offers", traits{args: amqp.Table{"x-message-ttl": 0}}))
	client.send("offers", "unheard")
	waiting := client.consume("offers")
	client.send("offers", "heard")
	equal(t, "delivery", string(receive(t, waiting.deliveries).Body), "heard")
}

func TestAFollowerRelaysTLSAndTheClientsOwnAddress(t *testing.T) {
	authority := newIdentity(t, "authority", nil)
	server := newIdentity(t, "server", authority)
	c := startCluster(t, "--amqps", anyPort, "--tls-cert", server.certFile, "--tls-key", server.keyFile, "--tls-client-ca", authority.certFile)
	leader := c.awaitWhole()
	via := secureBroker{broker: c.others(leader)[0].broker, authority: authority}
	source := &net.TCPAddr{IP: net.ParseIP(c.subnet + "99")}
	config := via.clientConfig(newIdentity(t, "guest", authority))
	conn, err := amqp.DialConfig("amqps://"+via.process.addresses["amqps"], amqp.Config{
		SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, TLSClientConfig: config, Dial: (&net.Dialer{LocalAddr: source}).Dial,
	})
	must(t, err)
	defer func() { _ = conn.Close() }()
	leader.wantLogged(t, `"peer":"`+conn.LocalAddr().String())
	if _, body, _ := leader.fetch("/api/connections"); !strings.Contains(body, `"peer_host":"`+source.IP.String()) || !strings.Contains(body, `"ssl":true`) {
		t.Fatalf("the connections are %s", body)
	}
}

func TestWithoutAMajorityEveryProtocolIsToldWhy(t *testing.T) {
	c := startCluster(t)
	leader := c.awaitWhole()
	client := leader.connect(t)
	client.must(client.declareQueue("jobs", traits{}))
	deliveries := client.consume("jobs")
	c.kill(c.others(leader)...)
	for _, key := range []string{"jobs", "nowhere"} {
		if confirm, err := client.PublishWithDeferredConfirm("", key, false, false, persistent("x")); err == nil {
			defer func() { equal(t, "confirmed for "+key, confirm.Wait(), false) }()
		}
	}
	for d := range deliveries.deliveries {
		t.Fatalf("%q was delivered, which no other node has", d.Body)
	}
	const reason = "cannot reach a majority"
	leader.wantUnready(t, reason)
	status, _, err := leader.fetch("/healthz")
	equal(t, "/healthz", []any{status, err}, []any{http.StatusOK, nil})
	if _, err := amqp.Dial(leader.url); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("AMQP gave %v", err)
	}
	refused := fleet{leader.broker, t, 5}.try(mqttLogin{})
	equal(t, "MQTT 5.0", []any{refused.code, strings.Contains(refused.offered.ReasonString, reason)}, []any{byte(0x88), true})
	equal(t, "MQTT 3.1.1", fleet{leader.broker, t, 3}.try(mqttLogin{}).code, 3)
	leader.console(t).wantFailure(reason, "queues")
}

func TestStrangersAndOtherClustersAreRefused(t *testing.T) {
	c := startCluster(t)
	a, b := c.nodes[0], c.nodes[1]
	a.console(t).run("queues declare ours")
	conn, err := tls.Dial("tcp", a.peerAddress(), &tls.Config{InsecureSkipVerify: true})
	must(t, err)
	defer func() { _ = conn.Close() }()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Fatal("a client without the key got an answer")
	}
	a.wantLogged(t, "did not prove that it has this node's secret")

	other := newCluster(t)
	other.secret = c.secret
	other.start(other.nodes...)
	other.awaitWhole()
	other.kill(other.nodes...)
	c.kill(b)
	own := b.dataDir
	b.dataDir = other.nodes[1].dataDir
	c.start(b)
	b.wantUnready(t, "belongs to another cluster")
	c.kill(b)

	b.dataDir, b.flags = t.TempDir(), []string{"--cluster-secret-file", fileOf(t, strings.Repeat("x", 32))}
	c.start(b)
	b.wantLogged(t, "waiting to join the cluster")
	a.wantLogged(t, "it has another cluster secret")
	c.kill(b)

	secret, err := os.ReadFile(c.secret)
	must(t, err)
	b.dataDir, b.flags = own, []string{"--cluster-secret-file", fileOf(t, "\ufeff"+string(secret)+"\r\n")}
	c.start(b)
	c.awaitWhole()
	b.console(t).wantShown("ours", "queues")
}

// The node still calls for votes, and the leader hears that.
func TestANodeThatTheLeaderDoesNotReachIsDownAndSaysWhy(t *testing.T) {
	c := startCluster(t)
	deaf := c.others(c.awaitWhole())[0]
	defer sever(c.others(deaf), []*node{deaf})()
	deaf.wantUnready(t, "does not reach this node")
	c.awaitNodes(c.others(deaf)[0], func(all []nodeStatus) bool { return !all[slices.Index(c.nodes, deaf)].Running })
}

// With b's disk gone and a away, only c's vote is left. Had b kept its own, the two would elect c, and lose the message.
func TestANodeThatLostItsDiskDoesNotVote(t *testing.T) {
	c := startCluster(t)
	leader := c.awaitWhole()
	wiped, behind := c.others(leader)[0], c.others(leader)[1]
	c.kill(behind)
	client := leader.connect(t)
	client.must(client.declareQueue("jobs", traits{}))
	client.send("jobs", "kept")
	c.kill(leader, wiped)
	must(t, os.RemoveAll(filepath.Join(wiped.dataDir, "raft")))
	c.wantEnd(wiped, "and with it the node's votes")
	must(t, os.RemoveAll(wiped.dataDir))
	c.start(wiped, behind)
	wiped.wantUnready(t, "belongs to a cluster that has no leader")
	behind.wantUnready(t, "cannot reach a majority")
	c.start(leader)
	wiped.wantLogged(t, "caught up from a checkpoint")
	c.awaitWhole()
	wiped.connect(t).wantQueue("jobs", "kept")
}

func TestANodeCatchesUpFromTheLogOrPastItFromACheckpoint(t *testing.T) {
	c := startCluster(t, "--cluster-log-size", "1MiB", "--log-level", "debug")
	leader := c.awaitWhole()
	away, client := c.others(leader)[0], leader.connect(t)
	client.must(client.declareQueue("jobs", traits{}))
	c.kill(away)
	client.send("jobs", "small")
	c.start(away)
	c.awaitWhole()
	equal(t, "took a checkpoint", strings.Contains(away.stop(t, syscall.SIGTERM), "checkpoint"), false)

	for i := range 40 {
		client.send("jobs", string(noise(i, 512<<10)))
	}
	// For a moment the leader still counts on the node, and truncates only up to its ten or so entries.
	pastTheNode := regexp.MustCompile(`"index":[3-9]\d,.*"truncated the log"`)
	eventually(t, func() error {
		if !pastTheNode.MatchString(leader.process.stderr.String()) {
			return errors.New("the leader has not truncated 30 entries")
		}
		return nil
	})
	c.start(away)
	away.wantLogged(t, "caught up from a checkpoint")
	c.wantSameStores()
}

// The message takes three seconds to reach a follower, which is twice the longest wait for a heartbeat.
func TestAMessageThatIsSlowToSendIsConfirmed(t *testing.T) {
	c := startCluster(t)
	c.nodes[0].console(t).run("queues declare jobs")
	for _, n := range c.nodes {
		for _, cable := range n.cables {
			cable.perKiB.Store(int64(time.Millisecond))
		}
	}
	// A busy machine can cause an election too, but not at every try.
	eventually(t, func() error {
		confirm, err := c.awaitWhole().connect(t).PublishWithDeferredConfirm("", "jobs", false, false, persistent(string(noise(0, 3000<<10))))
		if err == nil && !confirm.Wait() {
			err = errors.New("the message was not confirmed")
		}
		return err
	})
}

func TestMembersAreAddedAndRemovedAndTheLeadMoves(t *testing.T) {
	c := startCluster(t)
	a := c.nodes[0]
	admin := a.console(t)
	admin.run("queues declare jobs")
	admin.run("publish jobs first")
	d := c.plan("d")
	c.start(d)
	d.wantUnready(t, "is not a member")
	admin.wantFailure("is not an address", "cluster add d=nowhere")
	admin.wantFailure("a member already", "cluster add b=127.0.0.1:1")
	admin.run("cluster add d=" + d.peerAddress())
	c.awaitWhole()
	d.wantLogged(t, "caught up from a checkpoint")

	admin.run("cluster transfer d")
	equal(t, "leader", c.awaitWhole().name, "d")
	// A node finds a leader that its own --cluster does not list.
	b := c.nodes[1]
	c.kill(b)
	b.dataDir = t.TempDir()
	(&cluster{t, c.nodes[:3], c.subnet, c.secret, nil}).start(b)
	b.wantLogged(t, "caught up from a checkpoint")
	c.awaitWhole()
	admin.wantFailure("transfer the lead first", "cluster remove d")
	admin.wantFailure("no node e", "cluster remove e")
	admin.wantFailure("no node e", "cluster transfer e")
	c.kill(c.nodes[2])
	c.awaitNodes(d, func(all []nodeStatus) bool { return !all[2].Running })
	admin.wantFailure("not a running voter", "cluster transfer c")
	admin.run("cluster remove a")
	a.wantUnready(t, "is not a member")
	admin = d.console(t)
	admin.wantFailure("no majority", "cluster remove b")
	admin.run("cluster remove c")
	equal(t, "members", admin.column("name", "cluster status"), []string{"b", "d"})
	d.connect(t).wantQueue("jobs", "first")
}

func TestFiveNodesOutlastTheLossOfTwo(t *testing.T) {
	c := plannedCluster(t)
	c.plan("d")
	c.plan("e")
	c.start(c.nodes...)
	leader := c.awaitWhole()
	others := c.others(leader)
	leader.console(t).run("queues declare jobs")
	leader.console(t).run("publish jobs kept")
	c.kill(leader, others[0])
	equal(t, "message", string(c.awaitLeader(others[1]).connect(t).get("jobs").Body), "kept")
	c.kill(others[2])
	others[1].wantUnready(t, "cannot reach a majority")
}

func TestAStopHandsOverTheLeadWithoutAnElectionsWait(t *testing.T) {
	c := startCluster(t, "--log-level", "debug")
	leader := c.awaitWhole()
	leader.stop(t, syscall.SIGTERM)
	c.awaitLeader(c.others(leader)[0]).wantLogged(t, "received MsgTimeoutNow")
}

func TestASingleNodeSeedsAClusterAndItsLastNodeSeedsTheNext(t *testing.T) {
	c := plannedCluster(t)
	a, b := c.nodes[0], c.nodes[1]
	for _, n := range []*node{a, b} {
		n.start(t)
		n.console(t).run("queues declare jobs")
		n.console(t).run("publish jobs from-" + n.name)
		n.console(t).wantFailure("a single node", "cluster remove b")
		n.stop(t, syscall.SIGKILL)
	}
	c.start(c.nodes...)
	b.wantUnready(t, "only one can seed")
	c.kill(a)
	solitary := a.dataDir
	a.dataDir = t.TempDir()
	c.start(a)
	last := c.others(c.awaitWhole())[0]
	last.console(t).run("publish jobs clustered")
	c.awaitNodes(last, func(all []nodeStatus) bool {
		time.Sleep(100 * time.Millisecond) // for the leader's view of the lag to follow
		return !slices.ContainsFunc(all, func(s nodeStatus) bool { return s.Lag > 0 })
	})
	c.kill(a)
	kept := a.dataDir
	a.dataDir = solitary
	c.wantEnd(a, "has data of its own")
	a.dataDir = kept
	c.kill(c.others(a)...)

	offline := console{t: t}
	offline.wantFailure("belongs to a cluster", "", last.serveArgs()...)
	offline.wantFailure("is empty", "cluster recover --data-dir", t.TempDir())
	offline.run("cluster recover --data-dir", last.dataDir)
	offline.wantFailure("belongs to no cluster", "cluster recover --data-dir", last.dataDir)
	for _, lost := range c.others(last) {
		lost.dataDir = t.TempDir()
	}
	c.start(c.nodes...)
	client := c.awaitWhole().connect(t)
	equal(t, "messages", []string{string(client.get("jobs").Body), string(client.get("jobs").Body)}, []string{"from-b", "clustered"})
}

func TestTheGoClientMovesToAnotherNode(t *testing.T) {
	c := startCluster(t)
	leader := c.awaitWhole()
	others := c.others(leader)
	gone := c.subnet + "98:5670"
	session, err := cairnmq.Dial(t.Context(), "amqp://guest:guest@"+gone, cairnmq.WithNodes(leader.amqpAddress(), others[0].amqpAddress(), others[1].amqpAddress()))
	must(t, err)
	defer func() { _ = session.Close() }()
	leader.console(t).run("queues declare jobs")
	must(t, session.Publish(t.Context(), "", "jobs", cairnmq.Message{Body: []byte("before")}))
	c.kill(leader)
	// One that is sent before the client has noticed has an unknown outcome.
	after := cairnmq.Message{Body: []byte("after")}
	if err := session.Publish(t.Context(), "", "jobs", after); errors.Is(err, cairnmq.ErrOutcomeUnknown) {
		must(t, session.Publish(t.Context(), "", "jobs", after))
	} else {
		must(t, err)
	}
	received, err := session.Receive(t.Context(), "jobs", 1, time.Minute)
	must(t, err)
	equal(t, "by the long poll", string(received[0].Body), "before")
}

func TestBadClusterFlagsNameTheirCause(t *testing.T) {
	t.Parallel()
	const three = "--node a --cluster a=127.0.0.1:1,b=127.0.0.1:2,c=127.0.0.1:3 --cluster-secret-file "
	secret := fileOf(t, strings.Repeat("x", 32))
	for flags, cause := range map[string]string{
		"--node a":                 "go together",
		three + fileOf(t, "short"): "32 characters",
		three + fileOf(t, "\xff\xfe"+strings.Repeat("x\x00", 32)):              "saved as UTF-8",
		three + secret + " --definitions " + fileOf(t, "{"):                    "--definitions",
		three + secret + " --node d":                                           "does not list this node",
		"--node a --cluster 127.0.0.1:1 --cluster-secret-file " + secret:       "expected NAME=HOST:PORT",
		"--node a --cluster a=host --cluster-secret-file " + secret:            "is not an address",
		"--node A --cluster A=host:1 --cluster-secret-file " + secret:          "is not a node's name",
		"--node a --cluster a=host:1,b=host:1 --cluster-secret-file " + secret: "repeats",
	} {
		console{t: t}.wantFailure(cause, "serve --data-dir "+t.TempDir()+" "+flags)
	}
}
