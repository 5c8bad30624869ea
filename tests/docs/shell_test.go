package docs

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// shellPrelude makes an example fail on any error, and stops a broker that it starts as soon as that has started.
const shellPrelude = `set -eu -o pipefail
curl() { command curl --silent --show-error --fail --noproxy '*' "$@"; }
cairnmq() {
	if [ "$1" != serve ]; then "$BINARY" "$@"; return; fi
	mkfifo log
	"$BINARY" "$@" 2>log &
	{ sed '/"started"/q' >&2; kill $!; wait $!; } <log
	rm log
}
`

var (
	fixedPort = regexp.MustCompile(`([ "]):1?567[12]\b`)
	changing  = regexp.MustCompile(`(?m)[0-9a-f]{32}|\d{4}-\S+Z|127\.0\.0\.1:\d+| \d+s$|^(Broker|Rates|Memory|Disk|Sockets|Uptime) .*`)
)

// examples returns the fenced blocks of a page that are in one language.
func examples(t *testing.T, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile("../../" + page)
	harness.Must(t, err)
	for _, block := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no example in %s", page, language)
	}
	return blocks
}

// reader follows the manual: in a folder that has the files it speaks of, beside a broker of the reader's own.
type reader struct {
	t      *testing.T
	broker *harness.Broker
	dir    string
	// rabbit is the address of the API that stands in for RabbitMQ's, if the page has one.
	rabbit string
}

func newReader(t *testing.T) reader {
	t.Helper()
	harness.NeedTool(t, "install bash", "bash", "--version")
	r := reader{t: t, broker: harness.Private(t), dir: t.TempDir()}
	own := harness.NewIdentity(t, "broker", nil)
	for name, file := range map[string]string{
		"password.txt": harness.FileOf(t, "secret\n"), "broker.pem": own.CertFile, "broker.key": own.KeyFile, "clients.pem": own.CertFile,
	} {
		harness.Must(t, os.Symlink(file, filepath.Join(r.dir, name)))
	}
	return r
}

// run returns what a script prints, with every address in it moved to a port of this test.
func (r reader) run(script string) string {
	r.t.Helper()
	http := r.broker.Process.Addresses["http"]
	script = fixedPort.ReplaceAllString(script, "${1}"+harness.AnyPort)
	script = strings.NewReplacer("127.0.0.1:15672", http, "rabbit.example:15672", r.rabbit, "-u prometheus ", "-u prometheus:secret ").Replace(script)
	ctx, cancel := context.WithTimeout(r.t.Context(), harness.Patience)
	defer cancel()
	binary, err := harness.Command(ctx, nil, "CAIRNMQ_API_URL=http://"+http, "CAIRNMQ_AMQP="+harness.AnyPort, "CAIRNMQ_HTTP="+harness.AnyPort, "CAIRNMQ_MQTT="+harness.AnyPort)
	harness.Must(r.t, err)
	var stderr strings.Builder
	shell := exec.CommandContext(ctx, "bash", "-c", shellPrelude+script)
	shell.Dir, shell.Env, shell.Stderr, shell.WaitDelay = r.dir, append(binary.Env, "BINARY="+binary.Path), &stderr, harness.Patience
	output, err := shell.Output()
	if err != nil {
		r.t.Fatalf("%s\n%v\n%s", script, err, &stderr)
	}
	return string(output)
}

// steady leaves out what differs from run to run, and the spaces that protobuf's JSON varies on purpose.
func steady(output string) string {
	return strings.ReplaceAll(changing.ReplaceAllString(output, "…"), " ", "")
}

