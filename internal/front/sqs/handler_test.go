package sqs

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/store"
)

// The rest of the service is tested from outside, in tests/. These are the refusals that depend on memory and alarms.

// testHandler serves a broker with the queue q, to callers who do not sign.
type testHandler struct {
	*handler
	t testing.TB
}

const onQ = `"QueueUrl": "http://localhost/000000000000/q"`

func newTestHandler(t testing.TB) testHandler {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: store.NewMemoryFS(), MemTableSize: 4 << 20, Shares: budget.Divide(256 << 20)}, Log: zerolog.Nop(),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if held := b.Shares().Calls.Held(); held != 0 {
			t.Errorf("calls that have ended hold %d bytes", held)
		}
		_ = b.Close()
	})
	options := Options{Broker: b, MaxMessageSize: 512 << 10, AnonymousUser: "guest", Alarm: new(alarm.Alarm), Count: func(string, string) {}}
	h := testHandler{NewHandler(options, nil).(*handler), t}
	h.want("CreateQueue", `{"QueueName": "q"}`, "QueueUrl")
	return h
}

func (h testHandler) call(action string, body io.Reader) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodPost, "http://localhost/", body)
	request.RemoteAddr = "127.0.0.1:1"
	request.Header.Set(targetHeader, targetPrefix+action)
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, request)
	return reply
}

func (h testHandler) want(action, body, mention string) *httptest.ResponseRecorder {
	h.t.Helper()
	reply := h.call(action, strings.NewReader(body))
	if !strings.Contains(reply.Body.String(), mention) {
		h.t.Fatalf("%s has no %q: %d %.300s", action, mention, reply.Code, reply.Body)
	}
	return reply
}

func sendOf(size int) string {
	return fmt.Sprintf(`{%s, "MessageBody": %q}`, onQ, strings.Repeat("a", size))
}

func TestFullShareRefusesCallsButNotDeletes(t *testing.T) {
	h := newTestHandler(t)
	share := h.memory.Share
	share.Charge(share.Limit)
	defer share.Refund(share.Limit)
	h.want("SendMessage", sendOf(1), "RequestThrottled")
	h.want("ReceiveMessage", "{"+onQ+"}", "RequestThrottled")
	h.want("DeleteMessage", "{"+onQ+`, "ReceiptHandle": "h"}`, "ReceiptHandleIsInvalid")
}

func TestLargePayloadsWaitForEachOtherAndLoseNothing(t *testing.T) {
	h := newTestHandler(t)
	h.want("SendMessage", sendOf(100<<10), "MessageId")
	other, err := h.memory.Begin(false)
	if err == nil {
		err = other.Grow(h.memory.Share.Limit)
	}
	if err != nil {
		t.Fatal(err)
	}
	receive := "{" + onQ + `, "AttributeNames": ["ApproximateReceiveCount"]}`
	h.want("SendMessage", sendOf(100<<10), "RequestThrottled")
	h.want("ReceiveMessage", receive, "RequestThrottled")
	h.want("GetQueueUrl", `{"QueueName": "q"}`, "QueueUrl")
	other.End()
	h.want("ReceiveMessage", receive, `"ApproximateReceiveCount":"1"`)
}

func TestAlarmRefusesOnlySends(t *testing.T) {
	h := newTestHandler(t)
	h.want("SendMessage", sendOf(1), "MessageId")
	h.Alarm.Set(alarm.Disk, true)
	reply := h.want("SendMessage", sendOf(1), "takes no messages")
	if got := reply.Header().Get("X-Amzn-Query-Error"); reply.Code != http.StatusServiceUnavailable || got != "ServiceUnavailable;Receiver" {
		t.Errorf("got %d %s", reply.Code, got)
	}
	h.want("ReceiveMessage", "{"+onQ+"}", `"Body":"a"`)
}

func TestRequestThatIsTooLargeIsNotReadToItsEnd(t *testing.T) {
	h := newTestHandler(t)
	const size = 2 * largeRequest
	stated := strings.NewReader(strings.Repeat(" ", size))
	if reply := h.call("SendMessageBatch", stated); stated.Len() != size || !strings.Contains(reply.Body.String(), "BatchRequestTooLong") {
		t.Errorf("%d bytes were read: %s", size-stated.Len(), reply.Body)
	}
	// With a reader of another type, the request states no length.
	if reply := h.call("ListQueues", io.MultiReader(stated)); size-stated.Len() > smallRequest+1 || !strings.Contains(reply.Body.String(), "longer than") {
		t.Errorf("%d bytes were read: %s", size-stated.Len(), reply.Body)
	}
	h.want("SendMessage", sendOf(512<<10+1), "shorter than 524288 bytes")
}

func TestNodeWithoutALeaderAnswersInSQSsFormat(t *testing.T) {
	request, reply := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
	request.Header.Set(targetHeader, targetPrefix+"ListQueues")
	Unavailable(reply, request, "no leader")
	if want := `{"__type":"com.amazonaws.sqs#ServiceUnavailable","message":"no leader"}`; reply.Code != http.StatusServiceUnavailable || reply.Body.String() != want {
		t.Errorf("got %d %s", reply.Code, reply.Body)
	}
}

// BenchmarkBatch sends, receives and deletes ten messages of 1 KiB, with no socket, signature or disk.
func BenchmarkBatch(b *testing.B) {
	h := newTestHandler(b)
	entries := func(member string, value func(i int) string) string {
		items := make([]string, maxEntries)
		for i := range items {
			items[i] = fmt.Sprintf(`{"Id": "%d", "%s": "%s"}`, i, member, value(i))
		}
		return "{" + onQ + `, "Entries": [` + strings.Join(items, ",") + "]}"
	}
	send := entries("MessageBody", func(int) string { return strings.Repeat("a", 1<<10) })
	b.ReportAllocs()
	for b.Loop() {
		h.want("SendMessageBatch", send, "MessageId")
		handles := strings.Split(h.want("ReceiveMessage", "{"+onQ+`, "MaxNumberOfMessages": 10}`, "Body").Body.String(), `"ReceiptHandle":"`)[1:]
		h.want("DeleteMessageBatch", entries("ReceiptHandle", func(i int) string { return handles[i][:strings.IndexByte(handles[i], '"')] }), `"Failed":[]`)
	}
}
