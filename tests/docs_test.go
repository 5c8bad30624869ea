package tests

import (
	"bufio"
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^```(go|python)\n(.*?)^```$")
	hurry     = strings.NewReplacer("30 * time.Minute", "300 * time.Millisecond", "30 * 60 * 1000", "300")
)

func TestExamplesOfDelaysRunFromThePage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/delays.md")
	must(t, err)
	firstLines := map[string]string{"Order timeout": "cancelling order 1002", "Webhook retry": "delivered after 2 retries"}
	blocks := codeBlock.FindAllStringSubmatch(string(page), -1)
	equal(t, "examples", len(blocks), 2*len(firstLines))
	for _, block := range blocks {
		language, source := block[1], hurry.Replace(block[2])
		title, _, _ := strings.Cut(strings.TrimLeft(source, `/" `), ":")
		t.Run(title+" in "+language, func(t *testing.T) {
			b := private(t)
			equal(t, "output", b.firstLineOf(t, prepareExample(t, language, source)), firstLines[title]+"\n")
		})
	}
}

func TestExampleOfStreamsRunsFromThePage(t *testing.T) {
	b := private(t)
	source := `import os, pika
channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
def on_message(channel, method, properties, body): print(body.decode(), properties.headers["x-stream-offset"])
` + examples(t, "docs/streams.md", "python")[0] + "channel.start_consuming()"
	equal(t, "output", b.firstLineOf(t, prepareExample(t, "python", source)), "paid 0\n")
}

// prepareExample returns the command line that runs it.
func prepareExample(t *testing.T, language, source string) []string {
	t.Helper()
	if language == "python" {
		needPython(t, "pika")
		return []string{"python3", "-c", source}
	}
	path := filepath.Join(t.TempDir(), "example")
	must(t, os.WriteFile(path+".go", []byte(source), 0o600))
	// Run from here, the build finds amqp091-go through this module.
	if out, err := exec.Command("go", "build", "-o", path, path+".go").CombinedOutput(); err != nil {
		t.Fatalf("build the example: %v\n%s", err, out)
	}
	return []string{path}
}

// firstLineOf runs an example until it prints, beside a webhook that fails twice.
func (b *broker) firstLineOf(t *testing.T, args []string) string {
	t.Helper()
	var calls atomic.Int32
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) <= 2 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer webhook.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := b.program(ctx, args...)
	cmd.Env, cmd.Stderr = append(cmd.Env, "WEBHOOK_URL="+webhook.URL, "no_proxy=127.0.0.1"), &stderr
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	cancel()
	if exit := cmd.Wait(); err != nil {
		t.Fatalf("the example printed no line (%v):\n%s", exit, stderr.Bytes())
	}
	return line
}
