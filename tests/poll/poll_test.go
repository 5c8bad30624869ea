package poll

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func connectForPolling(t *testing.T) *harness.Client {
	harness.OnlyCairnMQ(t, "only CairnMQ has a long poll")
	return harness.Connect(t)
}

func eachPoller(t *testing.T, test func(*testing.T, *harness.Client, harness.Poller)) {
	harness.Each(t, map[string]func(*harness.Broker, *testing.T) harness.Poller{
		"grpc-go": (*harness.Broker).GRPC, "curl": func(b *harness.Broker, t *testing.T) harness.Poller { return b.Curl(t) },
	}, func(t *testing.T, dial func(*harness.Broker, *testing.T) harness.Poller) {
		c := connectForPolling(t)
		test(t, c, dial(c.Broker, t))
	})
}

func object(t *testing.T, text string, args ...any) (members map[string]any) {
	t.Helper()
	harness.Must(t, json.Unmarshal(fmt.Appendf(nil, text, args...), &members))
	return members
}

const polledFields = `"body": "AP9oaQ==", "messageId": "m", "correlationId": "c", "contentType": "t", "contentEncoding": "e",
	"replyTo": "r", "type": "y", "appId": "a", "userId": "guest", "priority": 7, "timestamp": "2030-01-01T00:00:00Z", "ttl": "600.500s",
	"headers": {"whole": -3, "part": 1.5, "list": ["s", true, null], "table": {"n": 1}}`

var polledPublishing = amqp.Publishing{
	Body: []byte("\x00\xffhi"), DeliveryMode: amqp.Persistent, MessageId: "m", CorrelationId: "c", ContentType: "t", ContentEncoding: "e",
	ReplyTo: "r", Type: "y", AppId: "a", UserId: "guest", Priority: 7, Timestamp: time.Unix(1893456000, 0), Expiration: "600500",
	Headers: amqp.Table{"whole": int64(-3), "part": 1.5, "list": []any{"s", true, nil}, "table": amqp.Table{"n": int64(1)}},
}

func TestPollReceivesWhatAMQPPublished(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		exchange := c.Exchange("direct")
		queue := c.BoundQueue(exchange, "key")
		c.MustPublish(exchange, "key", polledPublishing)
		receipt, got := p.ReceiveOne(queue)
		harness.Equal(t, "message", got, object(t, `{%s, "deliveryCount": 1, "exchange": %q, "routingKey": "key"}`, polledFields, exchange))
		harness.Equal(t, "ack", p.Settle("Ack", queue, receipt, ""), "")
		harness.Equal(t, "second ack", p.Settle("Ack", queue, receipt, ""), "stale")
		harness.Equal(t, "ack of nonsense", p.Settle("Ack", queue, "nonsense", ""), "unknown")
		harness.Equal(t, "left", len(p.Do("Receive", `{"queue": %q, "wait": "0.01s"}`, queue).Messages), 0)
	})
}

func TestAMQPReceivesWhatPollSent(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		queue := c.Queue()
		reply := p.Do("Send", `{"routingKey": %q, "messages": [{%s}, {"transient": true}]}`, queue, polledFields)
		harness.Equal(t, "results", fmt.Sprint(reply.Results), "[{QUEUED } {QUEUED }]")
		d := c.MustGet(queue)
		harness.Equal(t, "message", amqp.Publishing{
			Body: d.Body, DeliveryMode: d.DeliveryMode, MessageId: d.MessageId, CorrelationId: d.CorrelationId, ContentType: d.ContentType,
			ContentEncoding: d.ContentEncoding, ReplyTo: d.ReplyTo, Type: d.Type, AppId: d.AppId, UserId: d.UserId, Priority: d.Priority,
			Timestamp: d.Timestamp, Expiration: d.Expiration, Headers: d.Headers,
		}, polledPublishing)
		harness.Equal(t, "mode", c.MustGet(queue).DeliveryMode, amqp.Transient)
	})
}

