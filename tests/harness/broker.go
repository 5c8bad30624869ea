package harness

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const AnyPort = "127.0.0.1:0"

// Broker is something to connect to. Only a CairnMQ that the suite started has
// a process.
type Broker struct {
	URL     string
	DataDir string
	Flags   []string
	// Binary, unless empty, is run in place of the usual build.
	Binary string
	// DescriptorLimit, unless 0, is its ulimit -n.
	DescriptorLimit int
	Process         *Process
	// subnet is that of the cluster behind it, once that has been formed.
	subnet string
}

// common serves all conformance tests, which keep apart by unique names.
var common = &Broker{}

var startShared = sync.OnceValue(func() error {
	common.URL = externalURL()
	if common.URL != "" {
		return nil
	}
	common.DataDir = filepath.Join(scratchDir, "data")
	return common.serve()
})

func stopShared() error {
	if common.Process == nil {
		return nil
	}
	return common.Process.End(syscall.SIGTERM)
}

// shared makes the test parallel and returns the common broker.
func shared(t *testing.T) *Broker {
	t.Helper()
	t.Parallel()
	Must(t, startShared())
	return common
}

func OnlyCairnMQ(t *testing.T, reason string) {
	t.Helper()
	if externalURL() != "" {
		t.Skipf("CAIRNMQ_TEST_URL is set, and %s", reason)
	}
}

// Unstarted makes the test parallel and returns a broker for it alone.
func Unstarted(t *testing.T, flags ...string) *Broker {
	t.Helper()
	OnlyCairnMQ(t, "this test needs a cairnmq process of its own")
	t.Parallel()
	return plan(t, flags)
}

// Another starts one more broker for a test that has one.
func (*Broker) Another(t *testing.T, flags ...string) *Broker {
	t.Helper()
	b := plan(t, flags)
	b.Start(t)
	return b
}

func plan(t *testing.T, flags []string) *Broker {
	b := &Broker{DataDir: t.TempDir(), Flags: flags}
	t.Cleanup(func() {
		if b.Process == nil {
			return
		}
		if err := b.Process.End(syscall.SIGTERM); err != nil {
			t.Error(err)
		} else if t.Failed() {
			t.Logf("broker's log:\n%s", b.Process.Stderr.String())
		}
	})
	return b
}

// Private makes the test parallel and starts a broker for it alone.
func Private(t *testing.T, flags ...string) *Broker {
	t.Helper()
	b := Unstarted(t, flags...)
	b.Start(t)
	return b
}

func (b *Broker) Start(t *testing.T) {
	t.Helper()
	Must(t, b.serve())
}

func (b *Broker) serve() error {
	if isBehindShards() {
		return b.serveBehindShards()
	}
	return b.Launch(b.ServeArgs())
}

// Stop returns all that the process logged.
func (b *Broker) Stop(t *testing.T, signal syscall.Signal) string {
	t.Helper()
	p := b.Process
	b.Process = nil
	Must(t, p.End(signal))
	return p.Stderr.String()
}

func (b *Broker) Restart(t *testing.T, signal syscall.Signal) {
	t.Helper()
	b.Stop(t, signal)
	b.Start(t)
}

func (b *Broker) ServeArgs() []string {
	return append([]string{"serve", "--data-dir", b.DataDir, "--amqp", AnyPort, "--http", AnyPort, "--mqtt", AnyPort}, b.Flags...)
}

// Launch starts the process and waits until it says where it listens.
func (b *Broker) Launch(args []string, env ...string) error { return b.launch(nil, args, env...) }

// launch has the process log to another's buffer too, unless that is nil.
func (b *Broker) launch(alsoTo *LogBuffer, args []string, env ...string) error {
	cmd, err := Command(context.Background(), args, env...)
	if err != nil {
		return err
	}
	cmd.Path = cmp.Or(b.Binary, cmd.Path)
	if b.DescriptorLimit > 0 {
		script := fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, b.DescriptorLimit)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, cmd.Path}, args...)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &Process{Cmd: cmd, Addresses: map[string]string{}, started: make(chan struct{}), Exited: make(chan struct{})}
	if alsoTo != nil {
		go p.Follow(io.TeeReader(stderr, alsoTo))
	} else {
		go p.Follow(stderr)
	}
	select {
	case <-p.started:
		b.Process, b.URL = p, "amqp://guest:guest@"+p.Addresses["amqp"]+"/"
		return nil
	case <-p.Exited:
	case <-time.After(Patience):
		_ = cmd.Process.Kill()
		<-p.Exited
	}
	return fmt.Errorf("cairnmq never listened (%w):\n%s", p.Exit, p.Stderr.String())
}

// Command prepares a run of cairnmq that the caller's own CAIRNMQ_* variables
// cannot reconfigure.
func Command(ctx context.Context, args []string, env ...string) (*exec.Cmd, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CAIRNMQ_") })
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = scratchDir
	// A race build would otherwise linger for a second at every exit.
	cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0"}, env)
	return cmd, nil
}

// Login returns why a user cannot connect to a vhost, or nil.
func (b *Broker) Login(user, password, vhost string) error {
	conn, err := amqp.DialConfig(b.URL, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Vhost: vhost,
	})
	if err != nil {
		return err
	}
	return conn.Close()
}
