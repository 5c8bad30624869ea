package server

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

var demoAddresses = regexp.MustCompile(`(?s)http://(\S+)/.*guest / guest.*(amqp://\S+)`)

// startDemo runs the demo with its temporary files in dir, and waits until it says where it listens.
func startDemo(t *testing.T, dir string, flags ...string) *harness.Broker {
	t.Helper()
	harness.OnlyCairnMQ(t, "the demo is a command of cairnmq")
	cmd, err := harness.Command(t.Context(), append([]string{"demo"}, flags...), "TMPDIR="+dir)
	harness.Must(t, err)
	p := &harness.Process{Cmd: cmd, Exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.Stderr, &p.Stderr
	harness.Must(t, cmd.Start())
	go func() {
		defer close(p.Exited)
		p.Exit = cmd.Wait()
	}()
	t.Cleanup(func() { <-p.Exited }) // the end of the test's context kills it
	var found []string
	harness.Eventually(t, func() error {
		found = demoAddresses.FindStringSubmatch(p.Stderr.String())
		if found == nil {
			return fmt.Errorf("the demo printed no addresses:\n%s", p.Stderr.String())
		}
		return nil
	})
	p.Addresses = map[string]string{"http": found[1]}
	return &harness.Broker{URL: found[2], Process: p}
}

func TestDemoHasSomethingToShowAtOnce(t *testing.T) {
	t.Parallel()
	b := startDemo(t, t.TempDir())
	admin, c := b.Console(t), b.Connect(t)
	for _, death := range []string{"rejected in payments", "expired in emails", "delivery_limit in webhooks"} {
		admin.WantShown(death, "peek dead-letters")
	}
	admin.WantShown("the card was declined", "peek dead-letters")
	admin.WantShown("alpine-club", "queues show webhooks")
	b.WantSeries(t, `cairnmq_queue_at_limit{limit="rate",queue="emails",vhost="/"} 1`)
	admin.WantShown("payment.timeout", "scheduled --message-id timeout-order-1042")
	admin.WantShown("(Europe/Berlin)", "scheduled --name nightly-sales")
	admin.WantShown("stock-check", "scheduled --recurring")
	harness.Equal(t, "reminders of one customer", len(admin.Column("id", "scheduled --name cart-alpine-club")), 1)
	admin.WantShown("base64", "peek shipping-labels --json")
	admin.WantShown("retry-webhooks", "queues")
	b.WantSeries(t, harness.GroupSeries("members", "order-history", "reports", 1), harness.GroupSeries("members", "order-history", "search", 2))

	// A paid order has been through the storefront, a worker and two exchanges.
	paid := c.MustGet(c.BoundQueue("notifications", ""))
	harness.Equal(t, "id of "+paid.MessageId, strings.HasPrefix(paid.MessageId, "paid-order-"), true)
	_, connections := b.Request(t, "GET", "/api/connections", "guest", "guest")
	harness.Equal(t, "a named connection", strings.Contains(connections, `"storefront"`), true)

	for _, queue := range admin.Column("name", "queues") {
		_, details := b.Request(t, "GET", "/api/queues/%2F/"+queue, "guest", "guest")
		if !strings.HasPrefix(queue, "test-") && !strings.Contains(details, "max-length") {
			t.Errorf("queue %s could grow for ever: %s", queue, details)
		}
	}
}

func TestDemoLeavesNothingBehind(t *testing.T) {
	signals := map[string]syscall.Signal{"SIGINT": syscall.SIGINT, "SIGTERM": syscall.SIGTERM, "SIGHUP": syscall.SIGHUP}
	harness.Each(t, signals, func(t *testing.T, signal syscall.Signal) {
		dir := t.TempDir()
		b := startDemo(t, dir)
		harness.Equal(t, "folders while it runs", countEntries(t, dir), 1)
		b.Stop(t, signal)
		harness.Equal(t, "folders afterwards", countEntries(t, dir), 0)
	})
}

func TestDemoRefusesAddressesThatItCannotUse(t *testing.T) {
	b, dir := harness.Private(t), t.TempDir()
	demo := b.Console(t).With("TMPDIR=" + dir)
	for _, protocol := range []string{"amqp", "http"} {
		demo.WantFailure("choose another address with --"+protocol, "demo --"+protocol, b.Process.Addresses[protocol])
		demo.WantFailure("cannot be empty", "demo --"+protocol, "")
	}
	harness.Equal(t, "folders left", countEntries(t, dir), 0)
}

func countEntries(t *testing.T, dir string) int {
	t.Helper()
	entries, err := os.ReadDir(dir)
	harness.Must(t, err)
	return len(entries)
}
