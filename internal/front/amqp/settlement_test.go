package amqp

import (
	"errors"
	"testing"

	client "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
)

func TestSettlingNeedsNoRightToWriteAndGoesOnUnderAnAlarm(t *testing.T) {
	s := serve(t, nil)
	c := s.connect()
	must(t, errors.Join(c.Publish("", "q", false, false, client.Publishing{}), c.Confirm(false)))
	confirms, blocked := c.NotifyPublish(make(chan client.Confirmation, 1)), c.conn.NotifyBlocked(make(chan client.Blocking, 1))
	s.apply(broker.Definitions{Permissions: []broker.Permission{{VHost: "/", User: "guest", Read: "^q$"}}})
	s.Alarm.Set(alarm.Memory, true)

	deliveries, err := c.Consume("q", "", false, false, false, false, nil)
	must(t, err)
	for _, outcome := range []string{"retry", "ack"} {
		headers := client.Table{tagHeader: int64(receive(t, deliveries).DeliveryTag)}
		must(t, c.Publish("amq.settle", outcome, false, false, client.Publishing{Headers: headers}))
		if !receive(t, confirms).Ack {
			t.Fatalf("the %s was refused", outcome)
		}
	}
	if len(blocked) > 0 {
		t.Error("the connection was told that it is blocked")
	}
}
