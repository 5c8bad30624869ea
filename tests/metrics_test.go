package tests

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
)

func (b *broker) scrape(t *testing.T) string {
	t.Helper()
	status, body := b.request(t, http.MethodGet, "/metrics", "guest", "guest")
	equal(t, "status", status, http.StatusOK)
	return body
}

func (b *broker) wantSeries(t *testing.T, lines ...string) {
	t.Helper()
	eventually(t, func() error {
		page := b.scrape(t)
		for _, line := range lines {
			if !strings.Contains(page, "\n"+line+"\n") {
				return fmt.Errorf("no %s in:\n%s", line, page)
			}
		}
		return nil
	})
}

func TestMetricsSayWhereMessagesAre(t *testing.T) {
	b := private(t)
	c := b.connect(t)
	for name, args := range map[string]amqp.Table{
		"retrying":  {"x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000},
		"full":      limit(1, "reject-publish"),
		"stranding": {"x-dead-letter-exchange": "absent", "x-dead-letter-strategy": "at-least-once"},
	} {
		c.must(c.declareQueue(name, traits{args: args}))
		c.send(name, "body")
	}
	c.must(c.get("retrying").Reject(true))
	c.rejectNext("stranding")
	c.publish("", "full", headed("held", amqp.Table{"x-deliver-in": 50}))
	c.publish("", "full", headed("scheduled", amqp.Table{"x-deliver-in": 3_600_000}))
	b.wantSeries(t,
		`rabbitmq_queue_messages_ready{queue="full",vhost="/"} 1`,
		`rabbitmq_queue_messages{queue="retrying",vhost="/"} 1`,
		`cairnmq_queue_messages_delayed{queue="retrying",vhost="/"} 1`,
		`cairnmq_queue_messages_held{queue="full",vhost="/"} 1`,
		`cairnmq_queue_messages_stranded{queue="stranding",vhost="/"} 1`,
		`cairnmq_messages_scheduled{vhost="/"} 1`,
		"cairnmq_scheduled_lateness_seconds_count 1",
		"rabbitmq_global_messages_confirmed_total 5",
		"rabbitmq_connections 1",
		"rabbitmq_queues 3",
	)
	equal(t, "syncs are timed", strings.Contains(b.scrape(t), "cairnmq_sync_duration_seconds_count 0"), false)
}

func TestDropsAreCountedByCauseAndOutliveTheirVHost(t *testing.T) {
	b := private(t)
	c := b.connect(t)
	c.send("nowhere", "a")
	c.publish("", "nowhere", headed("b", amqp.Table{"x-deliver-in": 50}))
	c.rejectNext(c.queueOf("c"))
	c.send(c.queueWith(traits{args: limit(1, "drop-head")}), "d", "e")
	c.send(c.dyingQueue("nowhere", amqp.Table{"x-message-ttl": 1}), "f")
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
	b.wantSeries(t, counters...)
	b.request(t, http.MethodDelete, "/api/vhosts/%2F", "guest", "guest")
	b.wantSeries(t, append(counters, "rabbitmq_queues 0")...)
}

func TestMetricsNeedALoginUnlessPublic(t *testing.T) {
	b := private(t)
	wantStatus := func(path string, want int) {
		t.Helper()
		status, _ := b.request(t, http.MethodGet, path, "", "")
		equal(t, path, status, want)
	}
	wantStatus("/metrics", http.StatusUnauthorized)
	wantStatus("/healthz", http.StatusOK)
	wantStatus("/readyz", http.StatusOK)
	b.flags = []string{"--public-metrics"}
	b.restart(t, syscall.SIGTERM)
	wantStatus("/metrics", http.StatusOK)
	wantStatus("/api/queues", http.StatusUnauthorized)
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	b := startCluster(t).nodes[0] // which has all that a single node has
	c := b.connect(t)
	c.join(c.stream(), "g")
	page, err := os.ReadFile("../docs/monitoring.md")
	must(t, err)
	for _, metric := range regexp.MustCompile(`# TYPE ((?:rabbit|cairn)mq_\w+)`).FindAllStringSubmatch(b.scrape(t), -1) {
		if !strings.Contains(string(page), "`"+metric[1]+"`") {
			t.Errorf("the page lacks %s", metric[1])
		}
	}
}

func TestStopDoesNotWaitForAStalledRequest(t *testing.T) {
	b := private(t)
	address := b.process.addresses["http"]
	conn, err := net.Dial("tcp", address)
	must(t, err)
	defer func() { _ = conn.Close() }()
	must(t, errOf(fmt.Fprintf(conn, "POST /api/definitions HTTP/1.1\r\nHost: %s\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n"+
		"Content-Type: application/json\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n", address)))
	// This answer comes when the handler starts to read a body, which it will never get.
	var status int
	must(t, errOf(fmt.Fscanf(conn, "HTTP/1.1 %d", &status)))
	equal(t, "status", status, http.StatusContinue)
	b.stop(t, syscall.SIGTERM)
}
