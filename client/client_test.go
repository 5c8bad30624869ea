package client_test

import (
	"context"
	"crypto/tls"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/cairnmqtest"
	"github.com/cairnmq/cairnmq/client"
)

func TestImportingCompilesOnlyTheAMQPLibrary(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	must(t, err)
	equal(t, "packages", strings.Fields(string(out)), []string{"github.com/rabbitmq/amqp091-go", "github.com/cairnmq/cairnmq/client"})
}

func TestDialSaysWhatIsWrong(t *testing.T) {
	b := cairnmqtest.Start(t)
	dial := func(url string, options ...client.DialOption) error {
		return errOf(client.Dial(t.Context(), url, options...))
	}
	wantSays(t, dial(strings.Replace(b.URL(), ":guest", ":wrong", 1)), "password")
	wantSays(t, dial(b.URL()+"missing"), "vhost")
	wantSays(t, dial(b.URL(), client.WithTLS(&tls.Config{})), "needs an amqps URL")
	wantSays(t, dial(b.URL(), client.WithHTTPURL("localhost")), "needs a URL")
	wantSays(t, dial(strings.Replace(b.URL(), "amqp", "amqps", 1), client.WithHTTPURL(b.HTTPURL())), "clear text")
	err := dial(strings.Replace(b.URL(), ":guest", ":secret%", 1))
	wantSays(t, err, "malformed")
	if strings.Contains(err.Error(), "secret") {
		t.Errorf("the error shows the password: %v", err)
	}
}

func TestDialGivesUpOnASilentServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer func() { _ = listener.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	result := async(func() error { return errOf(client.Dial(ctx, "amqp://"+listener.Addr().String())) })
	conn, err := listener.Accept()
	must(t, err)
	defer func() { _ = conn.Close() }()
	must(t, errOf(conn.Read(make([]byte, 1))))
	cancel()
	wantIs(t, await(t, result), context.Canceled)
}

func TestAnotherBrokerGetsNoDelay(t *testing.T) {
	r := newRig(t, newProxy(t, anyBroker(t), "cairnmq_product").url, client.Queue{})
	for _, m := range []client.Message{
		{Delay: time.Nanosecond}, {DeliverAt: time.Now()}, {Headers: map[string]any{"x-deliver-in": 1}},
	} {
		wantIs(t, r.Publish(r.ctx, "", r.queue, m), client.ErrNeedsCairnMQ)
	}
	retrying := client.Queue{Name: "retrying", Retry: client.Retry{Min: time.Second}}
	wantIs(t, r.Declare(r.ctx, client.Topology{Queues: []client.Queue{retrying}}), client.ErrNeedsCairnMQ)
	wantIs(t, errOf(r.Cancel(r.ctx, "", "id")), client.ErrNeedsCairnMQ)
	wantIs(t, errOf(r.Receive(r.ctx, r.queue, 1, 0)), client.ErrNeedsCairnMQ)
	r.send("plain")
	equal(t, "first message", string(r.next(r.queue).Body), "plain")
}

func TestDeclareSaysWhatIsWrong(t *testing.T) {
	r := newRig(t, anyBroker(t), client.Queue{})
	for want, q := range map[string]client.Queue{
		"inequivalent arg": {Name: r.queue, TTL: time.Second},
		"needs a name":     {},
		"256 bytes":        {Name: strings.Repeat("q", 256)},
		"Retry.Min":        {Name: "q", Retry: client.Retry{Max: time.Second}},
		"MaxDeliveries":    {Name: "q", MaxDeliveries: -1},
		"time.Duration":    {Name: "q", Arguments: map[string]any{"x-expires": time.Hour}},
	} {
		wantSays(t, r.Declare(r.ctx, client.Topology{Queues: []client.Queue{q}}), want)
	}
	wantIs(t, r.Declare(r.ctx, client.Topology{Bindings: []client.Binding{{Exchange: "missing", Queue: r.queue}}}), client.ErrNotFound)
}

func TestTopologyComesBackDespiteAQueueThatWasReplaced(t *testing.T) {
	b := cairnmqtest.Start(t)
	r := newRig(t, b.URL(), client.Queue{})
	must(t, r.Declare(r.ctx, client.Topology{
		Exchanges: []client.Exchange{{Name: "events", Type: "topic"}},
		Bindings:  []client.Binding{{Exchange: "events", Queue: r.dead, Key: "order.*"}},
	}))
	raw := r.raw()
	must(t, raw.ExchangeDelete("events", false, false))
	must(t, errOf(raw.QueueDelete(r.dead, false, false, false)))
	must(t, errOf(raw.QueueDelete(r.queue, false, false, false)))
	must(t, errOf(raw.QueueDeclare(r.queue, true, false, false, false, nil)))
	b.Restart()
	must(t, r.Publish(r.ctx, "events", "order.paid", text("paid")))
	equal(t, "key", r.next(r.dead).RoutingKey, "order.paid")
}

func TestCloseEndsEveryCall(t *testing.T) {
	r := newRig(t, cairnmqtest.Start(t).URL(), client.Queue{})
	started := make(chan bool)
	consumed := async(func() error {
		return r.Consume(r.ctx, r.queue, func(ctx context.Context, _ *client.Delivery) error {
			close(started)
			<-ctx.Done()
			return nil
		})
	})
	received := async(func() error { return errOf(r.Receive(r.ctx, r.dead, 1, 0)) })
	requested := async(func() error { return errOf(r.Request(r.ctx, "", r.queue, text("unanswered"))) })
	await(t, started)
	must(t, r.Close())
	wantIs(t, await(t, requested), client.ErrOutcomeUnknown)
	for _, err := range []error{
		await(t, consumed), await(t, received), r.Publish(r.ctx, "", r.queue, text("late")),
		r.Declare(r.ctx, client.Topology{}), errOf(r.Cancel(r.ctx, "", "id")),
	} {
		wantIs(t, err, client.ErrClosed)
	}
	equal(t, "messages given back", r.ready(r.queue), 1)
}
