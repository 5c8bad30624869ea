package api

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMetricsSayWhereMessagesAre(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	for name, args := range map[string]amqp.Table{
		"retrying":  {"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000},
		"full":      harness.Limit(1, "reject-publish"),
		"stranding": {"x-dead-letter-exchange": "absent", "x-dead-letter-strategy": "at-least-once"},
	} {
		c.Must(c.DeclareQueue(name, harness.Traits{Args: args}))
		c.Send(name, "body")
	}
	c.Must(c.MustGet("retrying").Reject(true))
	c.RejectNext("stranding")
	c.MustPublish("", "full", harness.Headed("held", amqp.Table{"x-deliver-in": 50}))
	c.MustPublish("", "full", harness.Headed("scheduled", amqp.Table{"x-deliver-in": 3_600_000}))
	b.WantSeries(t,
		`rabbitmq_queue_messages_ready{queue="full",vhost="/"} 1`,
		`rabbitmq_queue_messages{queue="retrying",vhost="/"} 1`,
		`cairnmq_queue_messages_delayed{queue="retrying",vhost="/"} 1`,
		`cairnmq_queue_messages_held{queue="full",vhost="/"} 1`,
		`cairnmq_queue_messages_stranded{queue="stranding",vhost="/"} 1`,
		`cairnmq_messages_scheduled{vhost="/"} 1`,
		`cairnmq_queue_messages_scheduled{queue="full",vhost="/"} 1`,
		`cairnmq_queue_messages_scheduled{queue="retrying",vhost="/"} 0`,
		"cairnmq_scheduled_lateness_seconds_count 1",
		"rabbitmq_global_messages_confirmed_total 5",
		"rabbitmq_connections 1",
		"rabbitmq_queues 3",
	)
	harness.Equal(t, "syncs are timed", strings.Contains(b.Scrape(t), "cairnmq_sync_duration_seconds_count 0"), false)
}

func TestDropsAreCountedByCauseAndOutliveTheirVHost(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	c.Send("nowhere", "a")
	c.MustPublish("", "nowhere", harness.Headed("b", amqp.Table{"x-deliver-in": 50}))
	c.RejectNext(c.QueueOf("c"))
	c.Send(c.QueueWith(harness.Traits{Args: harness.Limit(1, "drop-head")}), "d", "e")
	c.Send(c.DyingQueue("nowhere", amqp.Table{"x-message-ttl": 1}), "f")
	counters := []string{
		`cairnmq_messages_dropped_total{cause="unroutable"} 1`,
		`cairnmq_messages_dropped_total{cause="scheduled_unroutable"} 1`,
		`cairnmq_messages_dropped_total{cause="rejected"} 1`,
		`cairnmq_messages_dropped_total{cause="maxlen"} 1`,
		`cairnmq_messages_dropped_total{cause="dead_letter_undeliverable"} 1`,
		`cairnmq_messages_dropped_total{cause="expired"} 0`,
		"rabbitmq_global_messages_dead_lettered_expired_total 1",
		"rabbitmq_global_messages_received_total 6",
	}
	b.WantSeries(t, counters...)
	b.Request(t, http.MethodDelete, "/api/vhosts/%2F", "guest", "guest")
	b.WantSeries(t, append(counters, "rabbitmq_queues 0")...)
}

func TestMetricsNeedALoginUnlessPublic(t *testing.T) {
	b := harness.Private(t)
	wantStatus := func(path string, want int) {
		t.Helper()
		status, _ := b.Request(t, http.MethodGet, path, "", "")
		harness.Equal(t, path, status, want)
	}
	wantStatus("/metrics", http.StatusUnauthorized)
	wantStatus("/healthz", http.StatusOK)
	wantStatus("/readyz", http.StatusOK)
	b.Flags = []string{"--public-metrics"}
	b.Restart(t, syscall.SIGTERM)
	wantStatus("/metrics", http.StatusOK)
	wantStatus("/api/queues", http.StatusUnauthorized)
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	b := harness.StartCluster(t).Nodes[0] // which has all that a single node has
	c := b.Connect(t)
	c.Join(c.Stream(), "g")
	c.BlockKeys("keyed", "a", "b")
	page, err := os.ReadFile("../../docs/monitoring.md")
	harness.Must(t, err)
	for _, metric := range regexp.MustCompile(`# TYPE ((?:rabbit|cairn)mq_\w+)`).FindAllStringSubmatch(b.Scrape(t), -1) {
		if !strings.Contains(string(page), "`"+metric[1]+"`") {
			t.Errorf("the page lacks %s", metric[1])
		}
	}
}

func TestStopDoesNotWaitForAStalledRequest(t *testing.T) {
	b := harness.Private(t)
	address := b.Process.Addresses["http"]
	conn, err := net.Dial("tcp", address)
	harness.Must(t, err)
	defer func() { _ = conn.Close() }()
	harness.Must(t, harness.ErrOf(fmt.Fprintf(conn, "POST /api/definitions HTTP/1.1\r\nHost: %s\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"+
		"Content-Type: application/json\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n", address)))
	// This answer comes when the handler starts to read a body, which it will never get.
	var status int
	harness.Must(t, harness.ErrOf(fmt.Fscanf(conn, "HTTP/1.1 %d", &status)))
	harness.Equal(t, "status", status, http.StatusContinue)
	b.Stop(t, syscall.SIGTERM)
}
