package clients

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	goclient "github.com/cairnmq/cairnmq/client"
	"github.com/cairnmq/cairnmq/tests/harness"
)

// underGoClient has a client of a broker that can be killed and started at the
// same address. The test is not parallel, so that every new goroutine is its own.
func underGoClient(t *testing.T) (ctx context.Context, c *goclient.Client, kill func()) {
	harness.OnlyCairnMQ(t, "this test needs a cairnmq process of its own")
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	b := &harness.Broker{DataDir: t.TempDir()}
	b.Start(t)
	t.Cleanup(func() { b.Stop(t, syscall.SIGTERM) })
	b.Flags = []string{"--amqp", b.Process.Addresses["amqp"]}

	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Patience)
	t.Cleanup(cancel)
	c, err := goclient.Dial(ctx, b.URL, goclient.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, c.Close()) })
	harness.Must(t, c.Declare(ctx, goclient.Topology{Queues: []goclient.Queue{{Name: "work"}}}))
	return ctx, c, func() { b.Restart(t, syscall.SIGKILL) }
}

func TestGoClientLosesNothingToAKill(t *testing.T) {
	ctx, c, kill := underGoClient(t)
	var confirmed, consumed sync.Map
	var numbers, confirms atomic.Int64
	var enough atomic.Bool
	var publishers sync.WaitGroup
	for range 32 {
		publishers.Go(func() {
			for !enough.Load() {
				id := strconv.FormatInt(numbers.Add(1), 10)
				if err := c.Publish(ctx, "", "work", goclient.Message{ID: id}); err == nil {
					confirmed.Store(id, true)
					confirms.Add(1)
				} else if !errors.Is(err, goclient.ErrOutcomeUnknown) {
					t.Error(err)
					return
				}
			}
		})
	}
	consuming, stop := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		// Fewer handlers than publishers, so that every kill meets a backlog.
		result <- c.Consume(consuming, "work", func(_ context.Context, d *goclient.Delivery) error {
			consumed.Store(d.ID, true)
			return nil
		}, goclient.WithConcurrency(2))
	}()

	const kills = 3
	for round := range kills + 1 {
		want := confirms.Load() + 500
		harness.Eventually(t, func() error {
			if got := confirms.Load(); got < want {
				return fmt.Errorf("%d confirms, want %d", got, want)
			}
			return nil
		})
		if round < kills {
			kill()
		}
	}
	enough.Store(true)
	publishers.Wait()
	harness.Eventually(t, func() error {
		for id := range confirmed.Range {
			if _, ok := consumed.Load(id); !ok {
				return fmt.Errorf("message %s was confirmed and never consumed", id)
			}
		}
		return nil
	})
	stop()
	harness.Must(t, harness.Receive(t, result))
}

func TestGoClientsHandlerFromBeforeAKillSettlesNothing(t *testing.T) {
	ctx, c, kill := underGoClient(t)
	harness.Must(t, c.Publish(ctx, "", "work", goclient.Message{ID: "first"}))
	type call struct {
		ctx    context.Context
		result chan error
	}
	calls := make(chan call, 3)
	consuming, stop := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		result <- c.Consume(consuming, "work", func(ctx context.Context, _ *goclient.Delivery) error {
			this := call{ctx, make(chan error)}
			calls <- this
			return <-this.result
		}, goclient.WithConcurrency(2))
	}()

	// Both deliveries are the first of their channel, so they have the same tag.
	old := harness.Receive(t, calls)
	kill()
	current := harness.Receive(t, calls)
	<-old.ctx.Done()
	harness.Must(t, current.ctx.Err())
	old.result <- nil
	// A third handler can start only once the old one has tried to settle.
	harness.Must(t, c.Publish(ctx, "", "work", goclient.Message{ID: "later"}))
	harness.Receive(t, calls).result <- nil
	stop()
	current.result <- errors.New("not yet")
	harness.Must(t, harness.Receive(t, result))

	// The HTTP port has changed with the restart.
	leases, err := c.Receive(ctx, "work", 10, time.Minute, goclient.WithWait(0))
	harness.Must(t, err)
	harness.Equal(t, "messages left", len(leases), 1)
	harness.Equal(t, "message left", leases[0].ID, "first")
}

func TestGoClientKeepsToTLSOverAMQPS(t *testing.T) {
	b := harness.Secured(t)
	receiveOverTLS := func() error {
		url := "amqps://guest:guest@" + b.Process.Addresses["amqps"] + "/"
		c, err := goclient.Dial(t.Context(), url, goclient.WithTLS(b.ClientConfig(nil)))
		harness.Must(t, err)
		defer func() { harness.Must(t, c.Close()) }()
		harness.Must(t, c.Declare(t.Context(), goclient.Topology{Queues: []goclient.Queue{{Name: "work"}}}))
		return harness.ErrOf(c.Receive(t.Context(), "work", 1, 0, goclient.WithWait(0)))
	}
	harness.Must(t, receiveOverTLS())
	b.Flags = append(b.Flags, "--https", "")
	b.Restart(t, syscall.SIGTERM)
	if err := receiveOverTLS(); err == nil || !strings.Contains(err.Error(), "no https listener") {
		t.Fatalf("with only plain HTTP, got %v", err)
	}
}

func TestGoClientTakesItsCertificatesFromTheURL(t *testing.T) {
	b := harness.Secured(t, "--tls-require-client-cert")
	own := harness.NewIdentity(t, "guest", b.Authority)
	query := url.Values{"certfile": {own.CertFile}, "keyfile": {own.KeyFile}, "auth_mechanism": {"external"}}
	receiveOverTLS := func() error {
		c, err := goclient.Dial(t.Context(), "amqps://"+b.Process.Addresses["amqps"]+"/?"+query.Encode())
		if err != nil {
			return err
		}
		defer func() { harness.Must(t, c.Close()) }()
		harness.Must(t, c.Declare(t.Context(), goclient.Topology{Queues: []goclient.Queue{{Name: "work"}}}))
		return harness.ErrOf(c.Receive(t.Context(), "work", 1, 0, goclient.WithWait(0)))
	}
	if err := receiveOverTLS(); err == nil || !strings.Contains(err.Error(), "failed to verify certificate") {
		t.Fatalf("without the authority, got %v", err)
	}
	query.Set("cacertfile", b.Authority.CertFile)
	harness.Must(t, receiveOverTLS())
}

func TestOrderTimeoutOfTheClientPagePassesItsTest(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it builds a broker of its own, which the race detector would not see")
	}
	page, err := os.ReadFile("../../docs/client.md")
	harness.Must(t, err)
	harness.Must(t, harness.WatchSources())
	// Run from here, the build finds the packages through this module.
	args, dir := []string{"test", "-v", "-ldflags=-s -w"}, t.TempDir()
	for _, block := range harness.CodeBlock.FindAllStringSubmatch(string(page), -1) {
		if name, _, _ := strings.Cut(strings.TrimPrefix(block[2], "// "), "\n"); strings.HasSuffix(name, ".go") {
			path := filepath.Join(dir, name)
			harness.Must(t, os.WriteFile(path, []byte(block[2]), 0o600))
			args = append(args, path)
		}
	}
	harness.Equal(t, "files", len(args)-3, 2)
	if out, err := exec.Command("go", args...).CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}
