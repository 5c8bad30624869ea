package api

import (
	"fmt"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/auth"
)

func (r *rig) dialNamed(user, name string) *amqp091.Connection {
	return r.dialWith(user, "/", amqp091.Config{Properties: amqp091.Table{"connection_name": name}})
}

func nameOf(c *amqp091.Connection) string {
	return fmt.Sprintf("%v -> %v", c.LocalAddr(), c.RemoteAddr())
}

// consume subscribes on a new channel, with the queue's name as the tag.
func (r *rig) consume(c *amqp091.Connection, queue string, prefetch int) <-chan amqp091.Delivery {
	ch := ok(c.Channel())
	must(r.t, ch.Qos(prefetch, 0, false))
	return ok(ch.Consume(queue, queue, false, false, false, false, nil))
}

func TestAConsumerHasItsUnackedCountAndItsConnectionsShownName(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/q", `{"durable":true}`)
	r.do(201, "PUT queues/%2F/s", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	nameless := r.dial(auth.Guest, "/")
	for queue, deliveries := range map[string]<-chan amqp091.Delivery{
		"q": r.consume(r.dialNamed(auth.Guest, "mailer"), "q", 5), "s": r.consume(nameless, "s", 5),
	} {
		for range 2 {
			r.publish(queue, "m", "{}")
			receive(t, deliveries)
		}
	}
	r.get("consumers").has(fmt.Sprintf(`[
		{"prefetch_count":5,"messages_unacknowledged":2,"channel_details":{"connection_shown_name":"mailer"}},
		{"prefetch_count":5,"messages_unacknowledged":2,"channel_details":{"connection_shown_name":%q}}]`, nameOf(nameless)))
	r.get("connections?sort=shown_name").has(fmt.Sprintf(`[{"shown_name":%q},{"shown_name":"mailer"}]`, nameOf(nameless)))
}
