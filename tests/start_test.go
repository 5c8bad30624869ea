package tests

import (
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestLocalhostIsBothLoopbackAddresses(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no IPv6: %v", err)
	}
	must(t, probe.Close())
	b := private(t, "--amqp", "localhost:0", "--http", "localhost:0")
	for _, host := range []string{"127.0.0.1", "::1"} {
		address := func(protocol string) string {
			_, port, err := net.SplitHostPort(b.process.addresses[protocol])
			must(t, err)
			return net.JoinHostPort(host, port)
		}
		conn, err := amqp.Dial("amqp://guest:guest@" + address("amqp"))
		must(t, err)
		must(t, conn.Close())
		response, err := impatient.Get("http://guest:guest@" + address("http") + "/api/whoami")
		must(t, err)
		must(t, response.Body.Close())
		equal(t, "status from "+host, response.StatusCode, http.StatusOK)
	}
}

func TestASignalEndsAStartThatHangs(t *testing.T) {
	each(t, map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGINT": syscall.SIGINT}, func(t *testing.T, signal syscall.Signal) {
		// Reading a pipe that nobody writes to holds up the start, with the store open, for as long as the test likes.
		pipe := filepath.Join(t.TempDir(), "definitions.json")
		must(t, exec.Command("mkfifo", pipe).Run())
		b := unstarted(t, "--definitions", pipe)
		cmd, err := command(t.Context(), b.serveArgs())
		must(t, err)
		stderr, err := cmd.StderrPipe()
		must(t, err)
		must(t, cmd.Start())
		b.process = &process{cmd: cmd, exited: make(chan struct{})}
		go b.process.follow(stderr)
		b.wantLogged(t, `"starting"`)
		equal(t, "the log says so", strings.Contains(b.stop(t, signal), "stopped before the start had finished"), true)

		b.flags = nil
		b.start(t)
		b.connect(t).queueOf("the folder is usable")
	})
}
