package api

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestKeysShowInCommandsAndByRankInMetrics(t *testing.T) {
	admin, c := harness.Operated(t)
	c.BlockKeys("orders", "alice\x1b[2J", "bob")
	c.Broker.WantSeries(t,
		`cairnmq_queue_at_limit{limit="keys",queue="orders",vhost="/"} 1`,
		`cairnmq_queue_at_limit{limit="rate",queue="orders",vhost="/"} 0`,
		`cairnmq_queue_keys_in_retry{queue="orders",vhost="/"} 1`,
		`cairnmq_queue_key_most_waiting{queue="orders",vhost="/"} 3`,
		`cairnmq_queue_top_key_waiting{queue="orders",rank="1",vhost="/",waits_for="retry"} 3`,
		`cairnmq_queue_top_key_waiting{queue="orders",rank="2",vhost="/",waits_for="concurrency"} 2`,
	)
	harness.Equal(t, "a key in the metrics", strings.Contains(c.Broker.Scrape(t), "alice"), false)
	admin.WantShown("orders classic limited:keys 5 1 1", "queues")
	admin.WantShown("Held by its keys", "queues show orders")
	admin.WantShown("KEY READY UNACKED DELAYED WAITS-FOR\n"+`"alice\x1b[2J" 3 0 1 a retry`+"\n"+`"bob" 2 1 0 an ack`, "queues show orders")

	admin.Reading("pw").Run("users add viewer management")
	admin.Run("users set-permissions viewer --configure ^$ --write ^$ --read ^$")
	admin.As("viewer", "pw").WantShown("Top keys not shown", "queues show orders")
}

func TestALimitAndAnUnboundConsumerShowInCommands(t *testing.T) {
	admin, c := harness.Operated(t)
	c.Must(c.DeclareQueue("calls", harness.Traits{Args: amqp.Table{"x-rate-limit": 1, "x-rate-period": harness.HourMillis}}))
	c.Send("calls", "a", "b")
	c.ConsumeNoAck("calls").Want("a")
	admin.Reading(`{"policies": [{"vhost": "/", "name": "few", "pattern": "", "definition": {"max-concurrency": 2}}]}`).Run("definitions import -")
	admin.WantShown("calls classic limited:rate 1", "queues")
	for _, want := range []string{"Held by its rate limit", "the limit on concurrency does not bind it", "Setting max-concurrency=2 (policy)", "Setting rate-burst=1 (default)"} {
		admin.WantShown(want, "queues show calls")
	}
}
