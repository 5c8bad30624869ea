package poll

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

type sendResult struct {
	Status, Reason string
	Repeat         bool
}

// sendIDs sends a transient message for each id.
func sendIDs(p harness.Poller, exchange, key string, ids ...string) []sendResult {
	p.T.Helper()
	messages := `{"transient": true, "messageId": "` + strings.Join(ids, `"}, {"transient": true, "messageId": "`) + `"}`
	text, err := p.Call(p.T.Context(), "Send", fmt.Sprintf(`{"exchange": %q, "routingKey": %q, "messages": [%s]}`, exchange, key, messages))
	harness.Must(p.T, err)
	var reply struct{ Results []sendResult }
	harness.Must(p.T, json.Unmarshal(text, &reply))
	return reply.Results
}

var queued, repeat = sendResult{Status: "QUEUED"}, sendResult{Status: "QUEUED", Repeat: true}

func TestSendSaysWhichMessagesWereRepeats(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		queue := c.QueueWith(harness.WithArg("x-deduplication-window", 3_600_000))
		c.MustPublish("", queue, harness.Identified("a", nil))
		harness.Equal(t, "results", sendIDs(p, "", queue, "a", "b", "b", "", ""), []sendResult{repeat, queued, repeat, queued, queued})
		c.WantReady(queue, 4)
	})
}

func TestQueuesWithoutMemoryForIDsRefuseAndSayWhy(t *testing.T) {
	if testing.Short() {
		t.Skip("-short is for the race detector, under which millions of ids are slow")
	}
	// The share takes under two million ids. A fan-out to queues that keep no message fills it soon.
	const queues, atOnce, most = 100, 1000, 30_000
	b := harness.Private(t, "--memory-limit", "128MiB")
	c, p := b.Connect(t), b.GRPC(t)
	for i := range queues {
		name := fmt.Sprint("q", i)
		c.Must(c.DeclareQueue(name, harness.Traits{Args: amqp.Table{"x-deduplication-window": 3_600_000, "x-max-length": 0}}))
		c.Bind(name, "amq.fanout", "")
	}
	last := queued
	for sent := 0; last == queued && sent < most; sent += atOnce {
		ids := make([]string, atOnce)
		for i := range ids {
			ids[i] = fmt.Sprint(sent + i)
		}
		last = sendIDs(p, "amq.fanout", "", ids...)[atOnce-1]
	}
	const why = "no memory left to remember them"
	if last.Status != "REFUSED" || !strings.Contains(last.Reason, why) {
		t.Fatalf("the last result is %+v", last)
	}
	b.WantLogged(t, why)
	harness.Equal(t, "the oldest id, and none", sendIDs(p, "amq.fanout", "", "0", ""), []sendResult{repeat, queued})
	confirm, err := c.PublishWithDeferredConfirm("amq.fanout", "", false, false, harness.Identified("new", nil))
	c.Must(err)
	harness.Equal(t, "confirmed on AMQP", confirm.Wait(), false)
}