func TestPollReceivesWhatProtobufCannotSay(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		exchange := c.Exchange("fanout")
		queue := c.BoundQueue(exchange, "")
		var deep any
		for range 60 {
			deep = []any{deep}
		}
		c.MustPublish(exchange, "\xff", amqp.Publishing{MessageId: "\xff", Timestamp: time.Unix(1<<50, 0), Headers: amqp.Table{
			"\xff": []byte("\xff"), "nan": math.NaN(), "large": int64(1<<53 + 1), "deep": deep,
			"decimal": amqp.Decimal{Scale: 2, Value: 150}, "time": time.Unix(5, 0),
		}})
		_, got := p.ReceiveOne(queue)
		harness.Equal(t, "message", got, object(t, `{"deliveryCount": 1, "transient": true, "exchange": %q, "routingKey": %[2]q, "messageId": %[2]q,
			"headers": {%[2]q: %[2]q, "nan": "NaN", "large": "9007199254740993", "decimal": 1.5, "time": 5, "deep": %[3]s}}`,
			exchange, "Not UTF-8, base64 is: /w==", strings.Repeat("[", 29)+"null"+strings.Repeat("]", 29)))
	})
}

func TestPollCallerThatHasGoneTakesNothing(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		queue := c.Queue()
		ctx, leave := context.WithCancel(t.Context())
		p.Park(ctx, c, queue)
		leave()
		c.WantConsumerCount(queue, 0)

		call := p.Park(t.Context(), c, queue)
		code, page := c.Broker.Request(t, http.MethodGet, "/api/queues/%2F/"+queue, "guest", "guest")
		harness.Equal(t, "the API's status", code, http.StatusOK)
		shown := object(t, "%s", page)
		harness.Equal(t, "consumers", []any{shown["consumers"], shown["consumer_details"]}, []any{1.0, []any{}})
		c.Send(queue, "hi")
		if reply := strings.ReplaceAll(harness.Receive(t, call), " ", ""); !strings.Contains(reply, `"deliveryCount":1`) {
			t.Fatal(reply)
		}
	})
}

func TestPollLeasesLapseOrAreGivenBackOrRejected(t *testing.T) {
	c := connectForPolling(t)
	p, dead := c.Broker.GRPC(t), c.Queue()
	queue := c.DyingQueue(dead, nil)
	c.Send(queue, "a")
	for i, invisible := range []string{"0s", "0.001s"} {
		receipt, got := p.ReceiveOne(queue)
		harness.Equal[any](t, "deliveryCount", got["deliveryCount"], float64(i+1))
		harness.Equal(t, "change", p.Settle("ChangeInvisibleDuration", queue, receipt, `, "invisibleDuration": "`+invisible+`"`), "")
	}
	receipt, _ := p.ReceiveOne(queue)
	harness.Equal(t, "reject", p.Settle("Reject", queue, receipt, ""), "")
	harness.Equal[any](t, "reason", c.MustGet(dead).Headers["x-first-death-reason"], "rejected")
}

func TestPollSendReportsEachMessageAndCancelFindsIt(t *testing.T) {
	c := connectForPolling(t)
	p, queue, other := c.Broker.GRPC(t), c.QueueWith(harness.Traits{Args: harness.Limit(1, "reject-publish")}), c.Exchange("direct")
	harness.Equal(t, "results", fmt.Sprint(p.Do("Send", `{"routingKey": %q, "messages": [{}, {}]}`, queue).Results), "[{QUEUED } {REFUSED }]")
	harness.Equal(t, "results", fmt.Sprint(p.Do("Send", `{"exchange": %q, "messages": [{}, {"delay": "9s"}]}`, other).Results), "[{UNROUTABLE } {UNROUTABLE }]")

	queue = c.Queue()
	first := p.Do("Send", `{"routingKey": %q, "messages": [{"delay": "3600s"}, {"delay": "3600s", "messageId": %[1]q},
		{"deliverAt": %q, "messageId": %[1]q}, {"delay": "0.01s", "type": "soon"}]}`, queue, time.Now().Add(time.Hour).Format(time.RFC3339)).Results[0]
	harness.Equal(t, "status", first.Status, "SCHEDULED")
	harness.Equal(t, "at another exchange", p.Do("Cancel", `{"exchange": %q, "id": %q}`, other, first.ID).Cancelled, 0)
	harness.Equal(t, "by id", p.Do("Cancel", `{"id": %q}`, first.ID).Cancelled, 1)
	harness.Equal(t, "again", p.Do("Cancel", `{"id": %q}`, first.ID).Cancelled, 0)
	harness.Equal(t, "by message id", p.Do("Cancel", `{"messageId": %q}`, queue).Cancelled, 2)
	_, got := p.ReceiveOne(queue)
	harness.Equal(t, "message", got, object(t, `{"type": "soon", "deliveryCount": 1, "routingKey": %q}`, queue))
}

