package tests

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const anyPort = "127.0.0.1:0"

// broker is something to connect to. Only a CairnMQ that the suite started has
// a process.
type broker struct {
	url     string
	dataDir string
	flags   []string
	// binary, unless empty, is run in place of the usual build.
	binary string
	// descriptorLimit, unless 0, is its ulimit -n.
	descriptorLimit int
	process         *process
}

// common serves all conformance tests, which keep apart by unique names.
var common = &broker{}

var startShared = sync.OnceValue(func() error {
	if common.url = externalURL(); common.url != "" {
		return nil
	}
	common.dataDir = filepath.Join(scratchDir, "data")
	return common.launch(common.serveArgs())
})

func stopShared() error {
	if common.process == nil {
		return nil
	}
	return common.process.end(syscall.SIGTERM)
}

// shared makes the test parallel and returns the common broker.
func shared(t *testing.T) *broker {
	t.Helper()
	t.Parallel()
	must(t, startShared())
	return common
}

func onlyCairnMQ(t *testing.T, reason string) {
	t.Helper()
	if externalURL() != "" {
		t.Skipf("CAIRNMQ_TEST_URL is set, and %s", reason)
	}
}

// unstarted makes the test parallel and returns a broker for it alone.
func unstarted(t *testing.T, flags ...string) *broker {
	t.Helper()
	onlyCairnMQ(t, "this test needs a cairnmq process of its own")
	t.Parallel()
	b := &broker{dataDir: t.TempDir(), flags: flags}
	t.Cleanup(func() {
		if b.process == nil {
			return
		}
		if err := b.process.end(syscall.SIGTERM); err != nil {
			t.Error(err)
		} else if t.Failed() {
			t.Logf("broker's log:\n%s", b.process.stderr.String())
		}
	})
	return b
}

// private is unstarted, then start.
func private(t *testing.T, flags ...string) *broker {
	t.Helper()
	b := unstarted(t, flags...)
	b.start(t)
	return b
}

func (b *broker) start(t *testing.T) {
	t.Helper()
	must(t, b.launch(b.serveArgs()))
}

// stop returns all that the process logged.
func (b *broker) stop(t *testing.T, signal syscall.Signal) string {
	t.Helper()
	p := b.process
	b.process = nil
	must(t, p.end(signal))
	return p.stderr.String()
}

func (b *broker) restart(t *testing.T, signal syscall.Signal) {
	t.Helper()
	b.stop(t, signal)
	b.start(t)
}

func (b *broker) serveArgs() []string {
	return append([]string{"serve", "--data-dir", b.dataDir, "--amqp", anyPort, "--http", anyPort, "--mqtt", anyPort}, b.flags...)
}

// launch starts the process and waits until it says where it listens.
func (b *broker) launch(args []string, env ...string) error {
	cmd, err := command(context.Background(), args, env...)
	if err != nil {
		return err
	}
	cmd.Path = cmp.Or(b.binary, cmd.Path)
	if b.descriptorLimit > 0 {
		script := fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, b.descriptorLimit)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, cmd.Path}, args...)
	}
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p := &process{cmd: cmd, addresses: map[string]string{}, started: make(chan struct{}), exited: make(chan struct{})}
	go p.follow(stderr)
	select {
	case <-p.started:
		b.process, b.url = p, "amqp://guest:guest@"+p.addresses["amqp"]+"/"
		return nil
	case <-p.exited:
	case <-time.After(patience):
		_ = cmd.Process.Kill()
		<-p.exited
	}
	return fmt.Errorf("cairnmq never listened (%w):\n%s", p.exit, p.stderr.String())
}

// command prepares a run of cairnmq that the caller's own CAIRNMQ_* variables
// cannot reconfigure.
func command(ctx context.Context, args []string, env ...string) (*exec.Cmd, error) {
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

type process struct {
	cmd *exec.Cmd
	// addresses has the listeners by protocol. It is complete when started is closed.
	addresses       map[string]string
	started, exited chan struct{}
	stderr          logBuffer
	// exit belongs to follow until exited is closed.
	exit error
}

// logBuffer can be read while the process writes to it.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type logLine struct{ Level, Message, Protocol, Address string }

func (p *process) follow(stderr io.Reader) {
	defer close(p.exited)
	log := io.TeeReader(stderr, &p.stderr)
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var line logLine
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Message == "listening" {
			p.addresses[line.Protocol] = line.Address
		} else if line.Message == "started" {
			close(p.started)
			break
		}
	}
	_, err := io.Copy(io.Discard, log)
	p.exit = errors.Join(err, p.cmd.Wait())
}

func (b *broker) wantLogged(t *testing.T, text string) {
	t.Helper()
	eventually(t, func() error {
		if !strings.Contains(b.process.stderr.String(), text) {
			return fmt.Errorf("the log does not say %q", text)
		}
		return nil
	})
}

var crashReport = regexp.MustCompile(`WARNING: DATA RACE|panic: |fatal error: |goroutine \d+ \[`)

// end signals the process and reports anything wrong with its life or its exit.
func (p *process) end(signal syscall.Signal) error {
	err := p.cmd.Process.Signal(signal)
	// SIGQUIT makes a stuck broker dump its goroutines into the report below.
	stuck := time.AfterFunc(patience, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) })
	defer stuck.Stop()
	<-p.exited
	if signal != syscall.SIGKILL {
		err = errors.Join(err, p.exit)
	}
	if crashReport.MatchString(p.stderr.String()) {
		err = errors.Join(err, errors.New("it reported a race or a panic"))
	}
	if err != nil {
		return fmt.Errorf("ending cairnmq (%v): %w\n%s", signal, err, p.stderr.String())
	}
	return nil
}
