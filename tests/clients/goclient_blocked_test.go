package clients

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	goclient "github.com/cairnmq/cairnmq/client"
	"github.com/cairnmq/cairnmq/tests/harness"
)

// logLines passes on what a logger writes.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default: // nobody is reading any more
	}
	return len(line), nil
}

func TestGoClientWaitsOutABlockForAsLongAsItsContextLasts(t *testing.T) {
	b, other := harness.OnSmallDisk(t, "256m", "--disk-free-limit", "48MiB")
	b.Start(t)
	log := make(logLines, 8)
	c, err := goclient.Dial(t.Context(), b.URL+"?heartbeat=2", goclient.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	harness.Must(t, err)
	defer func() { harness.Must(t, c.Close()) }()
	harness.Must(t, c.Declare(t.Context(), goclient.Topology{Queues: []goclient.Queue{{Name: "work"}}}))
	harness.Must(t, os.WriteFile(other, make([]byte, 184<<20), 0o600))
	b.WantAlarms(t, http.StatusServiceUnavailable)

	// The message is larger than the sockets' buffers, so its write is stuck while the broker blocks.
	stuck := make(chan error, 1)
	go func() { stuck <- c.Publish(t.Context(), "", "work", goclient.Message{Body: make([]byte, 15<<20)}) }()
	if line := harness.Receive(t, log); !strings.Contains(line, "low on disk") {
		t.Fatalf("the client logged %q, want the reason of the block", line)
	}
	// This one outlasts the three seconds of silence after which a connection is given up.
	brief, cancel := context.WithTimeout(t.Context(), 5*time.Second)
	defer cancel()
	err = c.Publish(brief, "", "work", goclient.Message{})
	if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, goclient.ErrOutcomeUnknown) || !strings.Contains(err.Error(), "low on disk") {
		t.Errorf("got %v, want a deadline with a known outcome and the reason of the block", err)
	}

	harness.Must(t, os.Remove(other))
	harness.Must(t, harness.Receive(t, stuck))
	harness.Must(t, c.Publish(t.Context(), "", "work", goclient.Message{}))
	b.Connect(t).WantReady("work", 2)
}
