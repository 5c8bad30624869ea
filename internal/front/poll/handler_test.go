package poll

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
	"github.com/cairnmq/cairnmq/store"
)

// The rest of the service is tested from outside, in tests/. These are the refusals that depend on memory.

// testHandler serves a broker with the queues q and empty.
type testHandler struct {
	*handler
	t *testing.T
}

func newTestHandler(t *testing.T) testHandler {
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: vfs.NewMem(), PagingBudget: 1 << 20, MemTableSize: 1 << 20}, Log: zerolog.Nop(),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if used := b.Shares().Calls.Used(); used != 0 {
			t.Errorf("calls that have ended hold %d bytes", used)
		}
		_ = b.Close()
	})
	session, err := b.Connect("guest", "/")
	for _, name := range []string{"q", "empty"} {
		if err == nil {
			_, err = session.Topology.DeclareQueue(queue.Spec{Name: name, Durable: true})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return testHandler{NewHandler(Options{Broker: b, MaxMessageSize: 1 << 20, SendBudget: 1000, Alarm: new(alarm.Alarm)}, nil).(*handler), t}
}

func (h testHandler) call(ctx context.Context, name string, body io.Reader) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/cairnmq.v1.QueueService/"+name, body)
	request.RemoteAddr = "127.0.0.1:1"
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("guest", "guest")
	reply := httptest.NewRecorder()
	h.ServeHTTP(reply, request)
	return reply
}

func (h testHandler) want(name, body string, status int, mention string) *httptest.ResponseRecorder {
	h.t.Helper()
	reply := h.call(h.t.Context(), name, strings.NewReader(body))
	if reply.Code != status || !strings.Contains(reply.Body.String(), mention) {
		h.t.Fatalf("%s: %d %.200s", name, reply.Code, reply.Body)
	}
	return reply
}

func (h testHandler) wantBusy(name, body string) {
	h.t.Helper()
	if h.want(name, body, http.StatusTooManyRequests, "raise --memory-limit").Header().Get("Retry-After") == "" {
		h.t.Fatalf("%s: the refusal does not ask for another try", name)
	}
}

// hold starts a call whose request never ends, and returns once so much of it has been read.
func (h testHandler) hold(name, start string) (end func()) {
	body, writer := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() { h.call(h.t.Context(), name, body) })
	_, _ = io.WriteString(writer, start)
	_, _ = writer.Write(nil) // this waits for the next read
	return func() {
		_ = writer.Close()
		running.Wait()
	}
}

func messages(count, size int) string {
	one := `{"body": "` + strings.Repeat("AAAA", size/3) + `"}`
	return `{"routingKey": "q", "messages": [` + one + strings.Repeat(","+one, count-1) + `]}`
}

func TestSendIsRefusedForWantOfMemory(t *testing.T) {
	h := newTestHandler(t)
	h.want("Send", messages(2, 1200), http.StatusBadRequest, "send fewer")
	h.want("Send", messages(1, 1200), http.StatusOK, "QUEUED")
	h.Alarm.Set(alarm.Memory, true)
	h.want("Send", messages(1, 1200), http.StatusServiceUnavailable, "low on memory")
	h.want("Receive", `{"queue": "q", "maxMessages": 9}`, http.StatusOK, "receipt")
	h.want("Receive", `{"queue": "q", "wait": "0s"}`, http.StatusOK, `{"messages":[]}`)
}

func TestTooManyCallsAreRefusedButAcksGoOn(t *testing.T) {
	h := newTestHandler(t)
	h.memory.Share.Limit = 64 << 10
	h.want("Send", messages(1, 3), http.StatusOK, "QUEUED")
	var got struct{ Messages []struct{ Receipt string } }
	if err := json.Unmarshal(h.want("Receive", `{"queue": "q"}`, http.StatusOK, "receipt").Body.Bytes(), &got); err != nil {
		t.Fatal(err)
	}
	defer h.hold("Receive", "{")()
	defer h.hold("Receive", "{")()
	h.wantBusy("Receive", `{"queue": "empty"}`)
	h.wantBusy("Send", messages(1, 3))
	h.want("Ack", fmt.Sprintf(`{"queue": "q", "receipts": [%q]}`, got.Messages[0].Receipt), http.StatusOK, `{"failed":[]}`)
}

func TestLargeRequestsAndRepliesAreRefusedWhileOthersHaveTheMemory(t *testing.T) {
	h := newTestHandler(t)
	h.memory.Share.Limit = 256 << 10
	large := messages(1, 200<<10)
	h.want("Send", large, http.StatusOK, "QUEUED")

	end := h.hold("Send", large[:200<<10])
	h.wantBusy("Send", large)
	h.wantBusy("Receive", `{"queue": "q"}`)
	h.want("Send", messages(1, 3), http.StatusOK, "QUEUED")
	end()

	reply := h.want("Receive", `{"queue": "q", "wait": "0s"}`, http.StatusOK, `"deliveryCount":`)
	if reply.Body.Len() < 200<<10 {
		t.Fatalf("the message that could not be sent has not kept its place: %s", reply.Body)
	}
}

func TestTooManyLeasesAreAnExhaustedResource(t *testing.T) {
	noRoom := errors.Join(fault.Precondition.Errorf("too many leases"), broker.ErrNoRoom)
	if err := (service{}).refusal(noRoom); connect.CodeOf(err) != connect.CodeResourceExhausted {
		t.Fatal(err)
	}
}