func TestPollNamesTheBadField(t *testing.T) {
	b := harness.Private(t, "--max-message-size", "1KiB")
	queue, long := b.Connect(t).Queue(), strings.Repeat("x", 256)
	p := b.GRPC(t)
	for _, row := range [][3]string{
		{"queue", "Receive", `{}`},
		{"queue", "Ack", `{"queue": "` + long + `"}`},
		{"vhost", "Receive", `{"queue": "q", "vhost": "` + long + `"}`},
		{"maxMessages", "Receive", `{"queue": "q", "maxMessages": 0}`},
		{"maxMessages", "Receive", `{"queue": "q", "maxMessages": 1001}`},
		{"invisibleDuration", "Receive", `{"queue": "q", "invisibleDuration": "0s"}`},
		{"invisibleDuration", "Receive", `{"queue": "q", "invisibleDuration": "43201s"}`},
		{"wait", "Receive", `{"queue": "q", "wait": "-1s"}`},
		{"wait", "Receive", `{"queue": "q", "wait": "60.001s"}`},
		{"receipts", "Ack", `{"queue": "q"}`},
		{"receipts", "Reject", `{"queue": "q", "receipts": [""` + strings.Repeat(`,""`, 1000) + `]}`},
		{"invisibleDuration", "ChangeInvisibleDuration", `{"queue": "q", "receipts": ["r"]}`},
		{"invisibleDuration", "ChangeInvisibleDuration", `{"queue": "q", "receipts": ["r"], "invisibleDuration": "-1s"}`},
		{"either id, or", "Cancel", `{}`},
		{"either id, or", "Cancel", `{"id": "a", "messageId": "b"}`},
		{"either id, or", "Cancel", `{"id": "a", "routingKey": ""}`},
		{"name", "Cancel", `{"name": "` + long + `"}`},
		{"id is", "Cancel", `{"id": "a"}`},
		{"messages", "Send", `{}`},
		{"exchange", "Send", `{"exchange": "` + long + `", "messages": [{}]}`},
		{"routingKey", "Send", `{"routingKey": "` + long + `", "messages": [{}]}`},
	} {
		p.WantRefused("invalid_argument", row[0], row[1], "%s", row[2])
	}
	for mention, fields := range map[string]string{
		".body":                `"body": "` + strings.Repeat("AAAA", 342) + `"`,
		".appId":               `"appId": "` + long + `"`,
		".priority":            `"priority": 256`,
		".timestamp":           `"timestamp": "1969-01-01T00:00:00Z"`,
		".ttl":                 `"ttl": "-1s"`,
		".delay must":          `"delay": "315360001s"`,
		".deliverAt":           `"deliverAt": "2999-01-01T00:00:00Z"`,
		".delay and deliverAt": `"delay": "1s", "deliverAt": "2020-01-01T00:00:00Z"`,
		".replyTo":             `"replyTo": "amq.rabbitmq.reply-to"`,
		".headers: the name":   `"headers": {"` + long + `": 1}`,
		".headers: a table":    `"headers": {"h": "` + strings.Repeat(long, 512) + `"}`,
		".headers: objects":    `"headers": ` + strings.Repeat(`{"h":`, 65) + "1" + strings.Repeat("}", 65),
		": user_id":            `"userId": "ann"`,
		": invalid message":    `"headers": {"CC": 1}`,
	} {
		p.WantRefused("invalid_argument", "messages[1]"+mention, "Send", `{"routingKey": %q, "messages": [{}, {%s}]}`, queue, fields)
	}
	harness.Equal(t, "published by the refused calls", len(p.Do("Receive", `{"queue": %q, "wait": "0s"}`, queue).Messages), 0)

	curl := b.Curl(t)
	curl.WantRefused("invalid_argument", "wait", "Receive", `{"queue": "q", "wait": 5}`)
	curl.WantRefused("invalid_argument", "messages[1].dealy", "Send", `{"messages": [{}, {"dealy": "1s"}]}`)
	curl.WantRefused("invalid_argument", "messages[0].body", "Send", `{"messages": [{"body": "plain text!"}]}`)
	curl.WantRefused("resource_exhausted", "larger than", "Send", `{"messages": [{"body": %q}]}`, strings.Repeat("AAAA", 300_000))
	curl.WantRefused("resource_exhausted", "larger than", "Ack", `{"receipts": [%q]}`, strings.Repeat(long, 512))
	for _, p := range []harness.Poller{p, curl} {
		p.WantRefused("invalid_argument", "250000 values", "Send", `{"messages": [{}%s]}`, strings.Repeat(",{}", 250_000))
	}
}

