package api

import (
	"bufio"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestTailCommandPrintsWhatMatchesAsText(t *testing.T) {
	console, c := harness.Operated(t)
	cmd, err := harness.Command(t.Context(), []string{"tail", "amq.topic", "order.*", "--limit", "2"}, console.Env...)
	harness.Must(t, err)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, nil
	notes, err := cmd.StderrPipe()
	harness.Must(t, err)
	harness.Must(t, cmd.Start())
	harness.Must(t, harness.ErrOf(bufio.NewReader(notes).ReadString('\n'))) // it says when it is watching
	for _, key := range []string{"order.paid", "other", "order.sent"} {
		c.MustPublish("amq.topic", key, harness.Persistent("red\x1b[31m\n"))
	}
	harness.Must(t, cmd.Wait())
	harness.Equal(t, "output", out.String(), "order.paid\tred\\x1b[31m\\n\norder.sent\tred\\x1b[31m\\n\n")
	console.WantFailure("nowhere", "tail nowhere")
}
