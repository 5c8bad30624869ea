package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/base/importfile"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/queue"
)

func (r *rig) addQueues(count int) {
	var d broker.Definitions
	for i := range count {
		d.Queues = append(d.Queues, broker.QueueDefinition{VHost: "/", Spec: queue.Spec{Name: fmt.Sprint("orders.", i), Durable: true}})
	}
	ok(r.broker.Apply(d))
	must(r.t, r.broker.Quiesce())
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// slowReader keeps nothing of an answer, and calls a function at each write.
type slowReader struct {
	*httptest.ResponseRecorder
	onWrite func(size int)
}

func (s slowReader) Write(p []byte) (int, error) {
	s.onWrite(len(p))
	return len(p), nil
}

func TestASlowReaderHoldsLittleAndAllOfItIsCharged(t *testing.T) {
	const queues, slack = 2000, 128 << 10
	r := newRig(t)
	r.addQueues(queues)
	r.publish("orders.0", strings.Repeat("<", maxTestMessage/4), "{}")
	calls := &r.broker.Shares().Calls
	for path, most := range map[string]int64{
		"queues": 256 << 10, "queues?columns=name,message_stats": 256 << 10, "bindings": 256 << 10,
		"queues?page=4&page_size=500": 512 << 10, "queues?page=1&sort=messages": 512 << 10, "queues?sort=messages": queues * 800,
		"definitions": 256 << 10, "queues/%2F/orders.0/messages?encoding=base64": 384 << 10,
	} {
		r.ServeHTTP(slowReader{httptest.NewRecorder(), func(int) {}}, requestAs(access.Guest, "GET "+path, "")) // which fills the caches
		var held, charged int64
		before, longest := liveHeap(), 0
		r.ServeHTTP(slowReader{httptest.NewRecorder(), func(size int) {
			if longest == 0 {
				held, charged = liveHeap()-before, calls.Held()
				r.do(204, "PUT vhosts/%2F", "{}") // which needs every lock
			}
			longest = max(longest, size)
		}}, requestAs(access.Guest, "GET "+path, ""))
		if longest < writeSize || longest > writerCost || charged > most || held > charged+slack || calls.Held() != 0 {
			t.Errorf("%s: wrote %d bytes at once, held %d, charged %d of at most %d, and left %d", path, longest, held, charged, most, calls.Held())
		}
	}
}

// crowd has large calls take all the room that they may, until the function that it returns is called.
func (r *rig) crowd() (leave func()) {
	r.memory.patience = 0
	within, beyond := &reservation{of: r.memory}, &reservation{of: r.memory}
	must(r.t, within.resizeNow(r.memory.share.Limit/2))
	must(r.t, beyond.resizeNow(2*r.memory.share.Limit))
	return func() {
		within.refund()
		beyond.refund()
	}
}

func TestLargeCallsAreRefusedWhileSmallOnesGoOn(t *testing.T) {
	r := newRig(t)
	r.addQueues(1000)
	large := strings.Repeat("x", 2*smallCall)
	r.publish("orders.0", large, "{}")
	r.publish("orders.0", large, `{"headers":{"x-deliver-in":60000}}`)
	// One large message among many small ones makes the guess at a page too low.
	r.publish("orders.1", large, "{}")
	for range 3 {
		r.publish("orders.1", "small", "{}")
	}
	calls := map[string]string{
		"GET queues?sort=messages": "", "GET scheduled/%2F": "",
		"GET queues/%2F/orders.0/messages": "", "GET queues/%2F/orders.1/messages?limit=1": "",
		"POST queues/%2F/orders.0/get": `{"count":1,"ackmode":"ack_requeue_false"}`, "POST queues/%2F/orders.1/get": `{"count":1,"ackmode":"ack_requeue_false"}`,
		"POST exchanges/%2F/amq.direct/publish": `{"routing_key":"","properties":{},"payload":"` + large + `"}`,
		"POST dry-run/definitions":              `{"note":"` + large + `"}`,
		"HEAD exchanges/%2F/amq.topic/tail":     "",
	}
	leave := r.crowd()
	for line, body := range calls {
		refused := r.do(503, line, body).has(`{"error":"out_of_memory"}`)
		refused.says("the share for calls holds 320 MiB of 128 MiB")
		equal(t, refused.Header().Get("Retry-After"), "1")
	}
	r.get("health/checks/alarms")
	r.get("queues?page=1")
	r.get("queues/%2F/orders.1").has(`{"messages_ready":4}`) // the get that was refused took nothing
	r.publish("orders.2", "small", "{}")
	r.do(204, "DELETE queues/%2F/orders.2")
	leave()
	for line, body := range calls {
		got := httptest.NewRecorder()
		r.ServeHTTP(got, requestAs(access.Guest, line, body))
		equal(t, fmt.Sprint(line, " ", got.Code), line+" 200")
	}
	equal(t, r.memory.share.Held(), 0)
}

func TestALargeAnswerThatIsOutOfTimeIsAborted(t *testing.T) {
	r := newRig(t)
	r.addQueues(1000)
	r.memory.answerTimeout = 0
	r.get("queues?page=1")
	defer func() {
		equal(t, recover(), any(http.ErrAbortHandler))
		equal(t, r.memory.share.Held(), 0)
	}()
	r.get("queues?sort=messages")
}

func TestTailsThatAreNotReadLeaveHalfOfTheShare(t *testing.T) {
	const size = 32 << 10
	r := newRig(t)
	r.memory.share.Limit = 32 * size
	c := r.newCall(nil, request("GET tail", ""))
	c.user.Name, c.vhost = access.Guest, "/"
	for range 4 {
		defer ok(ok(c.session()).Tap("amq.topic", "#")).Close()
	}
	for range 10 {
		r.do(200, "POST exchanges/%2F/amq.topic/publish", `{"routing_key":"k","properties":{},"payload":"`+strings.Repeat("x", size)+`"}`)
	}
	if held, half := r.memory.share.Used(), r.memory.share.Limit/2; held < half/2 || held > half+size {
		t.Errorf("the tails hold %d bytes, and half of the share is %d", held, half)
	}
}

func TestOneCallAtATimeMayOverdraw(t *testing.T) {
	share := &budget.Share{Limit: 32 << 20}
	m := newCallMemory(share)
	m.patience = patience
	share.Charge(share.Limit) // as the long poll might
	first, second := &reservation{of: m}, &reservation{of: m}
	must(t, first.resizeNow(share.Limit/8+1))
	must(t, first.resizeNow(100<<20))
	must(t, second.resizeNow(share.Limit/8))
	equal(t, second.resizeNow(5<<20) != nil, true)

	granted := make(chan error)
	go func() { granted <- second.resize(context.Background(), 5<<20) }()
	first.refund()
	must(t, receive(t, granted))
	equal(t, share.Held(), share.Limit+5<<20)

	// What is overdrawn does not take the others' room.
	share.Refund(share.Limit)
	must(t, second.resizeNow(100<<20))
	equal(t, share.Used(), 0)
	must(t, first.resizeNow(share.Limit/2))
	equal(t, first.resizeNow(share.Limit/2+1) != nil, true)
}

func TestACopyThatFindsNoRoomIsMadeAgainOnceThereIs(t *testing.T) {
	r := newRig(t)
	leave := r.crowd()
	r.memory.patience = patience
	var leaving sync.WaitGroup
	copies, c := 0, r.newCall(nil, request("GET things", ""))
	got, err := snapshot(c, func() (int, error) {
		copies++
		return copies, nil
	}, func(int) int64 {
		if copies == 1 {
			leaving.Go(func() {
				r.memory.copying <- struct{}{} // both places are free only once the first copy has been dropped
				r.memory.copying <- struct{}{}
				<-r.memory.copying
				<-r.memory.copying
				leave()
			})
		}
		return 1 << 20
	})
	leaving.Wait()
	must(t, err)
	equal(t, got, 2)
	equal(t, c.reserved.bytes, 1<<20)
}

func TestABodyOfUnknownLengthIsChargedAsItComes(t *testing.T) {
	r := newRig(t)
	chunked := func(size int) *http.Request {
		asked := requestAs(access.Guest, "PUT vhosts/%2F", "")
		asked.Body, asked.ContentLength = io.NopCloser(strings.NewReader(`{"note":"`+strings.Repeat("x", size)+`"}`)), -1
		return asked
	}
	r.send(chunked(smallCall)).is(204)
	r.send(chunked(defaultBodyLimit)).is(413)
	defer r.crowd()()
	r.send(chunked(100)).is(204)
	r.send(chunked(smallCall)).is(503)
}

func TestAFormOfManyTinyFilesIsASmallCall(t *testing.T) {
	r := newRig(t)
	defer r.crowd()()
	asked := requestAs(access.Guest, "POST definitions", strings.Repeat("--b\r\nContent-Disposition: form-data; name=file\r\n\r\n{}\r\n", 200)+"--b--")
	asked.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	r.send(asked).is(204)
}

func TestAnImportTakesNoMoreThanItReserves(t *testing.T) {
	r := newRig(t)
	repeated := func(object string) string {
		return strings.Join(convert(make([]int, 3000), func(int) string { return object }), ",")
	}
	for _, text := range []string{
		`{"queues":[` + repeated(`{"name":"orders.1234","vhost":"/","durable":true,"auto_delete":false,"arguments":{}}`) + `]}`,
		`{"bindings":[` + repeated(`{"source":"x","vhost":"/","destination":"q","destination_type":"queue"}`) + `]}`,
		`{"queues":[` + repeated(`{}`) + `]}`,
		`{"queues":[` + repeated(`{"sqs":{"attributes":{"DelaySeconds":"1"},"tags":{"a":"","b":"","c":"","d":"","e":"","f":"","g":"","h":"","i":""}}}`) + `]}`,
	} {
		c, files := r.newCall(nil, request("POST definitions", "")), []importfile.File{{Text: []byte(text)}}
		must(t, c.reserveForImport(files))
		before := liveHeap()
		d := ok(decodeFiles(files))
		translated := ok(translate(d, r.broker, importScope{}))
		if held := liveHeap() - before; held > c.reserved.bytes {
			t.Errorf("%.30s… holds %d bytes, and has reserved %d", text, held, c.reserved.bytes)
		}
		runtime.KeepAlive([]any{files, d, translated})
	}
	r.options.MemoryLimit = 512 << 10
	r.do(413, "POST definitions", `{"queues":[`+repeated(`{}`)+`]}`).says("Reading 3000 objects would take more than the memory limit")
	r.do(400, "POST exchanges/%2F/amq.direct/publish", `{"routing_key":"","payload":"","properties":{"a":[`+strings.Repeat("0,", 1<<19)+`0]}}`).
		says("bytes of JSON, and may have 1048576")
}

func TestChartsOfQueuesGetShorterWhenSamplesFillTheirShare(t *testing.T) {
	r := newRig(t)
	r.addQueues(1)
	samples := &r.broker.Shares().Samples
	// The node, the vhost and the default exchange have histories too, which take 2 changes a round and 1 in all.
	samples.Limit = 4*historyCost + 3*changeCost
	for range 6 {
		r.publish("orders.0", "a", "{}")
		r.sampleNext()
	}
	r.get("queues/%2F/orders.0?lengths_age=600").has(`{"messages_details":{"rate":0.2,"samples":[{"sample":6},{"sample":5},{"sample":4},{"sample":3}]}}`)
	r.get("vhosts/%2F?lengths_age=600&lengths_incr=15").has(`{"messages_details":{"samples":[{"sample":6},{"sample":3},{"sample":0}]}}`)
	equal(t, samples.Used(), 4*historyCost+(3+2*6+1)*changeCost)
}

func TestANodeSaysWhatHoldsItsMemory(t *testing.T) {
	r := newRig(t)
	shares := r.broker.Shares()
	shares.Partials.Charge(1 << 20)
	got := r.get("nodes/cairnmq@test?columns=memory_shares.share,memory_shares.used,memory_shares.limit").Body.String()
	for _, want := range []string{`{"limit":268435456,"share":"partials","used":1048576}`, fmt.Sprintf(`{"share":"other","used":%d}`, 32<<20-shares.Held())} {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %s", got, want)
		}
	}
}

