package api

import (
	"fmt"
	"net/url"
	"testing"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/internal/access"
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
	nameless := r.dial(access.Guest, "/")
	for queue, deliveries := range map[string]<-chan amqp091.Delivery{
		"q": r.consume(r.dialNamed(access.Guest, "mailer"), "q", 5), "s": r.consume(nameless, "s", 5),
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

func TestConnectionsAreSearchedByEitherNameAndByUser(t *testing.T) {
	r := newRig(t)
	r.addUser("ann")
	r.do(201, "PUT permissions/%2F/ann", everyRight)
	mailer := r.dialNamed(access.Guest, "Mailer")
	r.dialNamed("ann", "billing")
	for search, want := range map[string]string{"mAIL": "Mailer", "ann": "billing", url.QueryEscape(nameOf(mailer)): "Mailer"} {
		r.get("connections?page=1&contains=" + search).has(`{"total_count":2,"filtered_count":1,"items":[{"shown_name":"` + want + `"}]}`)
	}
	r.get("connections?name=Mailer").exactly(`[]`) // as in RabbitMQ, this goes by the addresses
}

func TestAConnectionHasItsCountsItsConsumersAndTheQueuesThatEndWithIt(t *testing.T) {
	r := newRig(t)
	mine, other := r.dial(access.Guest, "/"), r.dial(access.Guest, "/")
	ch := ok(mine.Channel())
	ok(ch.QueueDeclare("exclusive", false, false, true, false, nil))
	ok(ch.QueueDeclare("lasting", true, false, false, false, nil))
	for _, name := range []string{"alone", "shared", "unused"} {
		ok(ch.QueueDeclare(name, true, true, false, false, nil))
	}
	r.consume(other, "shared", 1)
	r.consume(mine, "shared", 1)
	for _, queue := range []string{"alone", "lasting"} {
		deliveries := r.consume(mine, queue, 1)
		must(t, ch.Publish("", queue, false, false, amqp091.Publishing{}))
		receive(t, deliveries)
	}
	r.sampleNext()
	path := "connections/" + url.PathEscape(nameOf(mine))
	r.get(path).has(`{"channels":4,"messages_unacknowledged":2,"message_stats":{"publish":2,"deliver_get":2,"deliver_get_details":{"rate":0.4}}}`)
	r.get(path + "/consumers").has(`[{"consumer_tag":"alone"},{"consumer_tag":"lasting"},{"consumer_tag":"shared"}]`)
	r.get(path + "/temporary-queues").has(`[{"name":"alone","messages":1},{"name":"exclusive"}]`)

	r.addUser("watcher", access.Monitoring) // who sees every connection, but no queue of this vhost
	r.as("watcher", "GET "+path+"/temporary-queues").exactly(`[]`)
}
