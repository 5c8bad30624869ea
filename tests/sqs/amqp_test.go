package sqs

import (
	"fmt"
	"regexp"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestAMQPReadsWhatSQSHasSent(t *testing.T) {
	s := start(t)
	q, c := s.create("q", texts{"VisibilityTimeout": "5"}), s.amqp()
	c.Must(c.DeclareQueue("q", harness.Traits{}))
	sent := q.send("a", object{"MessageGroupId": "tenant", "MessageAttributes": attributes{
		"name": text("n"), "count": {DataType: "Number", StringValue: "3"}, "image": {DataType: "Binary.gif", BinaryValue: []byte{0}}, "CC": text("other"),
	}})
	d := c.MustGet("q")
	harness.Equal(t, "message", []any{string(d.Body), d.MessageId, d.DeliveryMode}, []any{"a", sent["MessageId"], amqp.Persistent})
	delete(d.Headers, "x-sqs")
	harness.Equal(t, "headers", d.Headers, amqp.Table{"name": "n", "count": int64(3), "image": []byte{0}, "x-partition-key": "tenant"})
}

func TestTopicExchangeFansOutToSQSWorkers(t *testing.T) {
	s := start(t)
	c := s.amqp()
	queues := map[string]queue{"billing": s.create("billing", nil), "mail.fifo": s.create("mail.fifo", texts{"FifoQueue": "true"})}
	for name := range queues {
		c.Bind(name, "amq.topic", "order.*")
	}
	c.MustPublish("amq.topic", "order.paid", harness.Headed("a", amqp.Table{"total": 12.5, "x-request-id": "r", "x-partition-key": "customer-1"}))
	for _, q := range queues {
		m := q.want("a")[0]
		harness.Equal(t, "attributes", m.MessageAttributes, attributes{"total": {DataType: "Number", StringValue: "12.5"}, "x-request-id": text("r")})
		harness.Equal(t, "group", m.Attributes["MessageGroupId"], "customer-1")
		q.do("DeleteMessage", handleOf(m))
		q.wantCounts(0, 0, 0)
	}
}

func TestWhatSQSCannotCarryIsStillReceived(t *testing.T) {
	s := start(t)
	c := s.amqp()
	c.Must(c.DeclareQueue("q", harness.Traits{}))
	q := s.queue("q")
	many := amqp.Table{"no good": "a", "AWS.x": "a", "x-sqs": amqp.Table{"sent": "never", "attributes": []any{7, amqp.Table{"name": "h0", "type": "Odd"}}}}
	for i := range 12 {
		many[fmt.Sprint("h", i)] = "v"
	}
	for _, published := range []amqp.Publishing{{Body: []byte{0, 255}}, {}, {Body: []byte("a"), MessageId: "order-1"}, {Body: []byte("b"), MessageId: "order-1", Headers: many}} {
		c.MustPublish("", "q", published)
	}
	const bodies = "AP8= - a b"
	got := q.want(bodies, object{"VisibilityTimeout": 0})
	harness.Equal(t, "attributes of an id", got[2].MessageAttributes, attributes{"CairnMQ.MessageId": text("order-1")})
	harness.Equal(t, "count of attributes", len(got[3].MessageAttributes), 10)

	again := q.want(bodies, object{"MessageAttributeNames": []string{"h0", "h11"}})
	uuid, seen := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`), map[string]bool{}
	for i, want := range []attributes{{"CairnMQ.BodyEncoding": text("base64")}, {"CairnMQ.BodyEncoding": text("empty")}, nil, {"h0": text("v"), "h11": text("v")}} {
		harness.Equal(t, "attributes", again[i].MessageAttributes, want)
		id := again[i].MessageID
		if !uuid.MatchString(id) || id != got[i].MessageID || seen[id] {
			t.Errorf("message %d has the ids %s and %s, after %v", i, got[i].MessageID, id, seen)
		}
		seen[id] = true
	}
}

func TestFullQueueRefusesASend(t *testing.T) {
	s := start(t)
	c := s.amqp()
	c.Must(c.DeclareQueue("q", harness.Traits{Args: harness.Limit(1, "reject-publish")}))
	q := s.queue("q")
	harness.Equal(t, "results", q.batch("SendMessageBatch", object{"Id": "a", "MessageBody": "a"}, object{"Id": "b", "MessageBody": "b"}), texts{"a": "ok", "b": "OverLimit"})
	q.wantRefused("OverLimit", "is full", "SendMessage", q.with(object{"MessageBody": "c"}))
	q.want("a")
}
