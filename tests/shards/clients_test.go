package shards

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// stranger returns a node that does not lead a shard.
func stranger(c *harness.Cluster, shard int) *harness.Node {
	return c.Others(c.Node(c.AwaitWholeShards()[shard].Leader))[0]
}

func TestAShardSeesTheClientsOwnAddressAndCertificate(t *testing.T) {
	authority := harness.NewIdentity(t, "authority", nil)
	server, ann := harness.NewIdentity(t, "broker", authority), harness.NewIdentity(t, "ann", authority)
	c := harness.StartShards(t, 3, "--amqps", harness.AnyPort, "--tls-cert", server.CertFile, "--tls-key", server.KeyFile, "--tls-client-ca", authority.CertFile)
	c.AddVHost("v", 2)
	via := stranger(c, 2)
	api := via.AsGuest(t)
	api.AddUser("ann", "")
	api.Want(201, "PUT /api/permissions/v/ann", `{"configure": "", "write": "", "read": ""}`)
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{ann.Certificate}}
	config.RootCAs.AddCert(authority.Leaf)
	conn, err := amqp.DialConfig("amqps://"+via.Process.Addresses["amqps"]+"/v", amqp.Config{
		SASL: []amqp.Authentication{&amqp.ExternalAuth{}}, TLSClientConfig: config,
		Dial: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 77)}}).Dial,
	})
	harness.Must(t, err)
	defer func() { _ = conn.Close() }()
	api.Await("/api/connections", `"user":"ann"`, `"vhost":"v"`, `"peer_host":"127.0.0.77"`, `"ssl":true`)
	if _, body, _ := via.Fetch("/metrics/node"); !strings.Contains(body, `cairnmq_memory_share_bytes{share="relays"} 65536`) {
		t.Errorf("the relay is not charged to its share:\n%s", body)
	}
}

func TestHeadersAboutOneConnectionDoNotReachTheLinkBetweenNodes(t *testing.T) {
	c := harness.StartShards(t, 3)
	c.AddVHost("v", 2)
	via := stranger(c, 2)
	client := via.ConnectTo(t, "v")
	client.Must(client.DeclareQueue("q", harness.Traits{}))
	// This call keeps the link in use.
	waiting := make(chan string, 1)
	go func() {
		request, _ := http.NewRequest(http.MethodPost, via.HTTPURL()+"/cairnmq.v1.QueueService/Receive", strings.NewReader(`{"vhost": "v", "queue": "q", "wait": "20s"}`))
		request.SetBasicAuth("guest", "guest")
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			waiting <- err.Error()
			return
		}
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		waiting <- string(body)
	}()
	client.WantConsumerCount("q", 1)
	for _, row := range []struct{ path, connection string }{
		{"/metrics/node", "close"}, {"/api/queues/v/q", "close"}, {"/api/queues/v/q", "Upgrade, HTTP2-Settings"}, {"/api/queues", "keep-alive"},
	} {
		request, err := http.NewRequest(http.MethodGet, via.HTTPURL()+row.path, nil)
		harness.Must(t, err)
		request.SetBasicAuth("guest", "guest")
		request.Header.Set("Connection", row.connection)
		request.Header.Set("Upgrade", "h2c")
		response, err := harness.Impatient.Do(request)
		harness.Must(t, err)
		harness.Must(t, response.Body.Close())
		harness.Equal(t, fmt.Sprint(row), response.StatusCode, 200)
	}
	client.Send("q", "body")
	wantAll(t, harness.Receive(t, waiting), "receipt")
}

func TestAStrangersSlowCallIsNotWaitedFor(t *testing.T) {
	c := harness.StartShards(t, 3)
	conn, err := net.Dial("tcp", c.Nodes[0].Process.Addresses["http"])
	harness.Must(t, err)
	defer func() { _ = conn.Close() }()
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience/2)))
	_, err = io.WriteString(conn, "POST /cairnmq.v1.QueueService/Receive HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n{")
	harness.Must(t, err)
	if _, err := io.ReadAll(conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the node is still waiting for the body")
	}
}

