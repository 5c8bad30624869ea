package harness

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

var replyNames = map[int]string{
	320: "CONNECTION_FORCED",
	403: "ACCESS_REFUSED",
	404: "NOT_FOUND",
	405: "RESOURCE_LOCKED",
	406: "PRECONDITION_FAILED",
	501: "FRAME_ERROR",
	503: "COMMAND_INVALID",
	504: "CHANNEL_ERROR",
	505: "UNEXPECTED_FRAME",
	530: "NOT_ALLOWED",
	540: "NOT_IMPLEMENTED",
}

func ReplyCode(err error) int {
	var reply *amqp.Error
	if errors.As(err, &reply) {
		return reply.Code
	}
	return 0
}

// WantReply checks a close's code and text. A detail that ends in "..." leaves
// the rest of the wording to the broker.
func WantReply(t *testing.T, gotCode int, gotText string, code int, detail string) {
	t.Helper()
	want := replyNames[code] + " - " + detail
	prefix, open := strings.CutSuffix(want, "...")
	matches := gotText == want || open && strings.HasPrefix(gotText, prefix)
	if gotCode != code || !matches {
		t.Fatalf("reply:\n got %d %s\nwant %d %s", gotCode, gotText, code, want)
	}
}

// WantRefused expects the call that returned err to close the channel and no
// more than that, and carries on with a new one. Methods that have no reply
// return a nil err.
func (c *Client) WantRefused(err error, code int, detail string) {
	c.T.Helper()
	if ReplyCode(err) == 0 {
		c.Must(err)
	}
	reply := Receive(c.T, c.Closed)
	WantReply(c.T, reply.Code, reply.Reason, code, detail)
	*c = *c.NewChannel()
}

// TheQueue and TheExchange spell an object as reply texts do.
func (c *Client) TheQueue(name string) string {
	return fmt.Sprintf("queue '%s' in vhost '%s'", name, c.Conn.Config.Vhost)
}

func (c *Client) TheExchange(name string) string {
	return fmt.Sprintf("exchange '%s' in vhost '%s'", name, c.Conn.Config.Vhost)
}

func (c *Client) WantLocked(err error, queue string) {
	c.T.Helper()
	c.WantRefused(err, 405, "cannot obtain exclusive access to locked "+c.TheQueue(queue)+"...")
}

func (c *Client) WantSizeLimit(limit int) {
	c.T.Helper()
	// The publish's error is ignored: it fails only if the broker's close arrives before the body is sent.
	_ = c.Publish("", c.Queue(), false, false, amqp.Publishing{Body: make([]byte, limit+1)})
	c.WantRefused(nil, 406, fmt.Sprintf("message size %d is larger than configured max size %d", limit+1, limit))
}
