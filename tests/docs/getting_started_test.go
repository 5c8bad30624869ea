package docs

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// transcriptStep is a command after "$ ", with any continuation lines, and then what it prints.
var transcriptStep = regexp.MustCompile(`(?s)^((?:[^\n]*\\\n)*[^\n]*)\n(.*)$`)

func TestGettingStartedIsTrueFromTopToBottom(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts dozens of commands in turn, which is slow under the race detector")
	}
	const page, separator = "docs/getting-started.md", "-- next step --\n"
	harness.NeedTool(t, "install curl", "curl", "--version")
	harness.NeedTool(t, "install jq", "jq", "--version")
	r := newReader(t)

	// The steps share shell functions and variables, so they run as one script.
	var script strings.Builder
	for _, block := range examples(t, page, "sh") {
		if !strings.HasPrefix(block, "go ") { // the harness has built the program
			script.WriteString(block)
		}
	}
	var commands, shown []string
	for _, step := range strings.Split("\n"+strings.Join(examples(t, page, "console"), ""), "\n$ ")[1:] {
		parts := transcriptStep.FindStringSubmatch(strings.TrimSpace(step) + "\n")
		commands, shown = append(commands, parts[1]), append(shown, parts[2])
		script.WriteString("printf %s '" + separator + "'\n" + parts[1] + "\n")
	}
	shorterWaits := strings.NewReplacer("--delay 10s", "--delay 100ms", "retry-min=5000", "retry-min=50")
	printed := strings.Split(r.run(shorterWaits.Replace(script.String())), separator)[1:]
	harness.Equal(t, "steps", len(printed), len(commands))
	for i, command := range commands {
		if steady(printed[i]) != steady(shown[i]) {
			t.Errorf("%s prints:\n%sand the page shows:\n%s", command, printed[i], shown[i])
		}
	}

	consumer := strings.Replace(examples(t, page, "python")[0], "amqp://guest:guest@127.0.0.1:5672/", r.broker.URL, 1)
	line := r.broker.FirstLineOf(t, prepareExample(t, "python", consumer))
	harness.Equal(t, "the consumer's output", line, "writing an invoice: Order 1001 is paid\n")
}