func TestPollNeedsALoginAndTheRightsOfAMQP(t *testing.T) {
	b := harness.Private(t)
	c, admin := b.Connect(t), b.Console(t)
	mine, other := c.Queue(), c.Queue()
	admin.Reading("secret").Run("users add ann")
	ann := b.Curl(t, "--user", "ann:secret")
	ann.WantRefused("permission_denied", "vhost '/'", "Receive", `{"queue": %q}`, mine)
	admin.Run("users set-permissions ann --configure ^$ --write ^amq.direct$ --read", "^"+mine+"$")
	c.Bind(mine, "amq.direct", "")

	ann.Do("Send", `{"exchange": "amq.direct", "messages": [{"userId": "ann"}]}`)
	receipt, _ := ann.ReceiveOne(mine)
	harness.Equal(t, "ack", ann.Settle("Ack", mine, receipt, ""), "")
	ann.WantRefused("permission_denied", "write access", "Send", `{"routingKey": %q, "messages": [{}]}`, mine)
	ann.WantRefused("permission_denied", "write access", "Cancel", `{"messageId": "m"}`)
	ann.WantRefused("permission_denied", "write access", "Cancel", `{"id": %q}`, strings.Repeat("0", 32))
	ann.WantRefused("permission_denied", "read access", "Receive", `{"queue": %q}`, other)
	ann.WantRefused("permission_denied", "read access", "Reject", `{"queue": %q, "receipts": ["r"]}`, other)

	guest := b.Curl(t)
	guest.WantRefused("not_found", "no queue", "Receive", `{"queue": "none"}`)
	guest.WantRefused("not_found", "no exchange", "Send", `{"exchange": "none", "messages": [{}]}`)
	guest.WantRefused("not_found", "vhost", "Receive", `{"vhost": "none", "queue": "q"}`)
	guest.WantRefused("failed_precondition", "is a stream", "Receive", `{"queue": %q}`, c.QueueWith(harness.Traits{Args: amqp.Table{"x-queue-type": "stream"}}))
	b.Curl(t, "--header", "Authorization:").WantRefused("unauthenticated", "Basic", "Receive", `{}`)
	b.Curl(t, "--user", "ann:wrong").WantRefused("unauthenticated", "login failed", "Receive", `{}`)
	b.Curl(t, "--header", "Host: broker.example").WantRefused("unauthenticated", "login failed", "Receive", `{}`)
	b.Curl(t, "--header", "Sec-Fetch-Site: cross-site").WantRefused("permission_denied", "cross-origin", "Receive", `{}`)
}

func TestPollAcrossRestarts(t *testing.T) {
	b := harness.Private(t)
	c := b.Connect(t)
	for _, queue := range []string{"jobs", "empty"} {
		harness.Must(t, c.DeclareQueue(queue, harness.Traits{}))
	}
	p := b.Curl(t)
	p.Do("Send", `{"routingKey": "jobs", "messages": [{"type": "acked"}, {"type": "held"}]}`)
	acked, _ := p.ReceiveOne("jobs")
	held, _ := p.ReceiveOne("jobs")
	harness.Equal(t, "ack", p.Settle("Ack", "jobs", acked, ""), "")

	b.Restart(t, syscall.SIGKILL)
	p = b.Curl(t)
	_, got := p.ReceiveOne("jobs")
	harness.Equal(t, "message", got, object(t, `{"type": "held", "deliveryCount": 2, "routingKey": "jobs"}`))
	harness.Equal(t, "ack with the old receipt", p.Settle("Ack", "jobs", held, ""), "stale")

	call := p.Park(t.Context(), b.Connect(t), "empty")
	b.Stop(t, syscall.SIGTERM)
	harness.Equal(t, "the parked call's reply", harness.Receive(t, call), `{"messages":[]} <nil>`)
}

func TestPollOverTLS(t *testing.T) {
	b := harness.Secured(t)
	p := harness.Poller{T: t, Call: harness.OverGRPC(t, b.Process.Addresses["https"], b.ClientConfig(nil))}
	_, got := p.ReceiveOne(b.Connect(t).QueueOf("hi"))
	harness.Equal[any](t, "body", got["body"], "aGk=")
}
