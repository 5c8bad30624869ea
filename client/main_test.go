package client_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

// patience bounds every test. Only a failing one uses it up.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a client, and a queue that dead-letters to another.
type rig struct {
	*client.Client
	t           *testing.T
	ctx         context.Context
	url         string
	queue, dead string
}

// anyBroker is for what holds of RabbitMQ too, which CAIRNMQ_TEST_URL may name.
func anyBroker(t *testing.T) string {
	if url := os.Getenv("CAIRNMQ_TEST_URL"); url != "" {
		return url
	}
	return cairnmqtest.Start(t).URL()
}

func newRig(t *testing.T, url string, queue client.Queue, options ...client.DialOption) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	c, err := client.Dial(ctx, url, append(options, client.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))...)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	r := &rig{Client: c, t: t, ctx: ctx, url: url, queue: rand.Text(), dead: rand.Text()}
	queue.Name, queue.DeadLetterKey = r.queue, r.dead
	must(t, c.Declare(ctx, client.Topology{Queues: []client.Queue{queue, {Name: r.dead}}}))
	return r
}

func text(body string) client.Message { return client.Message{Body: []byte(body)} }

func (r *rig) send(bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		must(r.t, r.Publish(r.ctx, "", r.queue, text(body)))
	}
}

// next consumes one message.
func (r *rig) next(queue string) (got *client.Delivery) {
	r.t.Helper()
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	must(r.t, r.Consume(ctx, queue, func(_ context.Context, d *client.Delivery) error {
		if got != nil {
			r.t.Errorf("%q arrived after the cancel", d.Body)
		}
		got = d
		stop()
		return nil
	}))
	must(r.t, r.ctx.Err())
	return got
}

// consume returns a function that stops the consumer and gives its result.
func (r *rig) consume(handler client.Handler, options ...client.ConsumeOption) func() error {
	ctx, cancel := context.WithCancel(r.ctx)
	result := async(func() error { return r.Consume(ctx, r.queue, handler, options...) })
	stop := sync.OnceValue(func() error { cancel(); return <-result })
	r.t.Cleanup(func() { _ = stop() })
	return stop
}

// raw returns a channel of another client.
func (r *rig) raw() *amqp.Channel {
	conn, err := amqp.Dial(r.url)
	must(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	must(r.t, err)
	return channel
}

func (r *rig) ready(queue string) int {
	q, err := r.raw().QueueDeclarePassive(queue, true, false, false, false, nil)
	must(r.t, err)
	return q.Messages
}

func async(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func await[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(patience):
		t.Fatal("gave up waiting")
		panic("unreachable")
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// wantSays also requires the outcome to be known.
func wantSays(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("got error %v, want one that says %q", err, want)
	}
}

// basicAck is the size of such a frame, with its class and method.
const basicAck = "\x00\x00\x00\x0d\x00\x3c\x00\x50"

// proxy stands between a client and its broker.
type proxy struct {
	url string
	// stalled has an element once a connection has sent the text "stall". Nothing
	// more is read from that connection.
	stalled chan net.Conn
	// confirmsToLose is how many more confirms it drops, each with its connection.
	confirmsToLose atomic.Int32
}

// newProxy hides the server property of the given name, if any.
func newProxy(t *testing.T, brokerURL, hidden string) *proxy {
	u, err := url.Parse(brokerURL)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	target := u.Host
	u.Host = listener.Addr().String()
	p := &proxy{url: u.String(), stalled: make(chan net.Conn, 8)}
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(func() { stop(); _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				t.Error(err)
				return
			}
			context.AfterFunc(ctx, func() { _, _ = near.Close(), far.Close() })
			go relay(near, far, func(b []byte) bool {
				if i := bytes.Index(b, []byte(hidden)); hidden != "" && i >= 0 {
					b[i] = '_'
				}
				lose := bytes.Contains(b, []byte(basicAck)) && p.confirmsToLose.Add(-1) >= 0
				if lose {
					_, _ = near.Close(), far.Close()
				}
				return !lose
			})
			go relay(far, near, func(b []byte) bool {
				stall := bytes.Contains(b, []byte("stall"))
				if stall {
					p.stalled <- near
				}
				return !stall
			})
		}
	}()
	return p
}

func relay(to io.Writer, from io.Reader, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for n, err := from.Read(buffer); err == nil && pass(buffer[:n]); n, err = from.Read(buffer) {
		_, _ = to.Write(buffer[:n])
	}
}
