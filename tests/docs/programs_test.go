package docs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestExamplesOfDelaysRunFromThePage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/delays.md")
	harness.Must(t, err)
	firstLines := map[string]string{
		"Order timeout": "cancelling order 1002", "Webhook retry": "delivered after 2 retries",
		"Movable reminder": "reminding: Only the payment is missing", "Nightly job": "reporting sales up to 2030-01-01T01:30:00Z",
	}
	// Of the two reminders none is left, and the series waits for its next run.
	leftWaiting := map[string]int{"Nightly job": 1}
	blocks := harness.CodeBlock.FindAllStringSubmatch(string(page), -1)
	harness.Equal(t, "examples", len(blocks), 6)
	for _, block := range blocks {
		language, source := block[1], strings.ReplaceAll(harness.Hurry.Replace(block[2]), "30 2 * * *", "* * * * * *")
		title, _, _ := strings.Cut(strings.TrimLeft(source, `/" `), ":")
		t.Run(title+" in "+language, func(t *testing.T) {
			b := harness.Private(t)
			harness.Equal(t, "output", steady(b.FirstLineOf(t, prepareExample(t, language, source))), steady(firstLines[title]+"\n"))
			if title != "Order timeout" {
				b.Console(t).WantShown(fmt.Sprint(leftWaiting[title], " scheduled"), "status")
			}
		})
	}
}

func TestExampleOfStreamsRunsFromThePage(t *testing.T) {
	b := harness.Private(t)
	source := `import os, pika
channel = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])).channel()
def on_message(channel, method, properties, body): print(body.decode(), properties.headers["x-stream-offset"])
` + examples(t, "docs/streams.md", "python")[0] + "channel.start_consuming()"
	harness.Equal(t, "output", b.FirstLineOf(t, prepareExample(t, "python", source)), "paid 0\n")
}

// prepareExample returns the command line that runs it.
func prepareExample(t *testing.T, language, source string) []string {
	t.Helper()
	if language == "python" {
		harness.NeedPython(t, "pika")
		return []string{"python3", "-c", source}
	}
	path := filepath.Join(t.TempDir(), "example")
	harness.Must(t, os.WriteFile(path+".go", []byte(source), 0o600))
	// Run from here, the build finds amqp091-go through this module.
	if out, err := exec.Command("go", "build", "-o", path, path+".go").CombinedOutput(); err != nil {
		t.Fatalf("build the example: %v\n%s", err, out)
	}
	return []string{path}
}
