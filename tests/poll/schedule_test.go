package poll

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestSendReplacesOrKeepsANamedMessage(t *testing.T) {
	eachPoller(t, func(t *testing.T, c *harness.Client, p harness.Poller) {
		queue := c.Queue()
		text, err := p.Call(t.Context(), "Send", fmt.Sprintf(`{"routingKey": %q, "messages": [
			{"scheduleName": "n", "delay": "3600s"}, {"scheduleName": "n", "delay": "7200s"},
			{"scheduleName": "n", "scheduleKeep": true}, {"scheduleName": "n", "type": "last"}]}`, queue))
		harness.Must(t, err)
		type result struct {
			Status, ID string
			Kept       bool
		}
		var reply struct{ Results []result }
		harness.Must(t, json.Unmarshal(text, &reply))
		moved := reply.Results[1].ID
		harness.Equal(t, "results", reply.Results[1:], []result{{"SCHEDULED", moved, false}, {"SCHEDULED", moved, true}, {Status: "QUEUED"}})
		_, got := p.ReceiveOne(queue)
		harness.Equal(t, "type and headers", []any{got["type"], got["headers"]}, []any{"last", nil})
		harness.Equal(t, "left waiting", p.Do("Cancel", `{"routingKey": %q}`, queue).Cancelled, 0)
	})
}

func TestSendStartsASeries(t *testing.T) {
	c := connectForPolling(t)
	p, queue := c.Broker.GRPC(t), c.Queue()
	p.Do("Send", `{"routingKey": %q, "messages": [
		{"scheduleName": "often", "scheduleEvery": "86400s", "delay": "0.01s"},
		{"scheduleName": "nightly", "scheduleCron": "30 2 * * *", "scheduleZone": "Asia/Tokyo", "scheduleMissed": "skip",
			"delay": "864000s", "scheduleUntil": "2199-01-01T00:00:00Z"}]}`, queue)
	_, run := p.ReceiveOne(queue)
	headers := run["headers"].(map[string]any)
	if at, _ := headers["x-scheduled-at"].(float64); len(headers) != 1 || time.Since(time.UnixMilli(int64(at))).Abs() > time.Hour {
		t.Errorf("a run has the headers %v", headers)
	}
	_, text := c.Broker.Request(t, http.MethodGet, "/api/scheduled/%2F?routing_key="+queue, "guest", "guest")
	var listed struct {
		Items []struct{ Recurrence struct{ Text, Missed string } }
	}
	harness.Must(t, json.Unmarshal([]byte(text), &listed))
	harness.Equal(t, "series", fmt.Sprint(listed.Items), "[{{Every day latest}} {{At 02:30 every day (Asia/Tokyo), until 2199-01-01 00:00:00 UTC skip}}]")
	harness.Equal(t, "cancelled", p.Do("Cancel", `{"routingKey": %q}`, queue).Cancelled, 2)

	for mention, fields := range map[string]string{
		".scheduleEvery":                      `"scheduleName": "n", "scheduleEvery": "-1s"`,
		": invalid header 'x-schedule-every'": `"scheduleName": "n", "scheduleEvery": "0.5s"`,
		": invalid header 'x-schedule-cron'":  `"scheduleName": "n", "scheduleCron": "0 0 30 2 *"`,
	} {
		p.WantRefused("invalid_argument", "messages[1]"+mention, "Send", `{"routingKey": %q, "messages": [{"delay": "3600s"}, {%s}]}`, queue, fields)
	}
	harness.Equal(t, "scheduled by the refused calls", p.Do("Cancel", `{"routingKey": %q}`, queue).Cancelled, 0)
}

func TestCancelTakesOnlyWhatMatchesEachField(t *testing.T) {
	c := connectForPolling(t)
	p, exchange := c.Broker.GRPC(t), c.Exchange("fanout")
	c.Bind(c.Queue(), exchange, "")
	for _, key := range []string{"", "a", "b"} {
		p.Do("Send", `{"exchange": %q, "routingKey": %q, "messages": [
			{"delay": "3600s", "messageId": "m"}, {"delay": "3600s", "scheduleName": "n"}, {"delay": "3600s"}]}`, exchange, key)
	}
	for _, step := range []struct {
		fields string
		want   int
	}{
		{`"messageId": "m", "name": "n"`, 0}, {`"messageId": "m", "routingKey": "a"`, 1}, {`"name": "n", "routingKey": ""`, 1},
		{`"routingKey": "b"`, 3}, {`"name": "n"`, 1}, {`"messageId": "m"`, 1},
	} {
		harness.Equal(t, step.fields, p.Do("Cancel", `{"exchange": %q, %s}`, exchange, step.fields).Cancelled, step.want)
	}
}
