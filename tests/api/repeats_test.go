package api

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestRepeatsShowInCommandsAndMetrics(t *testing.T) {
	admin, c := harness.Operated(t)
	admin.Run("queues declare plain")
	admin.Run("queues declare orders --arg x-deduplication-window=3600000")
	admin.WantShown("Published.", "publish orders first --message-id a")
	admin.WantShown("A repeat", "publish orders again --message-id a")
	admin.WantShown("orders classic running 1 0 0 0 0 0 - 0 0s 1 0 ", "queues")
	admin.WantShown("Repeats 1 dropped, 1 ids remembered\nSetting deduplication-window=3600000 (argument)", "queues show orders")
	admin.WantShown(`"drop_repeat": 1`, "queues show orders --json")
	admin.WantFailure("absent", "queues show absent")
	c.Broker.WantSeries(t,
		"cairnmq_repeats_dropped_total 1",
		`cairnmq_queue_repeats_dropped_total{queue="orders",vhost="/"} 1`,
		`cairnmq_queue_ids{queue="orders",vhost="/"} 1`,
		`cairnmq_queue_ids_full{queue="orders",vhost="/"} 0`,
	)
	harness.Equal(t, "series of a plain queue", strings.Count(c.Broker.Scrape(t), `queue="plain"`), 16)
}

func TestDeclaringRefusesOrWarnsOfASettingWithoutEffect(t *testing.T) {
	admin, _ := harness.Operated(t)
	admin.WantFailure("'x-rate-burst'", "queues declare q --arg x-rate-burst=5")
	_, warning, err := admin.Try("queues declare q --arg x-delayed-retry-min=5")
	harness.Must(t, err)
	harness.Equal(t, "warned", strings.HasPrefix(warning, "Warning: queue 'q' in vhost '/': 'x-delayed-retry-min' has no effect"), true)
	admin.WantShown("Ignored x-delayed-retry-min=5 (argument): retries are not turned on", "queues show q")
}

func TestPeekShowsTheLastErrorAsText(t *testing.T) {
	admin, c := harness.Operated(t)
	c.Must(c.DeclareQueue("parked", harness.Traits{}))
	c.Must(c.DeclareQueue("orders", harness.Traits{Args: amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked"}}))
	c.Send("orders", "a", "b")
	c.RejectWithError("orders", "card\n\x1b[2Jdeclined")
	c.RejectWithError("orders", strings.Repeat("é", 500))
	c.WantReady("parked", 2)
	admin.WantShown(`rejected in orders card\n\x1b[2Jdeclined 1 a`, "peek parked")
	admin.WantShown(" "+strings.Repeat("é", 60)+"... 1 b", "peek parked")
	admin.WantShown(`"x-last-error": "`+strings.Repeat("é", 500)+`"`, "peek parked --json")
}
