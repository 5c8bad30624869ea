package harness

import (
	"bufio"
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// NeedTool runs a command that succeeds only if some tool is installed. If it
// fails the test is skipped, except in CI, where a skip would hide a gap.
func NeedTool(t *testing.T, howToInstall string, probe ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), probe[0], probe[1:]...).CombinedOutput()
	if err == nil {
		return
	}
	giveUp := t.Skipf
	if os.Getenv("CAIRNMQ_TEST_REQUIRE_TOOLS") == "1" {
		giveUp = t.Fatalf
	}
	giveUp("a tool is missing: %s\n%q: %v\n%s", howToInstall, probe, err, out)
}

func NeedPython(t *testing.T, module string) {
	t.Helper()
	NeedTool(t, "install "+module+" for the python3 on PATH; .ci/environment.yml has the version",
		"python3", "-c", "import "+module)
}

// program prepares a run of a client that finds the broker in AMQP_URL.
func (b *Broker) program(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	// The caller's own settings for AWS could send a client to a real account.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AWS_") })
	cmd.Env = append(inherited, "AMQP_URL="+b.URL, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1")
	// An interrupt first, so that it can end its own children.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// WantSuccess runs a client to its end.
func (b *Broker) WantSuccess(t *testing.T, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*Patience)
	defer cancel()
	if out, err := b.program(ctx, args...).CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s", args, err, out)
	}
}

var (
	CodeBlock = regexp.MustCompile("(?ms)^```(go|python)\n(.*?)^```$")
	Hurry     = strings.NewReplacer("30 * time.Minute", "300 * time.Millisecond", "30 * 60 * 1000", "300")
)

// FirstLineOf runs an example until it prints, beside a webhook that fails twice.
func (b *Broker) FirstLineOf(t *testing.T, args []string) string {
	t.Helper()
	var calls atomic.Int32
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer webhook.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 2*Patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := b.program(ctx, args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, "WEBHOOK_URL="+webhook.URL, "no_proxy=127.0.0.1"), &stderr
	stdout, err := cmd.StdoutPipe()
	Must(t, err)
	Must(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	cancel()
	if exit := cmd.Wait(); err != nil {
		t.Fatalf("the example printed no line (%v):\n%s", exit, stderr.Bytes())
	}
	return line
}
