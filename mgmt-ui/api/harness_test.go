package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front/amqp"
	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/internal/shovel"
	"github.com/cairnmq/cairnmq/store"
)

// regexp2's clock outlives the last match for a moment.
func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2.runClock"))
}

const (
	patience        = 30 * time.Second
	maxTestMessage  = 1 << 20
	testMemoryLimit = 1 << 30
)

var startOfTests = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// rig is an API on a broker in memory, with a clock and a sampler that the test moves.
type rig struct {
	*API
	t     testing.TB
	clock atomic.Int64
	alarm alarm.Alarm
	log   bytes.Buffer
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	b, err := broker.Open(broker.Options{
		Store: store.Options{Dir: "data", FS: vfs.NewMem(), PagingBudget: 8 << 20, MemTableSize: 4 << 20, Shares: budget.Divide(testMemoryLimit)},
		Now:   func() time.Time { return startOfTests.Add(time.Duration(r.clock.Load())) },
		Log:   zerolog.Nop(),
	})
	must(t, err)
	shovels := shovel.Start(shovel.Options{Broker: b, Alarm: &r.alarm, MaxMessageSize: maxTestMessage, Log: zerolog.Nop()})
	r.API = newAPI(Options{
		Shovels: shovels,
		Broker:  b, Version: "test", Node: "cairnmq@test", MaxMessageSize: maxTestMessage, Log: zerolog.New(zerolog.SyncWriter(&r.log)),
		Listeners: []Listener{{"amqp", "127.0.0.1:5672"}},
		Alarm:     &r.alarm, MemoryLimit: testMemoryLimit, Memory: func() (resident, live int64) { return 64 << 20, 32 << 20 },
		Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
	})
	t.Cleanup(func() {
		shovels.Stop()
		must(t, b.Close())
	})
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %T", value)
	}
	return value
}

func (r *rig) advance(d time.Duration) {
	r.clock.Add(int64(d))
	must(r.t, r.broker.Quiesce())
}

func (r *rig) sampleNext() {
	r.clock.Add(int64(samplePeriod))
	r.sampler.sample()
}

// addUser gives a user guest's password, whose hash is quick.
func (r *rig) addUser(name string, tags ...string) {
	_, err := r.broker.Apply(broker.Definitions{Users: []access.User{{Name: name, Password: access.NewGuest().Password, Tags: tags}}})
	must(r.t, err)
}

// dial connects to an AMQP listener of its own.
func (r *rig) dial(user, vhost string) *amqp091.Connection {
	return r.dialWith(user, vhost, amqp091.Config{})
}

func (r *rig) dialWith(user, vhost string, config amqp091.Config) *amqp091.Connection {
	server := amqp.NewServer(amqp.Options{
		Broker: r.broker, MaxMessageSize: maxTestMessage, Alarm: &alarm.Alarm{}, Log: zerolog.Nop(),
		Partials: &socket.Partials{Budget: 1 << 20, Share: &r.broker.Shares().Partials}, Outboxes: socket.NewOutboxes(&r.broker.Shares().Outboxes),
	})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(r.t, err)
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(listener) })
	connection, err := amqp091.DialConfig(fmt.Sprintf("amqp://%s:guest@%s/%s", user, listener.Addr(), url.PathEscape(vhost)), config)
	r.t.Cleanup(func() {
		_, _ = connection.Close(), listener.Close()
		serving.Wait()
		server.Stop()
	})
	must(r.t, err)
	return connection
}

// request is from loopback. The line is a method and a path, which is under /api unless it starts with a slash.
func request(line, body string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = "/api/" + path
	}
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	r.RemoteAddr, r.Host = "127.0.0.1:40000", "localhost:15672"
	return r
}

func requestAs(user, line, body string) *http.Request {
	r := request(line, body)
	r.SetBasicAuth(user, access.Guest)
	return r
}

type reply struct {
	*httptest.ResponseRecorder
	t     testing.TB
	asked string
}

// send also holds every reply against the OpenAPI document.
func (r *rig) send(request *http.Request) reply {
	r.t.Helper()
	got := reply{httptest.NewRecorder(), r.t, request.Method + " " + request.RequestURI}
	r.ServeHTTP(got, request)
	r.checkDocumented(request, got)
	return got
}

func (r *rig) as(user, line string, body ...string) reply {
	r.t.Helper()
	return r.send(requestAs(user, line, strings.Join(body, "")))
}

// do is for guest, and expects a status.
func (r *rig) do(status int, line string, body ...string) reply {
	r.t.Helper()
	return r.as(access.Guest, line, body...).is(status)
}

func (r *rig) get(path string) reply {
	r.t.Helper()
	return r.do(200, "GET "+path)
}

// publish sends a payload to a queue of the default vhost.
func (r *rig) publish(queue, payload, properties string) reply {
	r.t.Helper()
	return r.do(200, "POST exchanges/%2F/amq.default/publish", fmt.Sprintf(`{"routing_key":%q,"payload":%q,"properties":%s}`, queue, payload, properties))
}

func (r reply) is(status int) reply {
	r.t.Helper()
	if r.Code != status {
		r.t.Fatalf("%s: status %d, want %d: %.300s", r.asked, r.Code, status, r.Body)
	}
	return r
}

func (r reply) says(text string) {
	r.t.Helper()
	if !strings.Contains(r.text("reason"), text) {
		r.t.Errorf("%s: got %s, want a reason with %q", r.asked, r.Body, text)
	}
}

func (r reply) warnings() []string {
	return convert(r.Header().Values(warningHeader), func(w string) string { return ok(url.PathUnescape(w)) })
}

// warns checks all of a reply's warnings.
func (r reply) warns(want ...string) {
	r.t.Helper()
	if got := r.warnings(); !slices.Equal(got, want) {
		r.t.Errorf("%s: warned of\n%q, want\n%q", r.asked, got, want)
	}
}

// parse keeps numbers as they were written.
func parse(t testing.TB, text string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); !errors.Is(err, io.EOF) {
		must(t, err)
	}
	return value
}

func (r reply) text(member string) string {
	text, _ := parse(r.t, r.Body.String()).(object)[member].(string)
	return text
}

// has checks that the reply holds some JSON: its objects may have more members, but not its arrays.
func (r reply) has(want string) reply {
	r.t.Helper()
	if !holds(parse(r.t, r.Body.String()), parse(r.t, want)) {
		r.t.Errorf("%s:\n got %.3000s\nwant %s", r.asked, r.Body, want)
	}
	return r
}

func (r reply) exactly(want string) {
	r.t.Helper()
	equal(r.t, parse(r.t, r.Body.String()), parse(r.t, want))
}

func holds(got, want any) bool {
	switch want := want.(type) {
	case object:
		members, ok := got.(object)
		for name, value := range want {
			member, present := members[name]
			ok = ok && present && holds(member, value)
		}
		return ok
	case []any:
		items, ok := got.([]any)
		ok = ok && len(items) == len(want)
		for i, value := range want {
			ok = ok && holds(items[i], value)
		}
		return ok
	default:
		return got == want
	}
}