// stalledBody says when it is first read, and then has nothing until it is closed.
type stalledBody struct{ read, closed chan struct{} }

func (b stalledBody) Read([]byte) (int, error) {
	select {
	case b.read <- struct{}{}:
	case <-b.closed:
	}
	<-b.closed
	return 0, io.ErrUnexpectedEOF
}

func TestLoginsThatStallTakeNoRoomFromUsers(t *testing.T) {
	r := newRig(t)
	r.strangers.patience = 0
	body := stalledBody{make(chan struct{}), make(chan struct{})}
	var stalled sync.WaitGroup
	defer stalled.Wait()
	defer close(body.closed)
	for range 100 {
		request := httptest.NewRequest(http.MethodPost, "/api/login", body)
		request.ContentLength = 16 << 10
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("X-Requested-With", "test")
		stalled.Go(func() { r.ServeHTTP(httptest.NewRecorder(), request) })
		<-body.read
	}
	if held := r.broker.Shares().Calls.Held(); held != 0 || r.strangers.share.Held() > strangerBytes {
		t.Errorf("they hold %d bytes of the share for calls, and %d of their own", held, r.strangers.share.Held())
	}
}

func TestTheOnlyCopyOfMessagesHasLongerToBeRead(t *testing.T) {
	r := reservation{of: newCallMemory(&budget.Share{}), pool: largePool, onlyCopy: true}
	if left := time.Until(r.limitTime(io.Discard).(timeLimitedWriter).deadline); left <= largeAnswerTimeout {
		t.Errorf("it has %v", left)
	}
}