func TestShellExamplesRunFromTheirPages(t *testing.T) {
	// before makes what a page takes for granted, and shows is in what its examples or after print.
	type page struct{ before, after, shows string }
	harness.Each(t, map[string]page{
		"README.md":             {shows: `{"cancel": 1002}`},
		"docs/api.md":           {shows: `"payload":"hello"`},
		"docs/audit.md":         {shows: "queue.delete"},
		"docs/configuration.md": {after: "cairnmq serve --default-user guest --default-password guest 2>&1", shows: "the default user was not created"},
		"docs/commands.md":      {shows: "hello"},
		"docs/deduplication.md": {shows: "A repeat"},
		"docs/delays.md":        {after: "cairnmq scheduled", shows: "Your cart is waiting"},
		"docs/long-poll.md":     {shows: "hello"},
		"docs/monitoring.md":    {shows: "cairnmq_build_info"},
		"docs/policies.md":      {before: "cairnmq queues declare webhooks.shop", after: "cairnmq queues", shows: "retry-webhooks"},
		"docs/reliability.md":   {shows: "Restored into restored."},
		"docs/security.md":      {after: "cairnmq users permissions", shows: `^orders\.`},
		"docs/shovels.md":       {shows: `"dest_queue":"archive"`},
		"docs/streams.md":       {before: "cairnmq queues declare events --type stream", shows: "Deleted group 'billing'."},
	}, func(t *testing.T, p page) {
		_, name, _ := strings.Cut(t.Name(), "/")
		r := newReader(t)
		r.run(p.before)
		var printed string
		for _, script := range examples(t, name, "sh") {
			if strings.HasPrefix(script, "go ") {
				continue // it builds and tests this module
			}
			for _, tool := range []string{"curl", "jq"} {
				if strings.Contains(script, tool+" ") {
					harness.NeedTool(t, "install "+tool, tool, "--version")
				}
			}
			output := r.run(script)
			printed += output
			// A comment on a line of its own is what the line above prints.
			for line := range strings.Lines(script) {
				if want, isOutput := strings.CutPrefix(line, "# "); isOutput && !strings.Contains(steady(output), steady(want)) {
					t.Errorf("the page shows %q, and the output is:\n%s", want, output)
				}
			}
		}
		printed += r.run(p.after)
		if !strings.Contains(printed, p.shows) {
			t.Errorf("the output has no %q:\n%s", p.shows, printed)
		}
	})
}

func TestExamplesOfTheMigrationPageRun(t *testing.T) {
	r := newReader(t)
	old := r.broker.Another(t)
	r.rabbit = old.Process.Addresses["http"]
	r.run(`export CAIRNMQ_API_URL=http://rabbit.example:15672
		cairnmq vhosts add shop; cairnmq exchanges declare events --vhost shop
		cairnmq queues declare orders --vhost shop; cairnmq publish orders hello --vhost shop
		cairnmq users add admin administrator <password.txt
		cairnmq users set-permissions admin --vhost shop --configure '' --write '' --read '.*'`)
	printed := r.run(strings.Join(examples(t, "docs/migrating.md", "sh"), "") + "cairnmq peek orders --vhost shop")
	for _, want := range []string{"Nothing was changed.", "Exchange 'events' has no bindings.", "hello"} {
		if !strings.Contains(printed, want) {
			t.Errorf("the output has no %q:\n%s", want, printed)
		}
	}
}

func TestTranscriptOfTheCommandsPageIsTrue(t *testing.T) {
	newReader(t).follow(examples(t, "docs/commands.md", "console"), steady)
}

// follow runs the commands of a transcript, and compares the steady part of what each prints.
func (r reader) follow(transcript []string, steady func(output string) string) {
	t := r.t
	for _, step := range strings.Split("\n"+strings.Join(transcript, ""), "\n$ ")[1:] {
		line, want, _ := strings.Cut(strings.TrimSpace(step)+"\n", "\n")
		check := func() error {
			if got := r.run(line); steady(got) != steady(want) {
				return fmt.Errorf("%s prints:\n%sand the page shows:\n%s", line, got, want)
			}
			return nil
		}
		if strings.HasPrefix(line, "cairnmq peek") {
			harness.Eventually(t, check) // the message may have to expire or come back first
		} else {
			harness.Must(t, check())
		}
	}
}

func TestFileOfTheConfigurationPageStartsABroker(t *testing.T) {
	r := newReader(t)
	file := strings.NewReplacer("/var/lib/", "", "/etc/cairnmq/", "").Replace(examples(t, "docs/configuration.md", "toml")[0])
	log := r.run("cat >cairnmq.toml <<'EOF'\n" + file + "EOF\nunset CAIRNMQ_AMQP\ncairnmq serve --config cairnmq.toml 2>&1")
	for protocol, on := range map[string]bool{"amqp": false, "amqps": true, "https": true} {
		harness.Equal(t, protocol+" listens", strings.Contains(log, `"protocol":"`+protocol+`"`), on)
	}
}
