package tests

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	paho311 "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	noDescriptors = "file descriptors"
	// crowd is more sockets than any broker here has descriptors for.
	crowd = 300
)

func withDescriptors(t *testing.T, limit int) *broker {
	t.Helper()
	b := unstarted(t, "--memory-limit", "128MiB") // whose small write buffers soon need new files
	b.descriptorLimit = limit
	b.start(t)
	return b
}

// fill connects many MQTT clients, and returns those that got in. Each of the others must be told why.
func (b *broker) fill(t *testing.T, count int) (admitted []mqttWire) {
	t.Helper()
	for i := range count {
		w := b.mqttWire(t, plainConnect[5])
		answer := w.next()
		if strings.HasPrefix(answer, connAccepted) {
			admitted = append(admitted, w)
			continue
		}
		must(t, w.conn.Close())
		if !strings.Contains(answer, noDescriptors) {
			t.Fatalf("client %d got %q, want a refusal with the reason", i, answer)
		}
	}
	return admitted
}

// wantOnlyManagement is for a broker whose clients have all that they may take.
func (b *broker) wantOnlyManagement(t *testing.T) {
	t.Helper()
	if _, err := amqp.Dial(b.url); err == nil || !strings.Contains(err.Error(), noDescriptors) {
		t.Errorf("an AMQP client got %v, want a refusal with the reason", err)
	}
	b.curl(t).wantRefused("unavailable", noDescriptors, "Receive", `{"queue": "any"}`)
	socket, err := paho311.NewWebsocket("ws://"+b.process.addresses["http"]+"/ws", nil, patience, nil, nil)
	must(t, err)
	must(t, errOf(io.WriteString(socket, plainConnect[5])))
	if answer, _ := io.ReadAll(socket); !strings.Contains(string(answer), noDescriptors) {
		t.Errorf("a client over WebSocket got %q", answer)
	}
	_ = socket.Close()
	b.console(t).run("backup " + filepath.Join(t.TempDir(), "backup"))
}

// carryABacklog stores large messages and reads them again. From about a hundred on, the store needs new files for that.
func (c *client) carryABacklog(messages int) {
	c.t.Helper()
	const size = 64 << 10
	queue := c.queue()
	for i := range messages {
		c.send(queue, string(noise(i, size)))
	}
	for i := range messages {
		equal(c.t, "message", c.get(queue).Body, noise(i, size))
	}
}

func TestClientsPastTheLimitOfDescriptorsAreRefusedAndTheStoreGoesOn(t *testing.T) {
	b := withDescriptors(t, 256)
	b.wantLogged(t, `"limit":256,"clients":88`)
	c := b.connect(t)
	admitted := b.fill(t, crowd)
	equal(t, "clients beside the publisher", len(admitted), 87)
	b.wantSeries(t, "rabbitmq_process_max_fds 256", "cairnmq_client_sockets 88", "cairnmq_client_sockets_limit 88",
		fmt.Sprint("cairnmq_client_sockets_refused_total ", crowd-87))
	if status := b.console(t).run("status"); !strings.Contains(status, "88 of 88 for clients") {
		t.Errorf("the status lacks the sockets:\n%s", status)
	}
	w := wireAt(t, b.process.addresses["amqp"], nil)
	w.login()
	w.open(usualTuning, "/")
	w.wantConnectionClose(amqp.NotAllowed, "too many connections: the broker's limit of file descriptors (ulimit -n) leaves 88 for clients")
	must(t, w.socket.Close())
	b.wantOnlyManagement(t)
	c.carryABacklog(250)

	must(t, admitted[0].conn.Close())
	b.wantSeries(t, "cairnmq_client_sockets 87")
	// A client that has closed gives up its place at once, though it has not hung up.
	w = wireAt(t, b.process.addresses["amqp"], nil)
	w.handshake()
	w.send(clientsClose)
	w.want(0, connectionCloseOk)
	b.connect(t)
}

func TestSocketsThatNeverLogInKeepNobodyOut(t *testing.T) {
	b := withDescriptors(t, 256)
	c := b.connect(t)
	for protocol, beginning := range map[string]string{
		"amqp": protocolHeader, "mqtt": "", "http": "POST /api/login HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n",
	} {
		for range crowd / 3 {
			socket, err := net.Dial("tcp", b.process.addresses[protocol])
			must(t, err)
			t.Cleanup(func() { _ = socket.Close() })
			must(t, errOf(io.WriteString(socket, beginning)))
		}
	}
	c.carryABacklog(250)
	b.connect(t)
	b.mqttWire(t, plainConnect[5]).want(connAccepted)
	b.wantSeries(t, "cairnmq_client_sockets 3", "cairnmq_client_sockets_refused_total 0")
}

func TestAClusterWorksWhileClientsHaveAllTheirDescriptors(t *testing.T) {
	c := plannedCluster(t, "--memory-limit", "128MiB")
	for _, n := range c.nodes {
		n.descriptorLimit = 364 // which leaves 60 for clients
	}
	c.start(c.nodes...)
	leader := c.awaitWhole()
	follower, other := c.others(leader)[0], c.others(leader)[1]
	publisher := leader.connect(t)
	// A relayed client takes two descriptors. The requests above may still hold a place each.
	relayed := 0
	eventually(t, func() error {
		if relayed += len(follower.fill(t, crowd/6)); relayed != 30 {
			return fmt.Errorf("the follower relays %d clients, want 30", relayed)
		}
		return nil
	})
	follower.wantOnlyManagement(t)
	equal(t, "the leader's own clients beside the publisher", len(leader.fill(t, crowd/6)), 29)
	equal(t, "clients through a node that has room", len(other.fill(t, crowd/6)), 0)
	leader.wantOnlyManagement(t)

	other.stop(t, syscall.SIGKILL)
	publisher.carryABacklog(20)
	c.start(other)
	c.awaitWhole()
	status, _ := follower.request(t, http.MethodGet, "/readyz", "", "")
	equal(t, "readiness of the full follower", status, http.StatusOK)
}

func TestTooFewDescriptorsStopTheStart(t *testing.T) {
	b := unstarted(t)
	b.descriptorLimit = 183
	if err := b.launch(b.serveArgs()); err == nil || !strings.Contains(err.Error(), "is 183, and the broker needs 184 or more: raise it with ulimit -n") {
		t.Fatalf("the start gave %v", err)
	}
	b.descriptorLimit = 184
	b.start(t)
}
