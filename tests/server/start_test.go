package server

import (
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestLocalhostIsBothLoopbackAddresses(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	harness.Must(t, probe.Close())
	b := harness.Private(t, "--amqp", "localhost:0", "--http", "localhost:0")
	for _, host := range []string{"127.0.0.1", "::1"} {
		address := func(protocol string) string {
			_, port, err := net.SplitHostPort(b.Process.Addresses[protocol])
			harness.Must(t, err)
			return net.JoinHostPort(host, port)
		}
		conn, err := amqp.Dial("amqp://guest:guest@" + address("amqp"))
		harness.Must(t, err)
		harness.Must(t, conn.Close())
		response, err := harness.Impatient.Get("http://guest:guest@" + address("http") + "/api/whoami")
		harness.Must(t, err)
		harness.Must(t, response.Body.Close())
		harness.Equal(t, "status from "+host, response.StatusCode, http.StatusOK)
	}
}

func TestASignalEndsAStartThatHangs(t *testing.T) {
	harness.Each(t, map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGINT": syscall.SIGINT}, func(t *testing.T, signal syscall.Signal) {
		// Reading a pipe that nobody writes to holds up the start, with the store open, for as long as the test likes.
		pipe := filepath.Join(t.TempDir(), "definitions.json")
		harness.Must(t, exec.Command("mkfifo", pipe).Run())
		b := harness.Unstarted(t, "--definitions", pipe)
		cmd, err := harness.Command(t.Context(), b.ServeArgs())
		harness.Must(t, err)
		stderr, err := cmd.StderrPipe()
		harness.Must(t, err)
		harness.Must(t, cmd.Start())
		b.Process = &harness.Process{Cmd: cmd, Exited: make(chan struct{})}
		go b.Process.Follow(stderr)
		b.WantLogged(t, `"starting"`)
		harness.Equal(t, "the log says so", strings.Contains(b.Stop(t, signal), "stopped before the start had finished"), true)

		b.Flags = nil
		b.Start(t)
		b.Connect(t).QueueOf("the folder is usable")
	})
}