func TestAMoveDisconnectsItsOwnClientsAlone(t *testing.T) {
	c := harness.StartShards(t, 3)
	c.AddVHost("moved", 1)
	c.AddVHost("source", 1)
	c.AddVHost("target", 2)
	via := c.Nodes[0]
	own, admin := via.ConnectTo(t, "moved"), via.Console(t)
	closed := own.Conn.NotifyClose(make(chan *amqp.Error, 1))
	bystanders := []*harness.Client{via.ConnectTo(t, "source"), via.ConnectTo(t, "target")}
	// One shovel goes with the vhost, and one stays behind with a side in it.
	api := via.AsGuest(t)
	api.Want(201, "PUT /api/parameters/shovel/source/in", `{"value": {"src-uri": "amqp:///source", "src-queue": "q", "dest-uri": "amqp:///moved", "dest-queue": "q"}}`)
	api.Want(201, "PUT /api/parameters/shovel/moved/out", `{"value": {"src-uri": "amqp:///moved", "src-queue": "q", "dest-uri": "amqp:///target", "dest-queue": "q"}}`)
	api.Await("/api/shovels/source", `"state":"running"`)
	api.Await("/api/shovels/moved", `"state":"running"`)
	arrivals := bystanders[1].ConsumeNoAck("q")
	bystanders[0].Send("q", "before")
	arrivals.Want("before")

	admin.WantShown("Vhost 'moved' is in shard 2.", "vhosts move moved --shard 2")
	wantAll(t, harness.Receive(t, closed).Error(), "is moving to another shard")
	bystanders[0].Send("q", "after")
	arrivals.Want("after")
	api.Await("/api/audit", "vhost.move")
}

func TestAMoveTakesAlongWhatIsTransient(t *testing.T) {
	c := harness.StartShards(t, 3)
	c.AddVHost("v", 1)
	via := c.Nodes[0]
	client := via.ConnectTo(t, "v")
	client.Must(client.DeclareExchange("x", "fanout", harness.Traits{Transient: true}))
	queues := map[string]harness.Traits{"durable": {}, "passing": {Transient: true}}
	for name, traits := range queues {
		client.Must(client.DeclareQueue(name, traits))
		client.Bind(name, "x", "")
	}
	send := func(body string, mode uint8) {
		client.MustPublish("x", "", amqp.Publishing{Body: []byte(body), DeliveryMode: mode})
	}
	send("a", amqp.Transient)
	send("b", amqp.Persistent)
	send("c", amqp.Transient)

	via.Console(t).Run("vhosts move v --shard 2")
	client = via.ConnectTo(t, "v")
	send("d", amqp.Transient)
	for name, traits := range queues {
		client.Must(client.DeclareQueue(name, traits))
		client.WantReady(name, 4)
		client.ConsumeNoAck(name).Want("a", "b", "c", "d")
	}
}

func TestAShovelThatWaitsForItsTargetDoesNotHoldUpAMove(t *testing.T) {
	c := harness.StartShards(t, 3)
	c.AddVHost("moved", 1)
	c.AddVHost("home", 1)
	far := c.Nodes[0].Another(t)
	cable := harness.LayCable(t, far.Process.Addresses["amqp"])
	api := c.Nodes[0].AsGuest(t)
	api.Want(201, "PUT /api/parameters/shovel/home/s", fmt.Sprintf(
		`{"value": {"src-uri": "amqp:///moved", "src-queue": "q", "dest-uri": "amqp://guest:guest@%s?heartbeat=600", "dest-queue": "q"}}`, cable.Addr()))
	api.Await("/api/shovels", `"state":"running"`)
	cable.Cut.Lock()
	mend := sync.OnceFunc(cable.Cut.Unlock)
	defer mend()
	c.Nodes[0].ConnectTo(t, "moved").Send("q", "kept")
	api.Await("/api/queues/moved/q", `"messages_unacknowledged":1`)
	c.Nodes[0].Console(t).Run("vhosts move moved --shard 2")
	mend()
	far.Connect(t).ConsumeNoAck("q").Want("kept")
}

func TestANodeThatIsLowOnDiskBlocksTheShardsThatItHas(t *testing.T) {
	c := harness.StartShards(t, 5)
	fillThreeVHosts(t, c)
	shards := c.AwaitWholeShards()
	low := c.Node(slices.DeleteFunc(slices.Clone(shards[1].Nodes), func(name string) bool { return slices.Contains(shards[2].Nodes, name) })[0])
	low.Flags = []string{"--disk-free-limit", "1000TiB"}
	low.Stop(t, syscall.SIGTERM)
	c.Start(low)
	c.AwaitWholeShards()
	low.WantAlarms(t, http.StatusServiceUnavailable)
	const message = `{"routing_key": "q", "payload": "", "payload_encoding": "string", "properties": {}}`
	harness.Eventually(t, func() error {
		if status, answer := low.AsGuest(t).Try("POST /api/exchanges/v1/amq.default/publish", message); !strings.Contains(answer, "disk") {
			return fmt.Errorf("a publish gets %d %s", status, answer)
		}
		return nil
	})
	low.AsGuest(t).Want(200, "POST /api/exchanges/v2/amq.default/publish", message)
}
