package api

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestNamesAndSeriesShowInTheMetrics(t *testing.T) {
	const day = 86_400_000
	admin, c := harness.Operated(t)
	queue := c.Queue()
	for _, mode := range []string{"replace", "replace", "replace", "keep"} {
		c.MustPublish("", queue, harness.Headed("", amqp.Table{"x-schedule-name": "reminder", "x-schedule-mode": mode, "x-deliver-in": day}))
	}
	for name, key := range map[string]string{"routed": queue, "lost": "nowhere"} {
		c.MustPublish("", key, harness.Headed("", amqp.Table{"x-schedule-name": name, "x-schedule-every": day, "x-deliver-in": 1}))
	}
	c.Broker.WantSeries(t, "cairnmq_scheduled_runs_total 2")
	admin.Run("scheduled pause --name routed")
	c.Broker.WantSeries(t,
		`cairnmq_scheduled_names{vhost="/"} 3`,
		`cairnmq_scheduled_series{vhost="/"} 2`,
		`cairnmq_scheduled_series_paused{vhost="/"} 1`,
		"cairnmq_scheduled_replaced_total 2",
		"cairnmq_scheduled_kept_total 1",
		"cairnmq_scheduled_misses_total 0",
		`cairnmq_messages_dropped_total{cause="run_unroutable"} 1`,
	)
}
