package server

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func withDescriptors(t *testing.T, limit int) *harness.Broker {
	t.Helper()
	b := harness.Unstarted(t, "--memory-limit", "128MiB") // whose small write buffers soon need new files
	b.DescriptorLimit = limit
	b.Start(t)
	return b
}

func TestClientsPastTheLimitOfDescriptorsAreRefusedAndTheStoreGoesOn(t *testing.T) {
	b := withDescriptors(t, 256)
	b.WantLogged(t, `"limit":256,"clients":88`)
	c := b.Connect(t)
	admitted := b.Fill(t, harness.Crowd)
	harness.Equal(t, "clients beside the publisher", len(admitted), 87)
	b.WantSeries(t, "rabbitmq_process_max_fds 256", "cairnmq_client_sockets 88", "cairnmq_client_sockets_limit 88",
		fmt.Sprint("cairnmq_client_sockets_refused_total ", harness.Crowd-87))
	if status := b.Console(t).Run("status"); !strings.Contains(status, "88 of 88 for clients") {
		t.Errorf("the status lacks the sockets:\n%s", status)
	}
	w := wireAt(t, b.Process.Addresses["amqp"], nil)
	w.Login()
	w.Open(harness.UsualTuning, "/")
	w.WantConnectionClose(amqp.NotAllowed, "too many connections: the broker's limit of file descriptors (ulimit -n) leaves 88 for clients")
	harness.Must(t, w.Socket.Close())
	b.WantOnlyManagement(t)
	c.CarryABacklog(250)

	harness.Must(t, admitted[0].Conn.Close())
	b.WantSeries(t, "cairnmq_client_sockets 87")
	// A client that has closed gives up its place at once, though it has not hung up.
	w = wireAt(t, b.Process.Addresses["amqp"], nil)
	w.Handshake()
	w.Send(clientsClose)
	w.Want(0, harness.ConnectionCloseOk)
	b.Connect(t)
}

func TestSocketsThatNeverLogInKeepNobodyOut(t *testing.T) {
	b := withDescriptors(t, 256)
	c := b.Connect(t)
	for protocol, beginning := range map[string]string{
		"amqp": harness.ProtocolHeader, "mqtt": "", "http": "POST /api/login HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n",
	} {
		for range harness.Crowd / 3 {
			socket, err := net.Dial("tcp", b.Process.Addresses[protocol])
			harness.Must(t, err)
			t.Cleanup(func() { _ = socket.Close() })
			harness.Must(t, harness.ErrOf(io.WriteString(socket, beginning)))
		}
	}
	c.CarryABacklog(250)
	b.Connect(t)
	b.MQTTWire(t, harness.PlainConnect[5]).Want(harness.ConnAccepted)
	b.WantSeries(t, "cairnmq_client_sockets 3", "cairnmq_client_sockets_refused_total 0")
}

func TestAClusterWorksWhileClientsHaveAllTheirDescriptors(t *testing.T) {
	c := harness.PlannedCluster(t, "--memory-limit", "128MiB")
	for _, n := range c.Nodes {
		n.DescriptorLimit = 364 // which leaves 60 for clients
	}
	c.Start(c.Nodes...)
	leader := c.AwaitWhole()
	follower, other := c.Others(leader)[0], c.Others(leader)[1]
	publisher := leader.Connect(t)
	// A relayed client takes two descriptors. The requests above may still hold a place each.
	relayed := 0
	harness.Eventually(t, func() error {
		relayed += len(follower.Fill(t, harness.Crowd/6))
		if relayed != 30 {
			return fmt.Errorf("the follower relays %d clients, want 30", relayed)
		}
		return nil
	})
	follower.WantOnlyManagement(t)
	harness.Equal(t, "the leader's own clients beside the publisher", len(leader.Fill(t, harness.Crowd/6)), 29)
	harness.Equal(t, "clients through a node that has room", len(other.Fill(t, harness.Crowd/6)), 0)
	leader.WantOnlyManagement(t)

	other.Stop(t, syscall.SIGKILL)
	publisher.CarryABacklog(20)
	c.Start(other)
	c.AwaitWhole()
	status, _ := follower.Request(t, http.MethodGet, "/readyz", "", "")
	harness.Equal(t, "readiness of the full follower", status, http.StatusOK)
}

func TestTooFewDescriptorsStopTheStart(t *testing.T) {
	b := harness.Unstarted(t)
	b.DescriptorLimit = 183
	if err := b.Launch(b.ServeArgs()); err == nil || !strings.Contains(err.Error(), "is 183, and the broker needs 184 or more: raise it with ulimit -n") {
		t.Fatalf("the start gave %v", err)
	}
	b.DescriptorLimit = 184
	b.Start(t)
}
