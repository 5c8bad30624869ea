package poll

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// The rest of the service is tested from outside, in tests/. These are the refusals that depend on memory.
func TestSendIsRefusedForWantOfMemory(t *testing.T) {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: vfs.NewMem(), PagingBudget: 1 << 20, MemTableSize: 1 << 20}, Log: zerolog.Nop(),
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = b.Close() }()
	session, err := b.Connect("guest", "/")
	if err == nil {
		_, err = session.DeclareQueue(queue.Spec{Name: "q", Durable: true})
	}
	if err != nil {
		t.Fatal(err)
	}
	var shortage alarm.Alarm
	h := NewHandler(Options{Broker: b, MaxMessageSize: 1 << 20, SendBudget: 1000, Alarm: &shortage}, nil)
	want := func(call, body string, status int, mention string) {
		t.Helper()
		request := httptest.NewRequest(http.MethodPost, "http://localhost/cairnmq.v1.QueueService/"+call, strings.NewReader(body))
		request.RemoteAddr = "127.0.0.1:1"
		request.Header.Set("Content-Type", "application/json")
		request.SetBasicAuth("guest", "guest")
		reply := httptest.NewRecorder()
		if h.ServeHTTP(reply, request); reply.Code != status || !strings.Contains(reply.Body.String(), mention) {
			t.Fatalf("%s: %d %s", call, reply.Code, reply.Body)
		}
	}
	large := `{"body": "` + strings.Repeat("AAAA", 400) + `"}`
	one, two := `{"routingKey": "q", "messages": [`+large+`]}`, `{"routingKey": "q", "messages": [`+large+`,`+large+`]}`
	want("Send", two, http.StatusBadRequest, "send fewer")
	want("Send", one, http.StatusOK, "QUEUED")
	shortage.Set(alarm.Memory, true)
	want("Send", one, http.StatusServiceUnavailable, "low on memory")
	want("Receive", `{"queue": "q", "maxMessages": 9}`, http.StatusOK, "receipt")
	want("Receive", `{"queue": "q", "wait": "0s"}`, http.StatusOK, `{"messages":[]}`)
}
